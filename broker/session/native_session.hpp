#pragma once

#include "broker/session/common/session_context.hpp"
#include "broker/session/lasting/session_client.hpp"
#include "broker/session/presence.hpp"
#include "broker/session/work/queue_session.hpp"

namespace blaster {

class Session;

// A native connection as the client of the session that its `hello` has named.
//
// Such a client keeps its own positions, so its session has no feeds and is never stored. It keeps
// only what the connection held. The ephemeral values pass to the next connection at this node.
// Leases and ephemeral ids stay for the linger, while the next connection, at any node, claims them
// one by one. What the client never heard of, such as a job whose reply was lost, is thus given
// back. A session that holds nothing ends with its connection.
//
// Stock clients always name a session, and most never hold anything. So the session enters the
// node's table only when it is first needed.
class NativeSession final : SessionClient {
 public:
  // The connection's own members, which outlive this.
  struct ConnectionParts {
    ClientSink& client;
    const Caller& caller;
    const std::unique_ptr<work::QueueSession>& work;
    std::shared_ptr<Presence::Hold>& values;
  };

  // Takes the `session`, `linger` and `seq` of a `hello`. What that leaves out stays as it was.
  static Fault greet(SessionContext& node, const ConnectionParts& connection, const Request& hello,
                     std::unique_ptr<NativeSession>& current);

  NativeSession(SessionContext& node, const ConnectionParts& connection, std::string name)
      : node_{node}, connection_{connection}, name_{std::move(name)} {}
  ~NativeSession() override;

  // Before any request by which the connection may come to hold something.
  Fault join();
  work::Claimant claimant() const { return {name_, seq_}; }

 private:
  class Estate;

  Fault update(const Request& hello);
  Session* find() const;
  void pass_on_terms();
  void bequeath();
  static Estate& estate_of(Session& session);

  void dismiss(const Error& reason) override;
  // The connection has its own way into the core, so nothing else comes through the session.
  void reply(const Reply& /*reply*/) override {}
  void notify(const Event& /*event*/) override {}
  void forward(const Feed& /*feed*/, const Delivery& /*delivery*/) override {}
  void queued() override {}
  void pause(bool /*paused*/) override {}
  bool congested() const override { return false; }

  SessionContext& node_;
  ConnectionParts connection_;
  Session* session_ = nullptr;  // From join() until it is dismissed.
  std::string name_;
  Seq seq_ = 0;
  Millis linger_{0};
  bool dismissed_ = false;
};

}  // namespace blaster
