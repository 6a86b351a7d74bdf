#pragma once

#include <functional>
#include <string>

#include "broker/gateway/xmlblaster/subscriptions.hpp"

namespace blaster::xmlblaster {

// Who a session is, and all of it that outlives a restart beside subscriptions and updates.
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

// One of xmlBlaster's sessions. It holds one session with the core, and may outlive its socket.
class UserSession {
 public:
  // `ended` is called once, and must put off destroying the session to a later turn.
  UserSession(SocketContext& context, std::uint64_t key, SessionRecord record,
              std::function<void(UserSession&)> ended);

  const SessionName& name() const { return record_.name; }
  const std::string& secret() const { return record_.secret; }
  const SessionOptions& options() const { return record_.options; }
  bool claimed() const { return !record_.secret.empty(); }
  bool takes_ptp() const { return options().callback && !options().refuses_ptp; }
  bool speaks_for_others() const {
    return options().cluster_node && context_.broker.policy().is_node(name().login);
  }

  CoreClient& core() { return core_; }
  Checkpointer& checkpointer() { return checkpointer_; }
  DeliveryQueue& deliveries() { return deliveries_; }
  SocketSubscriptions& subscriptions() { return subscriptions_; }

  // A `connect` has been accepted: hangs up on the earlier peer.
  void renew(const std::string& secret, const SessionOptions& options);
  // Updates wait until the peer has answered the `connect` and attached itself to deliveries().
  void set_peer(CallbackChannel& peer) { peer_ = &peer; }

  void forget_peer() {
    peer_ = nullptr;
    deliveries_.attach(nullptr);
  }

  void lose_peer();  // Ends the session, now or later, unless it asked to stay.
  void touch() { last_active_ = context_.loop.now(); }
  void revive(const StoredRecord& record);
  void report_refused_oneway(const std::string& reason);

  // `chosen` says that the client asked for it.
  void end(bool chosen, const std::string& reason);

 private:
  void hang_up() {
    if (peer_ != nullptr) peer_->hang_up();
    forget_peer();
  }

  void checkpoint();
  void check_idle();
  CoreClient::Hooks hooks();

  SocketContext& context_;
  SessionRecord record_;
  std::function<void(UserSession&)> on_ended_;
  std::string saved_;  // As last stored.
  bool ended_ = false;
  CallbackChannel* peer_ = nullptr;
  Instant last_active_;
  Timer idle_{context_.loop, [this] { check_idle(); }};
  Timer absent_{context_.loop, [this] { end(false, "its client did not come back"); }};

  Checkpointer checkpointer_;
  DeliveryQueue deliveries_;
  SocketSubscriptions subscriptions_;
  CoreClient core_;  // Last, so that the core stops calling before the rest is destroyed.
};

}  // namespace blaster::xmlblaster
