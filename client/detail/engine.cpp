#include "client/detail/engine.hpp"

#include "client/detail/ephemeral_ids.hpp"
#include "client/detail/ephemeral_values.hpp"
#include "client/detail/held_leases.hpp"
#include "client/wire/frames.hpp"

namespace blaster::client::detail {
namespace {

constexpr Millis kFirstBackoff{50};
constexpr Millis kLongestBackoff{2000};
constexpr Millis kPartingTime{1000};
constexpr const char* kHelloId = "0";

void answer_with(const Answered& answered, Error error) {
  auto reply = refusal(std::move(error));
  answered(reply);
}

Error too_many_calls() {
  return {Code::full,
          "too many calls are unanswered; wait for some to complete, or raise max_calls or "
          "max_call_bytes"};
}

// A reply that does not reach whoever asked is that one's failure, and must not end a server's
// loop.
Answered forgiving_loss(Answered answered) {
  return [answered = std::move(answered)](Reply& reply) {
    if (reply.error &&
        (reply.error->code == Code::not_found || reply.error->code == Code::timeout)) {
      reply.error.reset();
    }
    answered(reply);
  };
}

std::string_view listener_name(const EventView& event) {
  if (!event.sub.empty()) return event.sub;
  return event.kind == Event::Kind::ready ? Engine::kWorker : Engine::kInbox;
}

}  // namespace

Engine::Engine(Options options, std::unique_ptr<Reactor> reactor)
    : options_{std::move(options)},
      addresses_{addresses_of(options_)},
      reactor_{std::move(reactor)},
      queue_{options_,
             [this](SubmitQueue::Work work) {
               reactor_->post([alive = shared_from_this(), work = std::move(work)] { work(); });
             },
             [this](SubmitQueue::Batch& batch) { take(batch); }},
      calls_{*reactor_, queue_, options_.timeout,
             [this] { return socket_ ? socket_->bytes_received() : 0; }},
      unconfirmed_{calls_, queue_, [this](const std::string& text) { notice(text); }},
      ids_{std::make_shared<EphemeralIds>(*this)},
      values_{std::make_shared<EphemeralValues>(*this)},
      held_leases_{std::make_shared<HeldLeases>(*this)} {}

Engine::~Engine() = default;

std::shared_ptr<Engine> Engine::start(Options options, std::unique_ptr<Reactor> reactor) {
  auto engine = std::make_shared<Engine>(std::move(options), std::move(reactor));
  engine->post([&self = *engine] { self.dial(); });
  return engine;
}

void Engine::submit(Request&& request, WhenFull when_full, Answered answered) {
  request.id.clear();
  answered = held_leases_->watch(request, ids_->watch(request, std::move(answered)));
  answered = values_->watch(request, std::move(answered));
  if (request.op == Op::reply) answered = forgiving_loss(std::move(answered));
  auto submission = submission_of(request, std::move(answered));
  if (!queue_.add(submission, request, when_full))
    answer_with(submission.answered, too_many_calls());
}

Fault Engine::publish_unconfirmed(const UnconfirmedPublish& publish, WhenFull when_full) {
  if (has_ended_.load(std::memory_order_acquire)) return ended_;
  auto submission = submission_of(publish);
  if (!queue_.add(submission, publish, when_full)) return too_many_calls();
  values_->forget(publish);
  return {};
}

void Engine::flush(Unconfirmed::Flushed flushed) {
  post([this, flushed = std::move(flushed)] { unconfirmed_.flush(flushed); });
}

void Engine::take(SubmitQueue::Batch& batch) {
  std::string_view rest = batch.frames;
  for (auto& submission : batch.submissions) {
    auto frame = rest;
    frames::take(rest);
    frame.remove_suffix(rest.size());
    submission.unconfirmed ? unconfirmed_.add(submission, frame) : calls_.add(submission, frame);
  }
  unconfirmed_.ping_if_due();
  if (ended_) calls_.fail_all(*ended_);
}

void Engine::close() {
  post([this] {
    if (online_ && holds_anything()) end_session();
    shut_down({Code::unavailable, "the client is closed"});
    if (!parting_) return;
    timer_ = reactor_->after(kPartingTime, [this, alive = shared_from_this()] { end_parting(); });
  });
}

bool Engine::holds_anything() const {
  return std::ranges::any_of(resumables_, [](const auto& one) { return one->holds_anything(); });
}

// What a closed client holds is given back at once.
void Engine::end_session() {
  send_hello({.linger = 0});
  parting_ = std::move(socket_);
}

// The timer holds the engine, which may go with it.
void Engine::end_parting() {
  parting_.reset();
  reactor_->post([alive = shared_from_this()] { alive->timer_.reset(); });
}

void Engine::call_once(Request request, Answered answered) {
  if (ended_) return answer_with(answered, *ended_);
  request.id.clear();
  calls_.add_once(request, wait_of(request), std::move(answered));
}

void Engine::attach(const std::shared_ptr<Resumable>& resumable) {
  if (ended_) return resumable->abandoned(*ended_);
  resumables_.insert(resumable);
}

bool Engine::listen(const std::string& name, Listener listener) {
  return listeners_.emplace(name, std::move(listener)).second;
}

void Engine::dial() {
  if (ended_) return;
  tokens_.fetch([this](const Result<std::string>& token) {
    token ? log_in(*token) : on_closed(token.error().message);
  });
}

void Engine::log_in(const std::string& token) {
  socket_ = reactor_->dial(addresses_[address_],
                           {[this](std::string_view bytes) { on_frames(bytes); },
                            [this](const std::string& problem) { on_closed(problem); }});
  await_login();
  send_hello({.seq = ++dials_,
              .user = options_.user,
              .password = options_.password,
              .token = token,
              .batch = true,
              .session = session_,
              .linger = options_.linger.count()});
}

void Engine::await_login() {
  timer_ = reactor_->after(options_.connect_timeout, [this, before = socket_->bytes_received()] {
    if (socket_->bytes_received() != before) return await_login();
    on_closed("no answer in " + std::to_string(options_.connect_timeout.count()) + " ms");
  });
}

void Engine::send_hello(Request hello) {
  hello.op = Op::hello;
  hello.id = kHelloId;
  std::string frame;
  frames::append(frame, hello);
  socket_->send(frame);
}

void Engine::on_frames(std::string_view bytes) {
  try {
    read_frames(bytes);
    deliver_events();
  } catch (const binary::Malformed& problem) {
    events_.clear();
    on_closed(std::string{"what it sent cannot be read: "} + problem.what());
  }
}

void Engine::read_frames(std::string_view bytes) {
  while ((socket_ || parting_) && !bytes.empty()) {
    const auto frame = frames::take(bytes);
    if (!frame) throw binary::Malformed{"a frame is cut short"};
    if (frame->kind == frames::Kind::event) {
      on_event(frame->body);
    } else if (frame->kind == frames::Kind::reply) {
      deliver_events();
      Reply reply;
      binary::decode(binary::Input{frame->body}, reply);
      on_reply(reply);
    } else {
      throw binary::Malformed{"a frame is neither a reply nor an event"};
    }
  }
}

void Engine::on_reply(Reply& reply) {
  if (parting_) return reply.id == kHelloId ? end_parting() : void();
  if (!online_) return on_hello(reply);
  if (!reply.id.empty() || !reply.error) return calls_.answer(reply);
  if (!unconfirmed_.refused(*reply.error)) notice(reply.error->message);
}

void Engine::on_hello(const Reply& reply) {
  if (reply.error) {
    const auto code = reply.error->code;
    if (!is_transient(code) && code != Code::full) login_refusals_.push_back(*reply.error);
    return on_closed(reply.error->message);
  }
  if (ever_online_) notice("connected to " + addresses_[address_].url());
  online_ = ever_online_ = true;
  online_since_ = reactor_->now();
  // A master may have last heard of the node a fifth of its grace before the connection ended.
  sure_linger_ =
      std::min(options_.linger, reply.grace ? Millis{*reply.grace / 5 * 4} : Millis::max());
  timer_.reset();
  round_problems_.clear();
  login_refusals_.clear();
  if (reply.expires_in) tokens_.keep_fresh(Millis{*reply.expires_in});
  calls_.connect(*socket_);
  if (reply.limits) calls_.limit_payloads(reply.limits->message_bytes);
  // Subscriptions go first, so that they see the writes that were waiting.
  for (const auto& resumable : std::set{resumables_}) resumable->connected();
  calls_.send_waiting();
}

void Engine::on_event(std::string_view body) {
  EventView event;
  event.read(body);
  if (!events_.empty() && listener_name(events_.back()) != listener_name(event)) deliver_events();
  events_.push_back(event);
  if (event.kind == Event::Kind::error) deliver_events();
}

void Engine::deliver_events() {
  if (events_.empty()) return;
  const auto found = listeners_.find(std::string{listener_name(events_.front())});
  if (found != listeners_.end()) {
    const auto listener = found->second;  // It may stop listening.
    listener(events_);
  }
  events_.clear();
}

void Engine::on_closed(const std::string& problem) {
  if (ended_) return end_parting();
  const auto where = addresses_[address_].url() + " (" + problem + ")";
  socket_.reset();
  timer_.reset();
  tokens_.stop();
  address_ = (address_ + 1) % addresses_.size();
  if (std::exchange(online_, false)) {
    // A node that hangs up right after every login is not to be dialled at full speed.
    if (reactor_->now() - online_since_ > kLongestBackoff) backoff_ = {};
    notice("lost the connection to " + where + "; reconnecting");
    for (const auto& resumable : std::set{resumables_}) resumable->disconnected();
    calls_.disconnect("lost the connection to " + where);
    return redial_soon();
  }
  round_problems_.push_back(where);
  round_problems_.size() < addresses_.size() ? dial() : on_round_failed();
}

void Engine::on_round_failed() {
  // A node that has taken this login before may be about to come back.
  const auto refusals = std::exchange(login_refusals_, {});
  if (refusals.size() >= (ever_online_ ? addresses_.size() : 1)) return shut_down(refusals[0]);
  const auto error = no_node_answers(std::exchange(round_problems_, {}));
  calls_.disconnect(error.message);
  if (!ever_online_ && !options_.wait_for_node) fail_all(error);
  if (!ever_online_ && options_.wait_for_node && backoff_ == Millis{})
    notice(error.message + "; waiting");
  redial_soon();
}

// The delay is spread, so that a node's clients do not all come back in the same instant.
void Engine::redial_soon() {
  backoff_ =
      std::clamp(backoff_ * 2, kFirstBackoff, holds_anything() ? kClaimPause : kLongestBackoff);
  std::uniform_int_distribution<Millis::rep> spread{backoff_.count() / 2, backoff_.count()};
  timer_ = reactor_->after(Millis{spread(jitter_)}, [this] { dial(); });
}

void Engine::fail_all(const Error& error) {
  for (const auto& resumable : std::exchange(resumables_, {})) resumable->abandoned(error);
  calls_.fail_all(error);
}

void Engine::shut_down(const Error& error) {
  if (ended_) return;
  ended_ = error;
  has_ended_.store(true, std::memory_order_release);
  online_ = false;
  fail_all(error);
  calls_.disconnect(error.message);
  timer_.reset();
  tokens_.stop();
  socket_.reset();
}

void Engine::notice(const std::string& text) const {
  if (options_.on_notice) options_.on_notice(text);
}

}  // namespace blaster::client::detail
