#include "client/detail/stream.hpp"

#include "client/calls.hpp"
#include "client/wire/frames.hpp"

namespace blaster::client::detail {
namespace {

constexpr Millis kRetryPause{250};

Request about_sub(Op op, const std::string& sub) {
  Request request;
  request.op = op;
  request.sub = sub;
  return request;
}

}  // namespace

Stream::Stream(Engine& engine, Request request, std::function<void(Opened)> opened)
    : engine_{engine},
      weak_engine_{engine.weak_from_this()},
      request_{std::move(request)},
      mailbox_{engine.options().subscription_bytes, in_durable_group()},
      resume_state_{request_.after},
      opened_{std::move(opened)} {}

void Stream::open(const std::shared_ptr<Engine>& engine, Request request,
                  std::function<void(Opened)> opened) {
  const auto stream = std::make_shared<Stream>(*engine, std::move(request), std::move(opened));
  stream->post([&self = *stream] { self.begin(); });
}

void Stream::ack(const Event& event) {
  if (request_.durable.empty() || !marks_position(event)) return;
  post([this, sub = event.sub, log = event.log, seq = event.seq] {
    if (in_group()) return ack_in_group(sub, {log, seq});
    acks_[log] = std::max(acks_[log], seq);
    advance();
  });
}

void Stream::close(bool drop, const Closed& closed) {
  const bool posted = post([this, drop, closed] {
    if (ended_) return closed({});
    closers_.push_back(closed);
    drop_ |= drop;
    give_up_after(engine_.options().timeout, "the subscription's last acks were not confirmed");
    advance();
  });
  if (!posted) closed({});
}

bool Stream::post(std::function<void()> work) {
  const auto engine = weak_engine_.lock();
  if (engine) engine->post([alive = shared_from_this(), work = std::move(work)] { work(); });
  return engine != nullptr;
}

void Stream::begin() {
  mailbox_.on_room([this] { post([this] { advance(); }); });
  give_up_after(engine_.options().timeout, "no node took the " + std::string{name_of(request_.op)});
  engine_.attach(shared_from_this());
  advance();
}

void Stream::disconnected() {
  forget_name();
  pause_.reset();
}

// Takes whatever step is due. Every change of state ends here.
void Stream::advance() {
  if (ended_) return;
  const bool closing = !closers_.empty();
  if (closing && acks_.empty() && group_acks_ == 0 && !drop_) return end({});
  if (asking_ || pause_ || !engine_.online()) return;
  if (overflowed_ && !closing) unsubscribe();
  if (name_.empty()) {
    if (closing || !mailbox_.full()) subscribe();
  } else if (drop_) {
    send_drop();
  } else if (!acks_.empty()) {
    send_ack();
  }
}

void Stream::subscribe() {
  auto request = request_;
  const auto* fixed_name = request.op == Op::worker ? Engine::kWorker : Engine::kInbox;
  const auto name = is_subscription() ? engine_.new_name() : fixed_name;
  if (!engine_.listen(name, [this](std::span<EventView> events) { receive(events); })) {
    return end(
        Error{Code::conflict, "this client's " + name + " is open already; use another client"});
  }
  name_ = name;
  overflowed_ = false;
  if (is_subscription()) {
    request.sub = name_;
    say_where(request);
  }
  if (in_plain_group() && !opened_) note_gap();
  ask(std::move(request), [this](const Fault& fault) { on_subscribed(fault); });
}

// A group's member keeps no position: the master does.
void Stream::say_where(Request& request) {
  if (in_group()) {
    if (opened_) return;
    request.after.clear();
    return request.since.reset();
  }
  const auto now = engine_.reactor().now();
  request.progress = true;
  request.after = resume_state_.positions();
  if (first_subscribed_) {
    const auto age = std::chrono::ceil<Millis>(now - *first_subscribed_);
    request.since = request.since.value_or(0) + age.count();
  }
  first_subscribed_ = first_subscribed_.value_or(now);
}

// Nothing has kept a plain group's place.
void Stream::note_gap() {
  std::string body;
  binary::encode(body, Event{.kind = Event::Kind::gap, .domain = request_.domain.value_or("")});
  std::string chunk;
  Mailbox::pack(chunk, {.body = body, .kind = Event::Kind::gap});
  mailbox_.put(std::move(chunk));
}

void Stream::on_subscribed(const Fault& fault) {
  if (fault) return is_transient(fault->code) ? unsubscribe() : end(fault);
  if (!opened_) return;
  deadline_.reset();
  std::exchange(opened_, {})(shared_from_this());
}

// The logs take turns, so that a master that is out of reach does not keep back the others' acks.
void Stream::send_ack() {
  auto request = about_sub(Op::ack, name_);
  const auto next = acks_.upper_bound(last_ack_log_);
  std::tie(request.log, request.seq) = next != acks_.end() ? *next : *acks_.begin();
  last_ack_log_ = request.log;
  ask(request, [this, log = request.log, seq = request.seq](const Fault& fault) {
    if (fault && (is_transient(fault->code) || name_.empty())) return;
    if (acks_[log] == seq) acks_.erase(log);
    // A position that the master does not know is from a history that it has lost, as a gap says.
    if (fault && fault->code != Code::bad_request && !closers_.empty()) end(fault);
  });
}

// What came under an earlier name is given out again, and so is an event whose ack is lost.
void Stream::ack_in_group(const std::string& sub, const Position& position) {
  if (name_.empty() || (!sub.empty() && sub != name_)) return;
  auto request = about_sub(Op::ack, name_);
  request.log = position.log;
  request.seq = position.seq;
  ++group_acks_;
  engine_.call_once(std::move(request), [this, alive = shared_from_this()](const Reply& reply) {
    --group_acks_;
    reply.error && !closers_.empty() ? end(reply.error) : advance();
  });
}

void Stream::send_drop() {
  auto request = about_sub(Op::unsubscribe, name_);
  request.drop = true;
  ask(std::move(request), [this](const Fault& fault) {
    forget_name();
    if (!fault || !is_transient(fault->code)) end(fault);
  });
}

void Stream::unsubscribe() {
  if (name_.empty()) return;
  const auto name = forget_name();
  auto request = is_subscription() ? about_sub(Op::unsubscribe, name) : request_;
  request.stop = !is_subscription();
  if (ended_ || !in_plain_group())
    return engine_.call_once(std::move(request), [](const Reply&) {});
  // What the group has sent to this member goes to no other, so that is still taken.
  engine_.listen(name, [self = shared_from_this()](std::span<EventView> events) {
    if (events.back().kind == Event::Kind::error) events = events.first(events.size() - 1);
    self->deliver(events);
  });
  engine_.call_once(std::move(request),
                    [&engine = engine_, name](const Reply&) { engine.stop_listening(name); });
}

std::string Stream::forget_name() {
  engine_.stop_listening(name_);
  if (in_durable_group()) mailbox_.discard_all_but_gaps();  // The rest goes to other members.
  return std::exchange(name_, {});
}

void Stream::ask(Request request, std::function<void(const Fault&)> then) {
  asking_ = true;
  engine_.call_once(std::move(request),
                    [this, alive = shared_from_this(), then = std::move(then)](const Reply& reply) {
                      asking_ = false;
                      if (ended_) return;
                      then(reply.error);
                      if (ended_ || !reply.error || !engine_.online()) return advance();
                      pause_ = engine_.reactor().after(kRetryPause, [this] {
                        pause_.reset();
                        advance();
                      });
                    });
}

void Stream::receive(std::span<EventView> events) {
  const auto alive = shared_from_this();
  const auto& last = events.back();
  if (last.kind != Event::Kind::error) return deliver(events);
  const auto error = binary::decode<Event>(last.body).error.value_or(Error{});
  deliver(events.first(events.size() - 1));
  forget_name();
  is_transient(error.code) ? advance() : end(error);
}

void Stream::deliver(std::span<EventView> events) {
  // An inbox's message comes again until it is done, and one `ready` is as good as many.
  const bool drops = (overflowed_ && !in_plain_group()) || !closers_.empty();
  if (is_subscription() ? drops : mailbox_.full()) return;
  std::size_t bytes = 0;
  for (const auto& event : events)
    bytes += frames::head_bytes(event.body.size()) + event.body.size();
  std::string chunk;
  chunk.reserve(bytes);
  for (auto& event : events) {
    if (!is_subscription() || in_group() || resume_state_.admit(event)) Mailbox::pack(chunk, event);
  }
  if (chunk.empty() || !mailbox_.put(std::move(chunk)) || !is_subscription()) return;
  // The master bounds what a durable group's member holds, but for requests.
  if (in_durable_group() && !events.back().log.empty()) return;
  overflowed_ = true;
  advance();
}

// A request that is under way has its own deadline, which allows for a slow line.
void Stream::give_up_after(Millis delay, const std::string& what) {
  deadline_ = engine_.reactor().after(delay, [this, what] {
    if (asking_ || group_acks_ > 0) return give_up_after(kRetryPause / 2, what);
    const auto timeout = engine_.options().timeout;
    end(Error{Code::unavailable, what + " within " + std::to_string(timeout.count()) +
                                     " ms; check that the node and the domain's master are up"});
  });
}

void Stream::end(const Fault& fault) {
  if (std::exchange(ended_, true)) return;
  const auto alive = shared_from_this();
  unsubscribe();
  pause_.reset();
  deadline_.reset();
  engine_.detach(alive);
  const auto reason = fault.value_or(Error{Code::unavailable, "the subscription is closed"});
  mailbox_.end(reason);
  if (opened_) std::exchange(opened_, {})(reason);
  for (const auto& closed : std::exchange(closers_, {})) closed(fault);
}

}  // namespace blaster::client::detail
