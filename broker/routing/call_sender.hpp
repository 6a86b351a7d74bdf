#pragma once

#include <set>

#include "broker/link/send_queue.hpp"
#include "broker/routing/stand_in.hpp"

namespace blaster {

// Puts calls and their answers on one link. Large ones go as the line takes them, and others pass
// them; only the calls of one client's connection keep their order.
class CallSender final : public LinkService {
 public:
  static constexpr std::array kFrames{FrameKind::working, FrameKind::poll_again};
  CallSender(RoutingContext& node, Link& link);
  ~CallSender() override;

  void send_call(const Call& call);
  void send_cancel(std::uint64_t id);
  // Tells the peer that a call of its own is held up by a line further on.
  void show_work();

  // The `extend`, but for its receipt, that keeps the jobs in this call's answer leased. Null for
  // a call that leases none.
  static std::shared_ptr<const Command> renewal_of(const Call& call);
  // Leases are renewed while the answer crosses, so that the worker has all of its time.
  void send_answer(std::uint64_t id, Reply&& reply, std::shared_ptr<const Command> renewal);
  void drop_answer(std::uint64_t id);
  KeepAliveStandIn& stand_in() { return stand_in_; }

 private:
  class Answer;
  class CallQueue;
  using Connection = std::tuple<std::uint64_t, std::uint64_t, std::uint64_t>;

  void receive(FrameKind kind, binary::Input body) override;
  void reloaded() override;
  void close() override;

  RoutingContext& node_;
  Link& link_;
  std::map<Connection, std::unique_ptr<CallQueue>> calls_;  // These two hold only what waits.
  std::map<std::uint64_t, std::unique_ptr<Answer>> answers_;
  KeepAliveStandIn stand_in_{node_, link_};
  Instant next_shown_{};
  Lifetime lifetime_;
};

}  // namespace blaster
