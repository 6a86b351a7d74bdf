#include "broker/gateway/xmlblaster/consumer.hpp"

namespace blaster::xmlblaster {
namespace {

// Only a node that has died lets a claim run out.
constexpr Millis kClaimLease{15'000};
constexpr Millis kClaimRenewal{4'000};
constexpr Millis kConsumerRetry{1'000};

}  // namespace

// The node makes it in its own name, since a consumer needs only the right to read. It may outlive
// its consumer, as the message stays in the session's queue.
class Consumer::ValueClaim {
 public:
  ValueClaim(SocketContext& context, const FoundValue& value)
      : context_{context}, request_{consume_request(value)} {
    request_.name = short_name(context.loop.random());
  }

  void take(std::function<void(bool won)> done) {
    auto request = request_;
    request.lease = kClaimLease.count();
    context_.own.ask(request, [done = std::move(done)](Reply& reply) { done(reply.erased > 0); });
    renewal_.after(kClaimRenewal);
  }

  void end(bool consumed) {
    renewal_.cancel();
    if (!consumed) request_.lease = 0;
    context_.own.later([&context = context_, request = request_]() mutable {
      const bool given_back = request.lease.has_value();
      TopicName topic{request.domain.value_or(""), request.topic};
      context.own.ask(request, [&context, given_back, topic](Reply& /*reply*/) {
        if (given_back) wake_all(context, topic);
      });
    });
  }

 private:
  SocketContext& context_;
  Request request_;
  Timer renewal_{context_.loop, [this] { take([](bool /*won*/) {}); }};
};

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
    auto oldest = std::move(candidates_.front());
    candidates_.pop_front();
    return claim(std::move(oldest));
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

void Consumer::claim(FoundValue value) {
  busy_ = true;
  const auto claim = std::make_shared<ValueClaim>(context_, value);
  claim->take([this, alive = lifetime_.watch(), claim, value = std::move(value)](bool won) {
    if (won && !alive.expired() && core_.connected()) return hand_over(value, claim);
    if (won) claim->end(false);
    if (alive.expired()) return;
    contested_ = true;
    busy_ = false;
    act();
  });
}

void Consumer::hand_over(const FoundValue& value, const std::shared_ptr<ValueClaim>& claim) {
  auto& line = context_.consumers.at(topic_);
  line.splice(line.end(), line, turn_);
  const auto released = [this, alive = lifetime_.watch(), claim](bool handled) {
    claim->end(handled);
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
