#pragma once

#include <functional>
#include <string>

#include "broker/gateway/xmlblaster/subscriptions.hpp"

namespace blaster::xmlblaster {

// Who a session is. The core's session keeps it for the gateway.
struct SessionRecord {
  SessionName name;
  std::string secret;  // Empty until a client has connected: so far only messages wait for it.
  SessionOptions options;

  static void fields(auto& self, auto&& visit) {
    visit(1, "name", self.name);
    visit(2, "secret", self.secret);
    visit(3, "options", self.options);
  }
};

// A call that waits for something to arrive.
class WaitingCall {
 public:
  virtual ~WaitingCall() = default;
  virtual void wake() = 0;  // Anywhere.
  virtual bool over() const = 0;
};

// One of xmlBlaster's sessions, as a client of one of the core's. It stays attached to that while
// its socket is down.
class UserSession final : private SessionClient {
 public:
  // `ended` is called once, and must put off destroying the session to a later turn.
  UserSession(SocketContext& context, Session& core, SessionRecord record,
              std::function<void(UserSession&)> ended);
  ~UserSession() override;
  void revive();  // If the core's session is from before a restart.

  const SessionName& name() const { return record_.name; }
  const std::string& secret() const { return record_.secret; }
  const SessionOptions& options() const { return record_.options; }
  bool claimed() const { return !record_.secret.empty(); }
  bool takes_ptp() const { return options().callback && !options().refuses_ptp; }
  bool speaks_for_others() const {
    return options().cluster_node && context_.broker.policy().is_node(name().login);
  }

  Session& core() { return core_; }
  Callback& callback() { return callback_; }
  SocketSubscriptions& subscriptions() { return subscriptions_; }

  // A `connect` has been accepted: hangs up on the earlier peer.
  void renew(const std::string& secret, const SessionOptions& options);
  void make_persistent();
  // Updates wait until the peer has answered the `connect` and attached itself to callback().
  void set_peer(CallbackChannel& peer);
  void forget_peer();
  void lose_peer();  // Ends the session, now or later, unless it asked to stay.
  void touch() { last_active_ = context_.loop.now(); }
  void report_refused_oneway(const std::string& reason);

  // Keeps a call of this session until it is over. Throws XmlBlasterError.
  void hold(std::shared_ptr<WaitingCall> call);
  void drop_finished_calls();
  // The call is woken whenever this session's queue grows, and when it ends.
  void wake_on_update(std::weak_ptr<WaitingCall> call);

  // `chosen` says that the client asked for it.
  void end(bool chosen, const std::string& reason);

 private:
  void reply(const Reply& reply) override;
  void notify(const Event& event) override { subscriptions_.notify(event); }
  bool congested() const override { return subscriptions_.busy(); }
  void pause(bool paused) override;
  void dismiss(const Error& reason) override;
  void forward(const Feed& /*feed*/, const Delivery& /*delivery*/) override {}  // All are tracked.
  void queued() override;
  Screening screen(const Feed& feed, std::string_view log, Pending& update) override {
    return subscriptions_.screen(feed, log, update);
  }

  void hang_up();
  void let_go();
  void save_record();
  void drop_ptp_messages();
  void wake_watchers();
  void check_idle();

  SocketContext& context_;
  Session& core_;
  SessionRecord record_;
  std::function<void(UserSession&)> on_ended_;
  bool persistent_ = false;
  bool ended_ = false;
  bool chose_to_end_ = false;
  CallbackChannel* peer_ = nullptr;
  Instant last_active_;
  Timer idle_{context_.loop, [this] { check_idle(); }};

  Callback callback_;
  SocketSubscriptions subscriptions_;
  std::vector<std::shared_ptr<WaitingCall>> calls_;
  std::vector<std::weak_ptr<WaitingCall>> watchers_;
};

}  // namespace blaster::xmlblaster
