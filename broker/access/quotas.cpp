#include "broker/access/quotas.hpp"

#include <fmt/core.h>

#include "config/address_range.hpp"
#include "config/text.hpp"

namespace blaster {
namespace {

constexpr Millis kSweepPeriod{10'000};

// Replaces each limit by that of the rule that fits closest. `fit` is 0 for one that does not.
Quota with_rules(Quota quota, const std::vector<QuotaRule>& rules, auto fit) {
  Quota closest;
  for (const auto& rule : rules) {
    if (const auto found = fit(rule.index); found > closest.*rule.limit) {
      closest.*rule.limit = found;
      quota.*rule.limit = rule.value;
    }
  }
  return quota;
}

std::size_t fit_of_user(const std::string& pattern, std::string_view user, bool visitor) {
  if (!text::contains(pattern, "*")) return pattern == user ? SIZE_MAX : 0;
  return !visitor && text::matches(pattern, user) ? pattern.size() : 0;
}

std::size_t fit_of_address(const std::string& network, std::string_view address) {
  const auto range = AddressRange::parse(network);
  if (!range) return 1;  // `*`
  return range->contains(address) ? 2 + range->bits() : 0;
}

}  // namespace

AllowancePtr Quotas::allowance_for(Actor actor, const std::string& address) {
  if (policy_.requires_login() && (policy_.is_node(actor) || policy_.is_admin(actor))) return {};
  const bool visitor = policy_.is_visitor(actor);
  const bool by_token = actor.claims != nullptr;
  const auto& [per_user, per_address] = config_.quotas;
  const auto user_limit =
      with_rules(by_token ? fair(per_user.standard) : Quota{}, per_user.rules,
                 [&](auto& pattern) { return fit_of_user(pattern, actor.user, visitor); });
  const auto address_limit =
      with_rules(visitor ? fair(per_address.standard) : Quota{}, per_address.rules,
                 [&](auto& network) { return fit_of_address(network, address); });

  // Those with different limits are counted apart.
  Allowance::Usages usages;
  if (user_limit != Quota{}) {
    usages[0] = usage(fmt::format("{} '{}'", by_token ? "the token user" : "the user", actor.user),
                      "limits/user", user_limit);
  }
  if (address_limit != Quota{}) {
    const auto range = AddressRange::parse(address);
    usages[1] = usage(fmt::format("{} at {}", visitor ? "visitors" : "users",
                                  range ? range->household() : "an unknown address"),
                      "limits/address", address_limit);
  }
  return usages == Allowance::Usages{} ? nullptr : std::make_shared<Allowance>(std::move(usages));
}

Quota Quotas::fair(Quota quota) const {
  const auto share = [](std::size_t limit) { return (limit + kLargestShare - 1) / kLargestShare; };
  quota.connections = std::min(quota.connections, share(config_.limits.connections));
  quota.subscriptions = std::min(quota.subscriptions, share(config_.limits.subscriptions));
  return quota;
}

std::shared_ptr<QuotaUsage> Quotas::usage(const std::string& owner, std::string_view setting,
                                          const Quota& limit) {
  auto& usage = usages_[owner];
  if (!usage) usage = std::make_shared<QuotaUsage>(QuotaUsage{owner, setting});
  usage->limit = limit;
  sweep_timer_.by(loop_.now() + kSweepPeriod);
  return usage;
}

// One that still owes for requests stays, or a new connection would clear the debt.
void Quotas::sweep() {
  for (auto next = usages_.begin(); next != usages_.end();) {
    const auto entry = next++;
    if (entry->second.use_count() == 1 && entry->second->paid_at <= loop_.now()) {
      usages_.erase(entry);
    }
  }
  if (!usages_.empty()) sweep_timer_.after(kSweepPeriod);
}

}  // namespace blaster
