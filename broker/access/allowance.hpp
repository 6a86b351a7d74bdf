#pragma once

#include <array>
#include <memory>
#include <string>

#include "broker/base/loop.hpp"
#include "client/wire/error.hpp"
#include "config/limits.hpp"

namespace blaster {

// What all the clients of one user, or of one address, are using.
struct QuotaUsage {
  // Requests are counted by the time at which they will have been paid for at the rate.
  bool overdrawn(Instant now) const;

  std::string owner;         // As a refusal calls it.
  std::string_view setting;  // How the keys of its limits begin.
  Quota limit;
  std::size_t connections = 0;
  std::size_t subscriptions = 0;
  std::size_t input_bytes = 0;
  std::chrono::time_point<std::chrono::steady_clock, std::chrono::nanoseconds> paid_at;
};

// One client's claim on the quotas of its user and of its address.
class Allowance : public std::enable_shared_from_this<Allowance> {
 public:
  // Counts for as long as it is kept.
  using Hold = std::shared_ptr<const void>;
  using Usages = std::array<std::shared_ptr<QuotaUsage>, 2>;  // Either may be null.

  explicit Allowance(Usages usages) : usages_{std::move(usages)} {}

  // A connection that logs in again keeps the place that it `held`, if its quotas are the same.
  Result<Hold> add_connection(const Hold& held, const Allowance* before);
  // Each XPath query is tried on every new key, and the node takes few, so it counts as many.
  Result<Hold> add_subscription(bool xpath);
  // Changes what this client's unfinished request counts as; to nothing if it cannot have that
  // much. One request by itself may pass `share`.
  Fault hold_input(std::size_t bytes, std::size_t share);
  // The lower of the two limits; 0 if there is none.
  std::size_t most(std::size_t Quota::*limit) const;

  // Never refuses: whoever has overdrawn is made to wait.
  void spend(std::size_t requests, Instant now);
  bool overdrawn(Instant now) const;
  Fault check_rate(Instant now) const;

 private:
  struct Kind;
  Result<Hold> add(const Kind& kind, std::size_t weight);

  Usages usages_;
  std::size_t input_bytes_ = 0;
};

using AllowancePtr = std::shared_ptr<Allowance>;  // Null for a client without quotas.

}  // namespace blaster
