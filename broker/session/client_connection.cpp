#include "broker/session/client_connection.hpp"

#include "broker/session/admin.hpp"
#include "broker/session/common/write_request.hpp"
#include "broker/session/node_status.hpp"

namespace blaster {
namespace {

constexpr Millis kOrderTimeout{3'000};
constexpr std::size_t kMaxOpenRequests = 4096;
constexpr std::size_t kMaxOpenReads = 8;

bool is_large_read(Op op) {
  return op == Op::get || op == Op::peek || op == Op::query || op == Op::list || op == Op::status;
}

// Each position may be answered with a `gap`.
bool has_many_positions(const Request& request) { return request.after.size() > 16; }

// Taking effect before an earlier write would change the outcome for good.
bool undoes_writes(Op op) {
  return op == Op::erase || op == Op::modify || op == Op::cancel || op == Op::remove ||
         op == Op::purge;
}

bool is_about_subscriptions(Op op) {
  return op == Op::subscribe || op == Op::unsubscribe || op == Op::ack;
}

Fault check_topic_op(const Request& request) {
  if (request.op == Op::list) return check_range("limit", request.limit, 1, kMaxPageItems);
  if (request.op != Op::erase) return std::nullopt;
  if (auto fault = require_name("topic", request.topic)) return fault;
  if (asks(request.options, &TopicOptions::literal_topic) ||
      request.topic.find_first_of("+#") == std::string::npos) {
    return std::nullopt;
  }
  return Error{Code::bad_request,
               "`erase` takes one topic, without + or #; `get` lists those that a pattern matches"};
}

}  // namespace

class ClientConnection::Answers final : public ReplySink {
 public:
  explicit Answers(ClientConnection& session) : session_{session} {}
  void answer(const Slice& writes, const Reply& first) override { session_.answer(writes, first); }

