#include "broker/gateway/xmlblaster/consumer.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr Millis kConsumerRetry{1'000};

void end_claim(SocketContext& context, const FoundValue& value, bool consumed) {
  const Position position{value.log, value.message.seq};
  if (consumed) return context.claims.consume(position);
  context.claims.give_back(position, [&context, topic = topic_of(value.message.front())] {
    Consumer::wake_all(context, topic);
  });
}

}  // namespace

Consumer::Consumer(SocketContext& context, Session& core, const SessionName& name,
                   const Query& query, Label label, TopicName topic)
    : context_{context},
      core_{core},
      session_name_{name.text()},
      query_{.text = topic.second,
             .domain = topic.first,
             .history = static_cast<std::int64_t>(kMaxPageItems),
             .newest_first = false,
             .oldest_that_fit = true,
             .filters = query.filters,
             .local = query.local},
      label_{std::move(label)},
      topic_{std::move(topic)} {
  auto& line = context_.consumers[topic_];
  turn_ = line.insert(line.end(), this);
}

Consumer::~Consumer() {
  const auto line = context_.consumers.find(topic_);
  line->second.erase(turn_);
  if (line->second.empty()) context_.consumers.erase(line);
}

void Consumer::wake_all(SocketContext& context, const TopicName& topic) {
  if (const auto* line = find_or_null(context.consumers, topic)) {
    for (auto* consumer : *line) consumer->wake();
  }
}

void Consumer::wake() {
  outdated_ = true;
  timer_.soon();
}

void Consumer::act() {
  if (busy_) return;
  if (!core_.connected()) return candidates_.clear();
  if (!candidates_.empty()) {
    claim(candidates_.front());
    return candidates_.pop_front();
  }
  if (std::exchange(outdated_, false)) return fetch();
  if (std::exchange(contested_, false)) retry_.after(kConsumerRetry);
}

void Consumer::fetch() {
  busy_ = true;
  const auto take = [this](std::vector<FoundValue> found) {
    for (auto& value : found) {
      const auto message = value.message.front();
      const bool own = context_.qos_encoder.extension(message).sender == session_name_;
      if (is_consumable(message) && (query_.local || !own)) candidates_.push_back(std::move(value));
    }
    busy_ = false;
    act();
  };
  const auto give_up = [this](const XmlBlasterError& /*refusal*/) {
    busy_ = false;
    retry_.after(kConsumerRetry);
  };
  fetch_history(context_, core_, query_, lifetime_.guard(take), lifetime_.guard(give_up));
}

void Consumer::claim(const FoundValue& value) {
  busy_ = true;
  const auto decided = [this, alive = lifetime_.watch(), &context = context_, value](bool won) {
    if (won && !alive.expired() && core_.connected()) return hand_over(value);
    if (won) end_claim(context, value, false);
    if (alive.expired()) return;
    contested_ = true;
    busy_ = false;
    act();
  };
  context_.claims.take(value.log, value.message.front(), decided);
}

// The message stays in the session's queue, and so claimed, even if its consumer goes.
void Consumer::hand_over(const FoundValue& value) {
  auto& line = context_.consumers.at(topic_);
  line.splice(line.end(), line, turn_);
  const auto released = [this, alive = lifetime_.watch(), &context = context_,
                         value](bool handled) {
    end_claim(context, value, handled);
    if (alive.expired()) return;
    busy_ = false;
    // A read that was cut short has left the rest behind.
    outdated_ = true;
    timer_.after(Millis{0});
  };
  core_.push({.message = value.message,
              .label = label_,
              .borrowed = true,
              .lease = std::make_shared<PendingLease>(context_.own.guard(released))});
}

}  // namespace blaster::xmlblaster
