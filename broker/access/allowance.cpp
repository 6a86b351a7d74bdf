#include "broker/access/allowance.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace blaster {
namespace {

constexpr std::chrono::seconds kBurst{5};  // So much of the rate may be used at once.
constexpr std::size_t kXPathWeight = 100;

}  // namespace

struct Allowance::Kind {
  std::size_t QuotaUsage::*used;
  std::size_t Quota::*limit;
  Code code;
  std::string_view key;
  std::string_view advice;
};

bool QuotaUsage::overdrawn(Instant now) const { return limit.rate != 0 && paid_at > now + kBurst; }

Result<Allowance::Hold> Allowance::add_connection(const Hold& held, const Allowance* before) {
  if (before != nullptr && before->usages_ == usages_) return held;
  return add({&QuotaUsage::connections, &Quota::connections, Code::unavailable, "Connections",
              "connections; close one"},
             1);
}

Result<Allowance::Hold> Allowance::add_subscription(bool xpath) {
  return add({&QuotaUsage::subscriptions, &Quota::subscriptions, Code::full, "Subscriptions",
              xpath ? "subscriptions, of which one with XPath counts as 100; end some"
                    : "subscriptions; use wildcards"},
             xpath ? kXPathWeight : 1);
}

Result<Allowance::Hold> Allowance::add(const Kind& kind, std::size_t weight) {
  for (const auto& usage : usages_) {
    const auto limit = usage ? usage->limit.*kind.limit : 0;
    if (limit == 0 || (*usage).*kind.used + weight <= limit) continue;
    return Error{kind.code, fmt::format("{} may have {} {}, or raise {}{}", usage->owner, limit,
                                        kind.advice, usage->setting, kind.key)};
  }
  for (const auto& usage : usages_) {
    if (usage) (*usage).*kind.used += weight;
  }
  return Hold{this, [self = shared_from_this(), used = kind.used, weight](const void* /*this*/) {
                for (const auto& usage : self->usages_) {
                  if (usage) (*usage).*used -= weight;
                }
              }};
}

Fault Allowance::hold_input(std::size_t bytes, std::size_t share) {
  Fault fault;
  for (const auto& usage : usages_) {
    const auto others = usage ? usage->input_bytes - input_bytes_ : 0;
    if (bytes == 0 || others == 0 || others + bytes <= share) continue;
    fault = Error{Code::unavailable,
                  fmt::format("{} may have {} bytes of requests still arriving, a share of "
                              "limits/inputBytes; send fewer large ones at once",
                              usage->owner, share)};
  }
  const auto before = std::exchange(input_bytes_, fault ? 0 : bytes);
  for (const auto& usage : usages_) {
    if (usage) usage->input_bytes += input_bytes_ - before;
  }
  return fault;
}

std::size_t Allowance::most(std::size_t Quota::*limit) const {
  std::size_t least = 0;
  for (const auto& usage : usages_) {
    const auto own = usage ? usage->limit.*limit : 0;
    if (own != 0 && (least == 0 || own < least)) least = own;
  }
  return least;
}

void Allowance::spend(std::size_t requests, Instant now) {
  for (const auto& usage : usages_) {
    if (!usage || usage->limit.rate == 0) continue;
    usage->paid_at = std::max<decltype(usage->paid_at)>(usage->paid_at, now) +
                     std::chrono::nanoseconds{std::nano::den * requests / usage->limit.rate};
  }
}

bool Allowance::overdrawn(Instant now) const {
  return std::ranges::any_of(usages_, [&](auto& usage) { return usage && usage->overdrawn(now); });
}

Fault Allowance::check_rate(Instant now) const {
  for (const auto& usage : usages_) {
    if (!usage || !usage->overdrawn(now)) continue;
    return Error{Code::unavailable,
                 fmt::format("{} may make {} requests a second; slow down, or raise {}Rate",
                             usage->owner, usage->limit.rate, usage->setting)};
  }
  return std::nullopt;
}

}  // namespace blaster
