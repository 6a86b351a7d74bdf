#include "broker/gateway/xmlblaster/user_session.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kMaxQueueEntries = 50'000;
constexpr std::size_t kMaxQueueBytes = 16 * kMiB;
constexpr std::size_t kMaxWaitingCalls = 100;

// As in xmlBlaster, a queue is full only once it has passed its `maxEntries`.
PendingQueue::Shape shape_for(const SessionOptions& options, const Config& config) {
  return {
      .by_priority = true,
      .max_entries = within(options.queue_entries, config.callback_entries, kMaxQueueEntries) + 1,
      .max_bytes = within(options.queue_bytes, kMaxQueueBytes, kMaxQueueBytes)};
}

Millis linger_for(const CallbackOptions& callback) {
  constexpr std::int64_t kBound = 2'000'000;  // So that the product cannot overflow.
  if (callback.retries < 0) return Session::kForever;
  return Millis{std::min(callback.retries, kBound) *
                std::clamp<std::int64_t>(callback.delay, 0, kBound * 100)};
}

}  // namespace

UserSession::UserSession(SocketContext& context, Session& core, SessionRecord record,
                         std::function<void(UserSession&)> ended)
    : context_{context},
      core_{core},
      record_{std::move(record)},
      on_ended_{std::move(ended)},
      last_active_{context.loop.now()},
      callback_{context, core, record_.name, record_.options},
      subscriptions_{context, core, record_.name, record_.options, [this] { make_persistent(); }} {
  // With no retries it is over when its socket ends, but not when the node does.
  if (core_.linger() == Millis{0}) core_.set_linger(Session::kForever);
  core_.set_shape(shape_for(record_.options, context.broker.config()));
  core_.attach(*this, false);
  persistent_ = claimed();
  save_record();
  idle_.soon();
}

UserSession::~UserSession() {
  if (ended_) return;
  let_go();
  core_.detach();
}

void UserSession::revive() { subscriptions_.revive(persistent_); }

// A session that is not persistent is stored only for the sake of the messages that wait in it.
void UserSession::save_record() {
  core_.set_data(binary::encode(persistent_ ? record_ : SessionRecord{name()}));
}

void UserSession::make_persistent() {
  persistent_ = true;
  save_record();
  core_.store();
}

void UserSession::renew(const std::string& secret, const SessionOptions& options) {
  core_.set_linger(Session::kForever);
  hang_up();
  record_.secret = secret;
  record_.options = options;
  save_record();
  core_.set_shape(shape_for(options, context_.broker.config()));
  if (options.refuses_ptp) drop_ptp_messages();
  touch();
  idle_.soon();
}

// Those from the login's inbox return there.
void UserSession::drop_ptp_messages() {
  for (std::uint64_t after = 0; const auto* update = core_.queue().first_after(after);) {
    after = update->number;
    if (update->label) continue;
    const bool for_login = context_.qos_encoder.extension(update->message.front()).to_session == 0;
    for_login ? core_.give_back(after) : core_.acknowledge(after);
  }
}

void UserSession::set_peer(CallbackChannel& peer) {
  peer_ = &peer;
  core_.set_connected(true);
  subscriptions_.client_connected();
}

void UserSession::forget_peer() {
  peer_ = nullptr;
  core_.set_connected(false);
  if (!ended_) callback_.attach(nullptr);
}

void UserSession::hang_up() {
  if (peer_ != nullptr) peer_->hang_up();
  forget_peer();
}

void UserSession::lose_peer() {
  peer_ = nullptr;
  drop_finished_calls();
  core_.set_linger(linger_for(options().callback.value_or(CallbackOptions{})));
  forget_peer();
}

void UserSession::report_refused_oneway(const std::string& reason) {
  context_.dead_letters.warn(
      fmt::format("a publishOneway by {} was refused: {}", cite(name().text()), reason));
}

void UserSession::reply(const Reply& reply) {
  if (reply.error) report_refused_oneway(reply.error->message);
}

void UserSession::pause(bool paused) {
  if (!paused) core_.later([&context = context_] { context.unblock(); });
}

void UserSession::queued() {
  callback_.queued();
  wake_watchers();
}

void UserSession::hold(std::shared_ptr<WaitingCall> call) {
  drop_finished_calls();
  if (calls_.size() >= kMaxWaitingCalls) {
    throw XmlBlasterError{codes::kExhausted,
                          "{} reads of this session are waiting; let some of them finish",
                          kMaxWaitingCalls};
  }
  calls_.push_back(std::move(call));
}

void UserSession::drop_finished_calls() {
  std::erase_if(calls_, [](const auto& call) { return call->over(); });
}

void UserSession::wake_on_update(std::weak_ptr<WaitingCall> call) {
  std::erase_if(watchers_, [](const auto& watcher) { return watcher.expired(); });
  watchers_.push_back(std::move(call));
}

void UserSession::wake_watchers() {
  for (const auto& watcher : watchers_) {
    if (const auto call = watcher.lock()) call->wake();
  }
}

void UserSession::end(bool chosen, const std::string& reason) {
  if (ended_) return;
  chose_to_end_ = chosen;
  core_.end({Code::unavailable, reason});
}

void UserSession::dismiss(const Error& reason) {
  ended_ = true;
  if (peer_ != nullptr) std::exchange(peer_, nullptr)->hang_up();
  callback_.abandon(chose_to_end_, "its session is over: " + reason.message);
  wake_watchers();
  let_go();
  on_ended_(*this);
  core_.end(reason);
}

// What is left afterwards can be destroyed after the context.
void UserSession::let_go() {
  idle_.cancel();
  calls_.clear();
  callback_.stop();
  subscriptions_.clear();
}

void UserSession::check_idle() {
  if (!claimed() && core_.queue().empty()) return end(true, "nothing waits in it");
  if (options().timeout <= 0) return;
  const auto deadline = last_active_ + Millis{options().timeout};
  if (context_.loop.now() < deadline) return idle_.at(deadline);
  end(false, "it was idle for longer than its timeout");
}

}  // namespace blaster::xmlblaster
