#include "client/detail/ephemeral_values.hpp"

namespace blaster::client::detail {

Answered EphemeralValues::watch(const Request& request, Answered answered) {
  if (request.op != Op::publish && request.op != Op::erase) return answered;
  if (!request.ephemeral && !used_) return answered;
  Key key{request.domain.value_or(""), request.topic};
  {
    const std::lock_guard lock{mutex_};
    if (!request.ephemeral && !topics_.contains(key)) return answered;
    used_ = true;
    if (topics_.size() >= sweep_at_) forget_expired();
    ++topics_[key].unanswered;
  }
  engine_.post([this] { engine_.attach(shared_from_this()); });
  return [this, key = std::move(key), published = engine_.reactor().now(),
          value = request.ephemeral ? std::make_shared<const Request>(request) : nullptr,
          answered = std::move(answered)](Reply& reply) {
    on_answer(key, value, published, !reply.error);
    answered(reply);
  };
}

void EphemeralValues::forget_expired() {
  constexpr std::size_t kLeastSwept = 1024;
  std::erase_if(topics_, [now = engine_.reactor().now()](const auto& entry) {
    const auto& topic = entry.second;
    const auto ttl = topic.unanswered > 0 ? 0 : topic.value->ttl.value_or(0);
    return ttl > 0 && std::chrono::floor<Millis>(now - topic.published).count() >= ttl;
  });
  sweep_at_ = 2 * topics_.size() + kLeastSwept;
}

void EphemeralValues::on_answer(const Key& key, const Value& value, Instant published,
                                bool took_effect) {
  const std::lock_guard lock{mutex_};
  const auto found = topics_.find(key);
  if (found == topics_.end()) return;
  auto& topic = found->second;
  if (took_effect) std::tie(topic.value, topic.published) = std::tie(value, published);
  if (topic.unanswered > 0 && --topic.unanswered > 0) return;
  if (!topic.value) {
    topics_.erase(found);
  } else if (topic.unclaimed) {
    engine_.post([this] { connected(); });
  }
}

void EphemeralValues::forget(const UnconfirmedPublish& publish) {
  if (!used_) return;
  const std::lock_guard lock{mutex_};
  topics_.erase({publish.domain.value_or(""), publish.topic});
}

bool EphemeralValues::holds_anything() const {
  const std::lock_guard lock{mutex_};
  return !topics_.empty();
}

void EphemeralValues::disconnected() {
  retry_.reset();
  const std::lock_guard lock{mutex_};
  for (auto& [key, topic] : topics_) topic.unclaimed = true;
}

void EphemeralValues::connected() {
  if (!engine_.online()) return;
  retry_.reset();
  for (const auto& [value, published] : take_unclaimed()) put_back(value, published);
}

std::vector<std::pair<EphemeralValues::Value, Instant>> EphemeralValues::take_unclaimed() {
  const std::lock_guard lock{mutex_};
  std::vector<std::pair<Value, Instant>> due;
  for (auto& [key, topic] : topics_) {
    if (topic.unanswered > 0 || !std::exchange(topic.unclaimed, false)) continue;
    due.emplace_back(topic.value, topic.published);
  }
  return due;
}

void EphemeralValues::put_back(const Value& value, Instant published) {
  auto request = *value;
  request.dedupe.clear();
  if (request.ttl.value_or(0) > 0) {
    *request.ttl -= std::chrono::floor<Millis>(engine_.reactor().now() - published).count();
    if (*request.ttl <= 0) return;
  }
  engine_.call_once(std::move(request), [this, value](const Reply& reply) {
    if (reply.error && engine_.online()) on_refusal(value, *reply.error);
  });
}

void EphemeralValues::on_refusal(const Value& value, const Error& error) {
  if (!is_transient(error.code) && error.code != Code::full) {
    return engine_.notice("the ephemeral value of " + value->topic + " is gone: " + error.message);
  }
  if (!retry_) retry_ = engine_.reactor().after(kClaimPause, [this] { connected(); });
  const std::lock_guard lock{mutex_};
  const auto found = topics_.find({value->domain.value_or(""), value->topic});
  if (found != topics_.end()) found->second.unclaimed = true;
}

}  // namespace blaster::client::detail
