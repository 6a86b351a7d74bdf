#include "broker/gateway/xmlblaster/user_session.hpp"

namespace blaster::xmlblaster {

UserSession::UserSession(SocketContext& context, std::uint64_t key, SessionRecord record,
                         std::function<void(UserSession&)> ended)
    : context_{context},
      record_{std::move(record)},
      on_ended_{std::move(ended)},
      last_active_{context.loop.now()},
      checkpointer_{context.loop, context.store, key, [this] { checkpoint(); }},
      deliveries_{context, checkpointer_, record_.name, record_.options,
                  [this] { core_.resume(); }},
      subscriptions_{context, core_, checkpointer_, deliveries_, record_.name, record_.options},
      core_{context.loop, context.broker, record_.name.login, hooks()} {
  idle_.soon();
}

CoreClient::Hooks UserSession::hooks() {
  return {.deliver = [this](const Delivery& delivery) { subscriptions_.deliver(delivery); },
          .notify = [this](const Event& event) { subscriptions_.notify(event); },
          .congested = [this] { return ended_ || deliveries_.full() || subscriptions_.busy(); },
          .refused = [this](const Error& error) { report_refused_oneway(error.message); },
          .unpaused = [this] { context_.unblock(); },
          .dismissed = [this](const Error& error) { end(false, error.message); }};
}

void UserSession::renew(const std::string& secret, const SessionOptions& options) {
  hang_up();
  record_.secret = secret;
  record_.options = options;
  absent_.cancel();
  touch();
  idle_.soon();
}

void UserSession::report_refused_oneway(const std::string& reason) {
  context_.dead_letters.warn(
      fmt::format("a publishOneway by {} was refused: {}", cite(name().text()), reason));
}

void UserSession::lose_peer() {
  forget_peer();
  const auto callback = options().callback.value_or(CallbackOptions{});
  if (callback.retries < 0) return;
  if (callback.retries == 0) return end(false, "its connection ended");
  constexpr std::int64_t kBound = 2'000'000;  // So that the product cannot overflow.
  absent_.after(
      Millis{std::min(callback.retries, kBound) * std::min(callback.delay, kBound * 100)});
}

void UserSession::revive(const StoredRecord& record) {
  claimed() ? checkpointer_.open() : checkpointer_.open_for_updates();
  checkpointer_.adopt(record.name);
  switch (record.name.kind) {
    case RecordName::Kind::session:
      saved_ = record.head;
      return;
    case RecordName::Kind::subscription:
      return subscriptions_.revive(record);
    case RecordName::Kind::update:
      return deliveries_.revive(record);
  }
}

void UserSession::end(bool chosen, const std::string& reason) {
  if (std::exchange(ended_, true)) return;
  idle_.cancel();
  absent_.cancel();
  checkpointer_.discard();
  subscriptions_.clear();
  hang_up();
  deliveries_.abandon(chosen, "its session is over: " + reason);
  on_ended_(*this);
}

void UserSession::checkpoint() {
  const auto head = binary::encode(checkpointer_.persistent() ? record_ : SessionRecord{name()});
  if (head != std::exchange(saved_, head)) checkpointer_.put(RecordName::Kind::session, 0, head);
  deliveries_.checkpoint();
  subscriptions_.checkpoint();
}

void UserSession::check_idle() {
  if (!claimed() && deliveries_.empty()) return end(true, "nothing waits in it");
  if (options().timeout <= 0) return;
  const auto deadline = last_active_ + Millis{options().timeout};
  if (context_.loop.now() < deadline) return idle_.at(deadline);
  end(false, "it was idle for longer than its timeout");
}

}  // namespace blaster::xmlblaster
