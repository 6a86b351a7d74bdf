#include "broker/base/headroom.hpp"

#include <fmt/core.h>

namespace blaster {
namespace {

constexpr std::chrono::hours kPeriod{24};
constexpr double kRationsPerLimit = 128;

// The part of a ration that it takes.
double cost_of(const Demand& demand) {
  if (demand.unrationed()) return 0;
  return kRationsPerLimit * static_cast<double>(demand.adds) /
         std::max(static_cast<double>(demand.limit), kRationsPerLimit);
}

}  // namespace

Fault Headroom::take(const std::string& user, std::initializer_list<Demand> demands) {
  const Demand& largest = *std::ranges::max_element(demands, {}, cost_of);
  const double cost = cost_of(largest);
  if (cost == 0) return std::nullopt;
  const auto known = paid_at_.find(user);
  const auto paid_at =
      (known == paid_at_.end() ? loop_.now() : std::max(known->second, loop_.now())) +
      std::chrono::duration_cast<Duration>(kPeriod * std::min(cost, 2.0));
  if (paid_at > loop_.now() + kPeriod) {
    return Error{Code::full,
                 fmt::format("{} is three quarters used, and of the rest user '{}' may take only a "
                             "little each day; delete what is not needed, or raise the limit",
                             largest.setting, user)};
  }
  paid_at_[user] = paid_at;
  sweep_timer_.by(loop_.now() + std::chrono::hours{1});
  return std::nullopt;
}

void Headroom::sweep() {
  absl::erase_if(paid_at_, [this](const auto& entry) { return entry.second <= loop_.now(); });
  if (!paid_at_.empty()) sweep_timer_.after(std::chrono::hours{1});
}

}  // namespace blaster
