#pragma once

#include <list>

#include "broker/session/client_subscriptions.hpp"
#include "broker/session/native_session.hpp"
#include "broker/session/publisher.hpp"
#include "broker/session/requests/client_requests.hpp"

namespace blaster {

// One client's connection: it takes the requests in order and hands each to its part of the core.
//
// A request waits here, with all behind it and the client paused, while it could overtake an
// earlier one or while answering it would pile up memory. The parts are made when first needed,
// since most connections use few.
class ClientConnection final : public RequestSink {
 public:
  using List = std::list<ClientConnection*>;

  ClientConnection(SessionContext& node, List& all, ClientSink& client, Login login,
                   std::uint64_t number);
  ~ClientConnection() override;

  void request(Request& request) override { take(request, nullptr); }
  void request(Command& command) override { take(command.request, &command); }
  void write(const Write& write) override;
  void flush() override;
  void drained() override;
  void renew(const Login& login) override;
  void policy_changed();

 private:
  class Answers;
  struct Held {
    Request request;
    Instant arrived;
    Slice writes;  // If there are any, they wait instead.
  };

  // `around` is the command that the request is in, if it is in one.
  void take(Request& request, Command* around);
  void exchange(const Write& write);
  void write_ephemeral(const Write& write, const Body& body);
  void submit(Slice writes);
  bool must_wait(const Request& request, Instant arrived) const;
  Publisher::Progress earlier_writes(const Request& request) const;
  void resume();
  bool release(Held& held);
  bool release(Slice& writes);
  void dispatch(Slice& writes);
  void refuse(const Write& write, Error reason);
  void charge(std::size_t requests);
  bool overdrawn() const { return allowance_ && allowance_->overdrawn(node_.loop.now()); }
  void set_paused(bool paused);

  Publisher& publisher();
  void dispatch(Request& request, Command* around);
  void hand_to_queues(Command&& command, Responder respond);
  Reply greet(const Request& hello);
  Fault join_session() { return session_ ? session_->join() : std::nullopt; }
  Fault admit(const Request& request) const;
  void call(Request request, Responder respond);
  Responder responder(const Request& request);
  void answer(Reply&& reply);
  void answer(const Slice& writes, const Reply& first);

  SessionContext& node_;
  List& all_;
  List::iterator listed_;
  ClientSink& client_;
  Caller caller_;
  AllowancePtr allowance_;
  std::shared_ptr<ReplySink> answers_;
  std::unique_ptr<Publisher> publisher_;
  std::unique_ptr<ClientSubscriptions> subscriptions_;
  std::unique_ptr<work::QueueSession> work_;
  std::unique_ptr<ClientRequests> requests_;
  std::shared_ptr<Presence::Hold> presence_;
  std::unique_ptr<NativeSession> session_;

  EnvelopePtr gathering_;  // That of the block being gathered, if one is.
  bool awaited_ = false;   // Its writes have ids.
  bool paused_ = false;
  std::uint32_t open_requests_ = 0;  // Unanswered, writes and long polls aside.
  std::uint32_t open_reads_ = 0;     // Those among them whose answers can be large.
  std::uint32_t open_erasures_ = 0;
  std::list<Held> held_;
  Duration recheck_delay_{};
  Timer recheck_timer_;
};

}  // namespace blaster
