#include "client/detail/engine.hpp"

#include "client/detail/ephemerals.hpp"
#include "client/wire/frames.hpp"

namespace blaster::client::detail {
namespace {

constexpr Millis kFirstBackoff{50};
constexpr Millis kLongestBackoff{2000};

void answer_with(const Answered& answered, Error error) {
  auto reply = refusal(std::move(error));
  answered(reply);
}

}  // namespace

Engine::Engine(Options options, std::unique_ptr<Reactor> reactor)
    : options_{std::move(options)},
      addresses_{addresses_of(options_)},
      reactor_{std::move(reactor)},
      budget_{options_.max_calls, options_.max_call_bytes},
      calls_{*reactor_, options_.timeout},
      ephemerals_{std::make_shared<Ephemerals>(*this)} {}

Engine::~Engine() = default;

std::shared_ptr<Engine> Engine::start(Options options, std::unique_ptr<Reactor> reactor) {
  auto engine = std::make_shared<Engine>(std::move(options), std::move(reactor));
  engine->post([&self = *engine] { self.dial(); });
  return engine;
}

void Engine::post(std::function<void()> work) {
  reactor_->post([alive = shared_from_this(), work = std::move(work)] { work(); });
}

void Engine::submit(Request request, WhenFull when_full, Answered answered) {
  const auto bytes = request.data ? request.data->size() : 0;
  if (!budget_.take(bytes, when_full)) {
    return answer_with(answered, {Code::full,
                                  "too many calls are unanswered; wait for some to "
                                  "complete, or raise max_calls or max_call_bytes"});
  }
  Answered settle = [this, bytes, answered = std::move(answered)](Reply& reply) {
    budget_.give_back(bytes);
    answered(reply);
  };
  post([this, request = std::move(request), settle = std::move(settle)]() mutable {
    if (ended_) return answer_with(settle, *ended_);
    settle = ephemerals_->watch(request, std::move(settle));
    calls_.add(std::move(request), CallTable::Tries::until_deadline, std::move(settle));
  });
}

void Engine::close() {
  post([this] { shut_down({Code::unavailable, "the client is closed"}); });
}

void Engine::call_once(Request request, Answered answered) {
  if (ended_) return answer_with(answered, *ended_);
  calls_.add(std::move(request), CallTable::Tries::once, std::move(answered));
}

void Engine::admit(const std::shared_ptr<Resumable>& resumable) {
  if (ended_) return resumable->evicted(*ended_);
  resumables_.insert(resumable);
}

bool Engine::listen(const std::string& name, Listener listener) {
  return listeners_.emplace(name, std::move(listener)).second;
}

void Engine::dial() {
  if (ended_) return;
  socket_ = reactor_->dial(addresses_[address_],
                           {[this](std::string_view bytes) { on_frames(bytes); },
                            [this](const std::string& problem) { on_closed(problem); }});
  timer_ = reactor_->after(options_.connect_timeout, [this] {
    on_closed("no answer in " + std::to_string(options_.connect_timeout.count()) + " ms");
  });
  Request hello;
  hello.op = Op::hello;
  hello.id = "0";
  hello.user = options_.user;
  hello.password = options_.password;
  hello.batch = true;
  std::string frame;
  frames::append(frame, hello);
  socket_->send(frame);
}

void Engine::on_frames(std::string_view bytes) {
  while (socket_ && !bytes.empty()) {
    auto incoming = frames::read_incoming(bytes);
    if (!incoming) return on_closed("what it sent cannot be read: " + incoming.error().message);
    auto* reply = std::get_if<Reply>(&*incoming);
    if (reply == nullptr) {
      on_event(std::get<Event>(*incoming));
    } else if (!online_) {
      on_hello(*reply);
    } else if (reply->id.empty() && reply->error) {
      notice(reply->error->message);
    } else {
      calls_.answer(*reply);
    }
  }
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
  timer_.reset();
  round_problems_.clear();
  login_refusals_.clear();
  calls_.connect(*socket_);
  if (reply.limits) calls_.limit_payloads(reply.limits->message_bytes);
  // Subscriptions go first, so that they see the writes that were waiting.
  for (const auto& resumable : std::set{resumables_}) resumable->connected();
  calls_.send_waiting();
}

void Engine::on_event(Event& event) {
  const auto* unnamed = event.kind == Event::Kind::ready ? kWorker : kInbox;
  const auto found = event.sub.empty() ? listeners_.find(unnamed) : listeners_.find(event.sub);
  if (found == listeners_.end()) return;
  const auto listener = found->second;  // It may stop listening.
  listener(event);
}

void Engine::on_closed(const std::string& problem) {
  const auto where = addresses_[address_].url() + " (" + problem + ")";
  socket_.reset();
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
  backoff_ = std::clamp(backoff_ * 2, kFirstBackoff, kLongestBackoff);
  std::uniform_int_distribution<Millis::rep> spread{backoff_.count() / 2, backoff_.count()};
  timer_ = reactor_->after(Millis{spread(jitter_)}, [this] { dial(); });
}

void Engine::fail_all(const Error& error) {
  for (const auto& resumable : std::exchange(resumables_, {})) resumable->evicted(error);
  calls_.fail_all(error);
}

void Engine::shut_down(const Error& error) {
  if (ended_) return;
  ended_ = error;
  online_ = false;
  fail_all(error);
  calls_.disconnect(error.message);
  timer_.reset();
  socket_.reset();
}

void Engine::notice(const std::string& text) const {
  if (options_.on_notice) options_.on_notice(text);
}

}  // namespace blaster::client::detail