 private:
  ClientConnection& session_;
};

ClientConnection::ClientConnection(SessionContext& node, List& all, ClientSink& client, Login login,
                                   std::uint64_t number)
    : node_{node},
      all_{all},
      listed_{all.insert(all.end(), this)},
      client_{client},
      caller_{std::move(login.user), node.incarnation, login.lasting ? number : 0,
              std::move(login.claims)},
      allowance_{std::move(login.allowance)},
      answers_{std::make_shared<Answers>(*this)},
      recheck_timer_{node.loop, [this] { resume(); }} {
  if (allowance_) caller_.quota = allowance_->most(&Quota::connections);
  if (caller_.connection != 0 && !caller_.user.empty()) ++node_.counters.connections;
}

// Requests that were read are carried out although the client has gone, as far as they are writes.
ClientConnection::~ClientConnection() {
  flush();
  for (auto& held : held_) {
    while (!held.writes.empty()) dispatch(held.writes);
  }
  session_.reset();
  answers_.reset();
  all_.erase(listed_);
  if (caller_.connection != 0 && !caller_.user.empty()) --node_.counters.connections;
}

void ClientConnection::take(Request& request, Command* around) {
  if (is_message(request.op)) {
    write(write_of(request, node_.headers));
    return flush();
  }
  flush();
  ++node_.counters.requests;
  charge(1);
  const auto now = node_.loop.now();
  if (held_.empty() && !must_wait(request, now)) return dispatch(request, around);
  held_.push_back({std::move(request), now});
  set_paused(true);
}

[[gnu::flatten]] void ClientConnection::write(const Write& write) {
  ++node_.counters.requests;
  if (!is_write(write.op)) return exchange(write);
  auto body = body_of(write, node_.extras);
  ByteBuffer decoded;
  unescape_if_long(body, decoded, node_.config.limits);
  if (auto fault = check_write(write, body, node_.config.limits)) {
    return refuse(write, std::move(*fault));
  }
  if (write.ephemeral) return write_ephemeral(write, body);
  if (!gathering_ || awaited_ == write.id.empty() || !fits_envelope(write, *gathering_)) {
    flush();
    assert(node_.gathered.empty());
    auto envelope = publisher().envelope_for(write);
    if (!envelope) return refuse(write, envelope.error());
    gathering_ = std::move(*envelope);
    awaited_ = !write.id.empty();
  }
  node_.gathered.add(body);
  if (node_.gathered.full()) flush();
}

[[gnu::noinline]] void ClientConnection::flush() {
  if (requests_) requests_->flush();
  if (!gathering_) return;
  submit(Slice::of(node_.gathered.seal(node_.loop.now()), std::exchange(gathering_, nullptr)));
}

// A `request` or a `reply`.
[[gnu::noinline]] void ClientConnection::exchange(const Write& write) {
  if (gathering_) flush();
  if (!requests_) requests_ = std::make_unique<ClientRequests>(node_, client_, caller_);
  requests_->write(write);
  charge(1);
}

// It is a block of its own, since the node keeps it for as long as it is the session's value.
[[gnu::noinline]] void ClientConnection::write_ephemeral(const Write& write, const Body& body) {
  flush();
  if (caller_.connection == 0) {
    return refuse(write,
                  {Code::bad_request,
                   "an `ephemeral` value needs a lasting connection; use the WebSocket at /ws"});
  }
  auto envelope = publisher().envelope_for(write);
  if (!envelope) return refuse(write, envelope.error());
  if (auto fault = join_session()) return refuse(write, std::move(*fault));
  if (!presence_) presence_ = node_.presence->hold(caller_);
  auto one = Slice::of(BlockBuilder::of(body), std::move(*envelope));
  if (auto fault = presence_->own(one)) return refuse(write, std::move(*fault));
  submit(std::move(one));
}

void ClientConnection::submit(Slice writes) {
  charge(writes.count);
  if (auto fault = node_.local->check_room_to_wait(writes)) {
    return answer(writes, refusal(std::move(*fault)));
  }
  if (!held_.empty() || !release(writes)) held_.push_back({.writes = std::move(writes)});
  if (!held_.empty() || publisher_->backpressured()) set_paused(true);
}

[[gnu::noinline]] void ClientConnection::refuse(const Write& write, Error reason) {
  flush();
  charge(1);
  auto reply = refusal(std::move(reason));
  reply.id = write.id;
  answer(std::move(reply));
}

bool ClientConnection::must_wait(const Request& request, Instant arrived) const {
  const auto op = request.op;

  if (open_requests_ >= kMaxOpenRequests) return true;
  if (is_large_read(op) && open_reads_ >= kMaxOpenReads) return true;
  if ((is_large_read(op) || op == Op::pull || has_many_positions(request)) &&
      !asks(request.options, &TopicOptions::read_while_congested) && client_.congested()) {
    return true;
  }
  // The master would refuse it, and neither HTTP's nor xmlBlaster's clients try again.
  if (node_.local->awaits_loading(request)) return true;
  if (node_.loop.now() - arrived >= kOrderTimeout) return false;
  // A cache would answer without waiting for the erasure.
  if ((op == Op::get || op == Op::subscribe) && open_erasures_ > 0) return true;
  return earlier_writes(request) == Publisher::Progress::under_way;
}

Publisher::Progress ClientConnection::earlier_writes(const Request& request) const {
  const auto op = request.op;
  if (!publisher_) return Publisher::Progress::reached;
  if (op == Op::get || op == Op::subscribe) {
    return publisher_->progress(request.domain, Publisher::Stage::settled);
  }
  const auto domain = request.domain.value_or("");
  if (undoes_writes(op)) return publisher_->progress(domain, Publisher::Stage::settled);
  const bool looks = op == Op::pull || op == Op::stats || op == Op::peek || op == Op::list ||
                     op == Op::configure || op == Op::retry || op == Op::result;
  return looks ? publisher_->progress(domain, Publisher::Stage::sent)
               : Publisher::Progress::reached;
}

// Past its rate, a client is not read from. That loses nothing, and costs the node least.
void ClientConnection::charge(std::size_t requests) {
  if (!allowance_) return;
  allowance_->spend(requests, node_.loop.now());
  if (overdrawn()) set_paused(true);
}

// What it waits for has many causes, so it looks again, at growing intervals, rather than be told.
void ClientConnection::set_paused(bool paused) {
  if (paused && !recheck_timer_.armed()) {
    recheck_delay_ = std::clamp<Duration>(recheck_delay_ * 2, Duration{200}, Millis{20});
    recheck_timer_.after(recheck_delay_);
  }
  if (!paused) recheck_delay_ = {};
  if (std::exchange(paused_, paused) != paused) client_.pause(paused);
}

void ClientConnection::resume() {
  while (!held_.empty() && release(held_.front())) {
    held_.pop_front();
    recheck_delay_ = {};
  }
  set_paused(!held_.empty() || overdrawn() || (publisher_ && publisher_->backpressured()));
}

// Returns whether all of it has gone on.
bool ClientConnection::release(Held& held) {
  if (!held.writes.empty()) return release(held.writes);
  if (must_wait(held.request, held.arrived)) return false;
  dispatch(held.request, nullptr);
  return true;
}

bool ClientConnection::release(Slice& writes) {
  if (writes.envelope->op == Op::enqueue && work_ && work_->holding()) return false;
  if (node_.local->awaits_loading(writes)) return false;
  do {
    dispatch(writes);
  } while (!writes.empty() && !publisher_->backpressured());
  return writes.empty();
}

// Takes some of them off the front.
void ClientConnection::dispatch(Slice& writes) {
  if (!node_.draining) return publisher_->write(writes);
  answer(writes.take(writes.count), refusal(node_.stopping()));
}

// Held requests go first, or a busy subscription would keep the connection congested for ever.
void ClientConnection::drained() {
  if (!held_.empty()) resume();
  if (subscriptions_) subscriptions_->drained();
  if (work_) work_->drained();
}

void ClientConnection::renew(const Login& login) {
  flush();
  allowance_ = login.allowance;
  caller_.quota = allowance_ ? allowance_->most(&Quota::connections) : 0;
  const auto before = std::exchange(caller_.claims, login.claims);
  const auto& now = caller_.claims;
  if (before && now ? before->read == now->read && before->write == now->write : before == now) {
    return;
  }
  if (publisher_) publisher_->forget_routes();
  if (subscriptions_) subscriptions_->rights_changed();
  if (work_) work_->renew(now);
}

void ClientConnection::policy_changed() {
  if (work_) work_->policy_changed();
  if (caller_.user.empty() || node_.policy.knows(caller_)) return;
  client_.dismiss({Code::unauthenticated, "this login is no longer in the users' file"});
}

Publisher& ClientConnection::publisher() {
  if (!publisher_) publisher_ = std::make_unique<Publisher>(node_, caller_, answers_);
  return *publisher_;
}

void ClientConnection::dispatch(Request& request, Command* around) {
  const auto op = request.op;

  auto respond = responder(request);
  if (op == Op::remove && request.queue == kOutboxQueue) {
    return discard_outbox(node_, caller_, request, std::move(respond));
  }
  if (auto fault = admit(request)) return respond(refusal(std::move(*fault)));
  if (op == Op::hello) return respond(greet(request));
  if (op == Op::ping) return respond({});
  if (op == Op::status) return respond(status_reply(node_, caller_));
  if (is_about_clients(request)) return respond(administer_clients(node_, caller_, request));
  if (is_about_subscriptions(op)) {
    // A member on a half-open connection would swallow its share until it is taken over.
    if (auto fault = request.group.empty() ? Fault{} : join_session()) {
      return respond(refusal(std::move(*fault)));
    }
    if (!subscriptions_) {
      subscriptions_ = std::make_unique<ClientSubscriptions>(node_, client_, caller_, allowance_);
    }
    return subscriptions_->handle(request, std::move(respond));
  }
  if (op == Op::get || op == Op::erase ||
      (op == Op::list && (request.kind == "durables" || request.kind == "groups"))) {
    return call(std::move(request), std::move(respond));
  }
  around != nullptr ? hand_to_queues(std::move(*around), std::move(respond))
                    : hand_to_queues({std::move(request)}, std::move(respond));
}

void ClientConnection::hand_to_queues(Command&& command, Responder respond) {
  if (auto fault = join_session()) return respond(refusal(std::move(*fault)));
  if (!work_) work_ = node_.queue_proxy->open(client_, caller_);
  work_->handle(std::move(command), session_ ? session_->claimant() : work::Claimant{},
                std::move(respond));
}

Reply ClientConnection::greet(const Request& hello) {
  if (auto fault =
          NativeSession::greet(node_, {client_, caller_, work_, presence_}, hello, session_)) {
    return refusal(std::move(*fault));
  }
  auto reply = hello_reply(node_);
  reply.grace = node_.config.grace.count();
  if (const auto& claims = caller_.claims) {
    reply.user = caller_.user;
    reply.expires_in = claims->expires - node_.loop.wall_millis();
  }
  if (const auto most = allowance_ ? allowance_->most(&Quota::subscriptions) : 0; most != 0) {
    auto& limit = reply.limits->subscriptions;
    limit = std::min(limit, static_cast<std::int64_t>(most));
  }
  return reply;
}

Fault ClientConnection::admit(const Request& request) const {
  const auto op = request.op;
  // Work that was handed out can still be kept and reported.
  const bool reports = op == Op::done || op == Op::fail || op == Op::extend || op == Op::ack;
  if (node_.draining && !reports) return node_.stopping();
  if (is_internal(op)) return Error{Code::bad_request, "there is no such op"};
  if (caller_.connection == 0 &&
      (is_about_subscriptions(op) || op == Op::inbox || op == Op::worker)) {
    return Error{Code::bad_request, "`" + std::string{name_of(op)} +
                                        "` needs a lasting connection; use the WebSocket at /ws"};
  }
  if (const auto& domain = request.domain) {
    if (auto fault = check_domain(*domain)) return fault;
    if (is_private_domain(*domain) || op == Op::subscribe) {
      if (auto fault = node_.check(caller_, Right::read, *domain)) return fault;
    }
    if (allowance_ && op != Op::get) {
      auto fault = node_.local->check_room_for_reader(*domain);
      if (fault && !node_.may(caller_, Right::write, *domain)) return fault;
    }
  }
  if (auto fault = node_.check_names(caller_, request)) return fault;
  if (undoes_writes(op) && earlier_writes(request) != Publisher::Progress::reached) {
    return Error{Code::unavailable,
                 "this connection's earlier writes to the domain have not reached its master, and "
                 "this must not overtake them; try again later"};
  }
  return std::nullopt;
}

void ClientConnection::call(Request request, Responder respond) {
  if (request.op != Op::get && !request.domain) request.domain = "";
  auto fault = check_topic_op(request);
  if (request.op == Op::list && node_.policy.is_visitor(caller_)) {
    fault = Error{Code::forbidden, "this list names users, so it is not for visitors; log in"};
  }
  if (!fault && request.domain) {
    const auto right = request.op == Op::erase ? Right::write : Right::read;
    fault = node_.check(caller_, right, *request.domain);
  }
  if (fault) return respond(refusal(std::move(*fault)));
  if (presence_ && request.op == Op::erase) {
    presence_->forget(request.domain.value_or(""), request.topic);
  }
  node_.calls->call({std::move(request), caller_}, std::move(respond));
}

Responder ClientConnection::responder(const Request& request) {
  const auto op = request.op;
  const std::uint32_t counted = request.wait.value_or(0) > 0 ? 0 : 1;
  open_requests_ += counted;
  open_reads_ += is_large_read(op) ? 1 : 0;
  open_erasures_ += op == Op::erase ? 1 : 0;
  return {answers_, [this, op, counted, id = request.id, began = node_.loop.now()](Reply&& reply) {
            node_.measurements.requests.add(node_.loop.now() - began, counted);
            open_requests_ -= counted;
            open_reads_ -= is_large_read(op) ? 1 : 0;
            open_erasures_ -= op == Op::erase ? 1 : 0;
            reply.id = id;
            reply.body.reset();
            answer(std::move(reply));
          }};
}

void ClientConnection::answer(const Slice& writes, const Reply& first) {
  if (!held_.empty()) recheck_timer_.soon();
  if (first.error) {
    node_.count_refusals(first.error->code, writes.count);
    if (writes.envelope->ephemeral) {
      presence_->forget(writes.envelope->domain, writes.front().topic);
    }
  }
  if (const auto arrived = writes.block->arrived(); arrived != Instant{}) {
    node_.measurements.requests.add(node_.loop.now() - arrived, writes.count);
  }
  client_.reply_to_each(writes, first);
}

void ClientConnection::answer(Reply&& reply) {
  if (!held_.empty()) recheck_timer_.soon();
  if (reply.error) node_.count_refusals(reply.error->code);
  if (reply.error || !reply.id.empty()) client_.reply(reply);
}

}  // namespace blaster
