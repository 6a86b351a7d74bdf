// How a MasterLog's values are claimed and consumed, and how older ones then count again.

#include <fmt/core.h>

#include "broker/domain/topics/master_log.hpp"
#include "broker/log/retraction.hpp"

namespace blaster {
namespace {

bool holds_value(const Topic& topic, Seq seq) {
  const auto* value = topic.size() == 0 || topic.erased() ? nullptr : topic.as_of(seq);
  return value != nullptr && value->seq() == seq;
}

bool has_expired(const Message& value, std::int64_t wall_millis) {
  const auto ttl = value.fields().ttl;
  return ttl && value.taken() + *ttl <= wall_millis;
}

// Readers see its newest entry.
bool is_shown(const Topic& topic) {
  return topic.size() > 0 && topic.upcoming().seq() == topic.last().seq();
}

std::size_t values_after(const Topic& topic, Seq seq) {
  std::size_t newer = 0;
  for (auto older = topic.erased() ? 0 : topic.size(); newer < older;) {
    const auto middle = (newer + older) / 2;
    topic.at(middle).seq() > seq ? newer = middle + 1 : older = middle;
  }
  return newer;
}

}  // namespace

// Moves `consumed_through` on over what is consumed or has expired. Returns how many values follow.
std::size_t TopicRules::settle(const Topic& topic, Rule& rule) const {
  auto later = values_after(topic, rule.consumed_through);
  for (; later > 0; --later) {
    const auto oldest = topic.at(later - 1).message();
    if (!has_expired(oldest, context_.loop.wall_millis()) && !rule.has_consumed(oldest.seq)) {
      rule.consumed_through = oldest.seq - 1;
      break;
    }
    rule.consumed_through = oldest.seq;
  }
  auto& consumed = rule.consumed;
  consumed.erase(consumed.begin(), std::ranges::upper_bound(consumed, rule.consumed_through));
  rule.claims.erase(rule.claims.begin(), rule.claims.upper_bound(rule.consumed_through));
  return later;
}

Fault TopicRules::check_room(std::string_view name, const Topic* topic, std::size_t staged) {
  auto& rule = rules_.find(name)->second;
  const auto held = staged + (topic == nullptr ? 0 : settle(*topic, rule));
  const auto most = rule.history > 0 ? static_cast<std::size_t>(*rule.history) : kMaxPageItems;
  if (held < kMaxPageItems && held < most + rule.consumed.size()) return std::nullopt;
  return Error{Code::full,
               fmt::format("{} messages wait in the topic '{}'; publish again when some have been "
                           "consumed, or make the topic with a deeper history",
                           held - std::min(held, rule.consumed.size()), name)};
}

bool TopicRules::claim(const Topic& topic, Seq seq, const std::string& holder, Millis lease) {
  auto& rule = rules_.at(topic.name());
  if (!holds_value(topic, seq) || rule.has_consumed(seq)) return false;
  const auto now = context_.loop.now();
  auto& claim = rule.claims[seq];
  if (!claim.holder.empty() && claim.holder != holder && claim.until > now) return false;
  claim = {holder, now + lease};
  return true;
}

bool TopicRules::consume(const Topic& topic, Seq seq) {
  auto& rule = rules_.at(topic.name());
  if (!holds_value(topic, seq) || rule.has_consumed(seq)) return false;
  rule.consumed.insert(std::ranges::upper_bound(rule.consumed, seq), seq);
  settle(topic, rule);
  save(topic.name(), rule);
  return true;
}

bool TopicRules::all_consumed(const Topic& topic) {
  auto& rule = rules_.at(topic.name());
  return settle(topic, rule) <= rule.consumed.size() && is_shown(topic);
}

// Each entry says whether it waits for a consumer, so that every node can tell.
Slice MasterLog::marked(Slice entries) const {
  const bool consumable = rules_.consumable(entries.front().topic);
  const auto& options = entries.envelope->options;
  if (!consumable && !(options && options->consumable)) return entries;
  entries.count = 1;
  auto envelope = *entries.envelope;
  if (!envelope.options) envelope.options.emplace();
  envelope.options->consumable = consumable;
  envelope.transient = envelope.transient && !consumable;
  if (envelope != *entries.envelope) {
    entries.envelope = std::make_shared<const Envelope>(std::move(envelope));
  }
  return entries;
}

Fault MasterLog::admit_consumable(std::string_view name, const Topic* topic) {
  if (!rules_.consumable(name)) return std::nullopt;
  // Most often there is room even if all that is staged is this topic's.
  if (!rules_.check_room(name, topic, pending_.size())) return std::nullopt;
  const auto staged = std::ranges::count_if(pending_, [topic](const auto& entries) {
    return entries->topics.size() == 1 && entries->topics.front() == topic;
  });
  return rules_.check_room(name, topic, static_cast<std::size_t>(staged));
}

Reply MasterLog::describe(const std::string& topic) const {
  if (!rules_.has(topic)) return {};
  return {.state = rules_.consumable(topic) ? "consumable" : "configured"};
}

bool MasterLog::consume(const Request& request) {
  const auto& name = request.topic;
  assert(!loading_);
  const auto* topic = topics_.look_up(name);
  if (topic == nullptr || !topic->will_have_value()) return request.seq == 0 && rules_.has(name);
  if (request.seq != 0 && request.log != log_) return false;

  rules_.ensure(*topic);
  if (request.lease) {
    const auto lease = std::clamp<Millis>(Millis{*request.lease}, {}, std::chrono::hours{1});
    return rules_.claim(*topic, request.seq, request.name, lease);
  }
  if (request.seq != 0 && !rules_.consume(*topic, request.seq)) return false;
  if (request.seq == 0 || rules_.all_consumed(*topic)) {
    erase_values(name);
  } else if (const auto* current = current_value(*topic);
             is_shown(*topic) && current != nullptr && current->seq() < request.seq) {
    if (!retract(*topic)) erase_values(name);
  }
  return true;
}

void MasterLog::expire_value(Topic& topic) {
  constexpr std::int64_t kCommitMillis = 10;
  if (!is_shown(topic)) return expiry_.set(topic, kCommitMillis);
  if (retract(topic)) return;
  const auto name = topic.name();
  if (!rules_.consumable(name)) rules_.remove(name);
  erase_values(name);
}

// The topic's newest value has gone. Returns false, and does nothing, if no older one is left.
bool MasterLog::retract(const Topic& topic) {
  const auto is_gone = [&, now = loop_.wall_millis()](const Value& value) {
    return consumed(topic, value.seq()) || has_expired(value.message(), now);
  };
  std::size_t gone = 1;
  while (gone < topic.size() && is_gone(topic.at(gone))) ++gone;
  loop_.spend(gone);
  if (gone == topic.size()) return false;
  rules_.ensure(topic);
  while (gone > 0) rules_.consume(topic, topic.at(--gone).seq());
  add_erasure(topic.name(), {.persistent = stored_log_.end_offset() > 0,
                             .options = TopicOptions{.keep_topic = true}});
  return true;
}

const Value* MasterLog::current_value(const Topic& topic) const {
  for (std::size_t age = 0; age < topic.size() && !topic.erased(); ++age) {
    if (!consumed(topic, topic.at(age).seq())) return &topic.at(age);
  }
  return nullptr;
}

// The topic now lasts as long as the value that counts again. Returns its shadow.
Topic* MasterLog::note_retraction(std::string_view name) {
  auto* topic = topics_.look_up(name);
  if (const auto* current = topic != nullptr ? current_value(*topic) : nullptr) {
    const auto value = current->message();
    expiry_.set(*topic, value.fields().ttl, Millis{loop_.wall_millis() - value.taken()});
  }
  auto* shadow = topics_.look_up(shadow_of(name));
  return shadow != nullptr ? shadow : topics_.add(shadow_of(name));
}

void MasterLog::erase_values(const std::string& name) {
  add_erasure(name, {.persistent = stored_log_.end_offset() > 0});
}

}  // namespace blaster
