#pragma once

#include <atomic>
#include <mutex>

#include "client/detail/engine.hpp"

namespace blaster::client::detail {

// Extends one lease until it is released.
//
// Invariant: `lost` turns true no later than the node could give the lease to another. So time is
// counted from when a request was sent, and a broken connection leaves only the session's linger.
class LeaseRenewer : public Resumable, public std::enable_shared_from_this<LeaseRenewer> {
 public:
  // The renewer is null if the reply grants nothing.
  using Granted = std::function<void(Reply&, std::shared_ptr<LeaseRenewer>)>;

  // From any thread.
  static void acquire(const std::shared_ptr<Engine>& engine, Request request, Granted granted);
  bool lost();
  bool refused() const { return refused_; }
  void report(Scalar progress);
  void release();

  LeaseRenewer(Engine& engine, std::string receipt, Millis term);
  void connected() override { extend(); }
  void disconnected() override;
  bool holds_anything() const override { return true; }
  void abandoned(const Error& reason) override;

 private:
  void grant(Instant asked, Reply& reply, const Granted& granted);
  void grant_afresh(Instant pulled, Reply&& reply, const Granted& granted);
  void confirm(Instant asked);
  void extend_at(Instant due);
  void hurry_for_progress();
  void extend();
  void on_refusal(const Error& error, const std::optional<Scalar>& progress);
  void stop();

  Engine& engine_;                           // For the reactor's thread, while not stopped.
  const std::weak_ptr<Engine> weak_engine_;  // For other threads.
  const std::string receipt_;
  const Millis term_;
  std::atomic<Instant> expires_{Instant::max()};
  std::atomic<bool> lost_ = false;
  std::atomic<bool> refused_ = false;
  bool stopped_ = false;
  Instant asked_;
  Instant due_;
  std::unique_ptr<Timer> timer_;  // Null while an extension is under way.
  std::mutex mutex_;
  std::optional<Scalar> progress_;  // Not sent yet. Guarded by the mutex.
};

}  // namespace blaster::client::detail
