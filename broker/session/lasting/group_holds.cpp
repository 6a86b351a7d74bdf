#include "broker/session/lasting/group_holds.hpp"

#include <set>

#include "broker/base/keys.hpp"
#include "broker/session/common/passing.hpp"
#include "client/wire/binary.hpp"

namespace blaster {
namespace {

constexpr std::string_view kHolds = "sh";
constexpr Millis kReleaseRetry{2000};
constexpr std::size_t kReleaseSteps = 100;

// Empty unless the request puts a hold on a group.
std::optional<Request> release_for(std::string_view subscribe) {
  const auto request = binary::decode<Request>(subscribe);
  if (request.group.empty() || request.session.empty()) return std::nullopt;
  Request release{.op = Op::unsubscribe, .domain = request.domain, .topic = request.topic};
  release.xpath = request.xpath;
  release.group = request.group;
  release.session = request.session;
  return release;
}

// One name may hold a group in each of several domains.
std::string hold_key(const Request& release) {
  return std::string{kHolds} + release.session + '\0' + release.domain.value_or("");
}

}  // namespace

GroupHolds::GroupHolds(Loop& loop, Journal& journal, Connect connect)
    : CoreCaller{loop}, loop_{loop}, journal_{journal}, connect_{std::move(connect)} {}

void GroupHolds::note(std::string_view subscribe) {
  if (const auto release = release_for(subscribe)) {
    journal_.put(hold_key(*release), binary::encode(*release));
  }
}

void GroupHolds::release(std::string_view subscribe) {
  if (auto release = release_for(subscribe)) {
    due_.push_back(std::move(*release));
    timer_.soon();
  }
}

void GroupHolds::recover(const std::vector<std::string_view>& subscribes) {
  std::set<std::string, std::less<>> wanted;
  for (const auto subscribe : subscribes) {
    if (const auto release = release_for(subscribe)) wanted.insert(hold_key(*release));
  }
  const auto take = [&](std::string_view key, std::string_view value) {
    if (!wanted.contains(key)) release(value);
    return true;
  };
  journal_.scan_intact(starting_with(std::string{kHolds}), take, [](std::string_view /*key*/) {});
}

// It acts as the node, since the feed's user may have lost its rights, or its login.
void GroupHolds::send_due() {
  if (!has_connection()) set_connection(connect_(*this, Login{}));
  for (; !due_.empty(); loop_.spend(kReleaseSteps)) {
    if (!loop_.has_time()) return timer_.in_turn();
    const auto release = std::move(due_.back());
    due_.pop_back();
    auto request = release;
    ask(request, [this, release](Reply& reply) {
      if (!is_passing(reply.error)) return journal_.erase(hold_key(release));
      failed_.push_back(release);
      retry_timer_.by(loop_.now() + kReleaseRetry);
    });
  }
}

void GroupHolds::retry() {
  std::ranges::move(std::exchange(failed_, {}), std::back_inserter(due_));
  send_due();
}

}  // namespace blaster
