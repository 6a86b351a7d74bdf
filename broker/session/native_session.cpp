#include "broker/session/native_session.hpp"

#include "broker/session/lasting/sessions.hpp"

namespace blaster {
namespace {

constexpr std::string_view kNativeProtocol = "websocket";
constexpr Millis kLongestLinger = std::chrono::days{1};
// Of one session's former connections. Past this the oldest stops lingering.
constexpr std::size_t kMaxUnclaimed = 64;

}  // namespace

// What a session's connections have left to it. Each thing is given up with its last reference.
class NativeSession::Estate {
 public:
  explicit Estate(Loop& loop) : loop_{loop}, timer_{loop, [this] { give_up_due(); }} {}

  void keep(std::shared_ptr<work::Attachments> attachments, Millis linger) {
    if (unclaimed_.size() == kMaxUnclaimed) unclaimed_.erase(unclaimed_.begin());
    unclaimed_.emplace(loop_.now() + linger, std::move(attachments));
    timer_.at(unclaimed_.begin()->first);
  }
  bool empty() const { return unclaimed_.empty() && !values; }

  std::shared_ptr<Presence::Hold> values;
  Seq seq = 0;  // Of the latest connection.

 private:
  void give_up_due() {
    unclaimed_.erase(unclaimed_.begin(), unclaimed_.upper_bound(loop_.now()));
    if (!unclaimed_.empty()) timer_.at(unclaimed_.begin()->first);
  }

  Loop& loop_;
  std::multimap<Instant, std::shared_ptr<work::Attachments>> unclaimed_;
  Timer timer_;
};

NativeSession::Estate& NativeSession::estate_of(Session& session) {
  return *static_cast<Estate*>(session.companion());
}

Fault NativeSession::greet(SessionContext& node, const ConnectionParts& connection,
                           const Request& hello, std::unique_ptr<NativeSession>& current) {
  if (connection.caller.connection == 0 && (hello.linger || !hello.session.empty())) {
    return Error{Code::bad_request, "a `session` needs a connection; use the WebSocket at /ws"};
  }
  if (auto fault = check_name("session", hello.session)) return fault;
  if (auto fault = check_range("linger", hello.linger, 0, kLongestLinger.count())) return fault;
  if (current) return current->update(hello);
  if (hello.session.empty()) {
    if (hello.linger.value_or(0) == 0) return std::nullopt;
    return Error{Code::bad_request, "`linger` needs a `session`; give it a random name"};
  }
  auto named = std::make_unique<NativeSession>(node, connection, hello.session);
  auto fault = named->update(hello);
  if (!fault && named->find() != nullptr) fault = named->join();
  if (!fault) current = std::move(named);
  return fault;
}

Session* NativeSession::find() const {
  return node_.sessions->find(kNativeProtocol, name_, connection_.caller.user);
}

Fault NativeSession::join() {
  if (session_ != nullptr || dismissed_) return std::nullopt;
  auto* earlier = find();
  if (earlier != nullptr && earlier->connected() && seq_ != 0 && seq_ < estate_of(*earlier).seq) {
    return Error{Code::conflict, "a connection with a higher `seq` has this session; use that one"};
  }
  const auto& caller = connection_.caller;
  session_ = &node_.sessions->join(kNativeProtocol, name_, {caller.user, true, caller.claims});
  if (session_->companion() == nullptr) session_->keep_alive(std::make_shared<Estate>(node_.loop));
  session_->attach(*this);
  pass_on_terms();
  auto& values = connection_.values;
  if (!values) values = estate_of(*session_).values;
  if (values) values->renew(caller);
  return std::nullopt;
}

void NativeSession::pass_on_terms() {
  estate_of(*session_).seq = seq_;
  session_->set_linger(linger_);
}

NativeSession::~NativeSession() {
  if (session_ == nullptr) return;
  bequeath();
  if (estate_of(*session_).empty() ||
      !node_.sessions->may_linger(connection_.caller.user, connection_.caller.quota)) {
    session_->set_linger({});
  }
  session_->detach();
}

// Visitors are anyone, so they may not fill the node's table for long.
Fault NativeSession::update(const Request& hello) {
  if (dismissed_) return Error{Code::conflict, "the session has ended; connect again"};
  if (!hello.session.empty() && hello.session != name_) {
    return Error{Code::conflict, "this connection has another `session`; open a new connection"};
  }
  if (hello.seq != 0) seq_ = hello.seq;
  const auto longest =
      node_.policy.is_visitor(connection_.caller) ? node_.config.grace : kLongestLinger;
  if (hello.linger) linger_ = std::min(Millis{*hello.linger}, longest);
  if (session_ != nullptr) pass_on_terms();
  return std::nullopt;
}

void NativeSession::bequeath() {
  if (linger_ == Millis{0}) return;
  auto& estate = estate_of(*session_);
  if (connection_.values) estate.values = connection_.values;
  if (auto attachments = connection_.work ? connection_.work->attachments() : nullptr) {
    estate.keep(std::move(attachments), linger_);
  }
}

void NativeSession::dismiss(const Error& reason) {
  bequeath();
  session_ = nullptr;
  dismissed_ = true;
  connection_.client.dismiss(reason);
}

}  // namespace blaster
