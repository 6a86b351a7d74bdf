#pragma once

#include <unordered_map>

#include "client/detail/engine.hpp"

namespace blaster::client::detail {

// The leases that the application has taken with its own `pull` or `elect`. They stay with a lost
// connection only while its session lingers, so the next claims them for the time they have left.
class HeldLeases : public Resumable, public std::enable_shared_from_this<HeldLeases> {
 public:
  explicit HeldLeases(Engine& engine) : engine_{engine} {}

  // Wraps a call's callback so as to learn of the leases that it begins, extends or ends.
  Answered watch(const Request& request, Answered answered);

  void connected() override;
  void disconnected() override { retry_.reset(); }
  void abandoned(const Error& /*reason*/) override { retry_.reset(); }
  bool holds_anything() const override { return !expiries_.empty(); }

 private:
  void hold(const std::string& receipt, Millis term);
  void forget_expired();
  void claim(const std::string& receipt, Millis left);

  Engine& engine_;
  std::unordered_map<std::string, Instant> expiries_;  // By receipt. No earlier than the master's.
  std::size_t sweep_at_ = 0;                           // A size of `expiries_`.
  std::unique_ptr<Timer> retry_;
};

}  // namespace blaster::client::detail
