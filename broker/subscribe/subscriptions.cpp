#include "broker/subscribe/subscriptions.hpp"

#include "broker/subscribe/subscription.hpp"

namespace blaster {
namespace {

constexpr Millis kProgressPeriod{1000};

}  // namespace

Fault Subscriptions::check_capacity(const Selector& selector) const {
  const auto& limits = node_.config.limits;
  if (all_.size() >= limits.subscriptions) {
    return Error{Code::full, node_.self() + " has " + std::to_string(all_.size()) +
                                 " subscriptions; end some, or raise limits/subscriptions"};
  }
  if (selector.has_xpath() && with_xpath_ >= limits.xpath_subscriptions) {
    return Error{Code::full, node_.self() + " has " + std::to_string(with_xpath_) +
                                 " XPath subscriptions; select by topic, or raise "
                                 "limits/xpathSubscriptions"};
  }
  return std::nullopt;
}

std::uint64_t Subscriptions::add(Subscription& subscription) {
  all_[++last_id_] = &subscription;
  if (subscription.options().member) members_[last_id_] = &subscription;
  with_xpath_ += subscription.options().selector.has_xpath() ? 1 : 0;
  progress_timer_.by(node_.loop.now() + kProgressPeriod);
  ++node_.counters.subscriptions;
  return last_id_;
}

void Subscriptions::remove(std::uint64_t id) {
  with_xpath_ -= all_.extract(id).mapped()->options().selector.has_xpath() ? 1 : 0;
  members_.erase(id);
  --node_.counters.subscriptions;
}

void Subscriptions::place_all() {
  begin_placing();
  for (auto at = all_.upper_bound(last_placed_); at != all_.end(); ++at) {
    at->second->leave_former_masters();
  }
}

void Subscriptions::reloaded() {
  reloaded_at_ = node_.loop.now();
  begin_placing();
}

// Members cannot wait: they have no reader that would stop at rights that they have lost.
void Subscriptions::begin_placing() {
  for (const auto& [id, member] : members_) place(*member);
  last_placed_ = 0;
  last_to_place_ = last_id_;
  place_some();
}

void Subscriptions::place_some() {
  constexpr std::size_t kStepsPerLog = 32;
  for (auto at = all_.upper_bound(last_placed_); at != all_.end() && awaits_placing(at->first);
       ++at) {
    if (!node_.loop.has_time()) return placing_timer_.in_turn();
    auto& subscription = *at->second;
    last_placed_ = at->first;
    if (!subscription.options().member) place(subscription);
    node_.loop.spend(kStepsPerLog * std::max<std::size_t>(1, subscription.readers_.size()));
  }
  last_to_place_ = 0;
  reloaded_at_.reset();
}

void Subscriptions::place(Subscription& subscription) const {
  reloaded_at_ ? subscription.place_anew(*reloaded_at_) : subscription.place();
}

// Quiet subscriptions are told now and then how far their logs have moved, some each second.
void Subscriptions::report_progress() {
  int looks = 4096;
  int reports = 512;
  std::size_t readers = 32'768;  // One subscription may have thousands.
  auto at = all_.upper_bound(last_reported_);
  for (; at != all_.end() && looks-- > 0 && reports > 0 && readers > 0; ++at) {
    readers -= std::min(readers, at->second->readers_.size());
    reports -= at->second->report_progress();
  }
  last_reported_ = at == all_.end() ? 0 : at->first - 1;
  if (!all_.empty()) progress_timer_.after(kProgressPeriod);
}

}  // namespace blaster
