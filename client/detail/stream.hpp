#pragma once

#include <map>

#include "client/detail/engine.hpp"
#include "client/detail/mailbox.hpp"
#include "client/detail/resume_state.hpp"

namespace blaster::client::detail {

// A subscription, an inbox or a worker's registration, made anew on every connection.
//
// When the application falls behind, the socket is still read, since replies and other streams
// share it. The subscription is taken off the node instead, and resumed once there is room.
//
// Invariant: but for a group's acks, at most one of its requests is in flight. Each `subscribe` has
// a new `sub`, so that what an earlier one still sends is ignored.
class Stream : public Resumable, public std::enable_shared_from_this<Stream> {
 public:
  using Opened = Result<std::shared_ptr<Stream>>;
  using Closed = std::function<void(const Fault&)>;

  // From any thread.
  static void open(const std::shared_ptr<Engine>& engine, Request request,
                   std::function<void(Opened)> opened);
  Mailbox& mailbox() { return mailbox_; }
  void ack(const Event& event);
  void close(bool drop, const Closed& closed);

  Stream(Engine& engine, Request request, std::function<void(Opened)> opened);
  void connected() override { advance(); }
  void disconnected() override;
  void abandoned(const Error& reason) override { end(reason); }

 private:
  bool is_subscription() const { return request_.op == Op::subscribe; }
  bool in_group() const { return !request_.group.empty(); }
  bool in_plain_group() const { return in_group() && request_.durable.empty(); }
  bool in_durable_group() const { return in_group() && !request_.durable.empty(); }
  bool post(std::function<void()> work);  // False if the engine is gone.
  void begin();
  void advance();
  void subscribe();
  void say_where(Request& request);
  void note_gap();
  void on_subscribed(const Fault& fault);
  void send_ack();
  void ack_in_group(const std::string& sub, const Position& position);
  void send_drop();
  void unsubscribe();
  std::string forget_name();
  void ask(Request request, std::function<void(const Fault&)> then);
  void receive(std::span<EventView> events);
  void deliver(std::span<EventView> events);
  void give_up_after(Millis delay, const std::string& what);
  void end(const Fault& fault);

  Engine& engine_;                           // For the reactor's thread, until ended.
  const std::weak_ptr<Engine> weak_engine_;  // For other threads.
  const Request request_;
  Mailbox mailbox_;
  ResumeState resume_state_;
  std::function<void(Opened)> opened_;  // Until the first `ok`.
  std::vector<Closed> closers_;

  std::string name_;  // Empty while it is not at the node.
  std::optional<Instant> first_subscribed_;
  std::map<std::string, Seq> acks_;  // Not confirmed yet, by log.
  std::string last_ack_log_;
  std::size_t group_acks_ = 0;  // Under way. A group's are not merged, as they have no order.
  bool asking_ = false;
  bool overflowed_ = false;  // Further events under this name are dropped.
  bool drop_ = false;
  bool ended_ = false;
  std::unique_ptr<Timer> pause_;
  std::unique_ptr<Timer> deadline_;
};

}  // namespace blaster::client::detail
