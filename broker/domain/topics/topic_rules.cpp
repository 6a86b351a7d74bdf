#include "broker/domain/topics/topic_rules.hpp"

namespace blaster {

TopicRules::TopicRules(const DomainContext& context, std::size_t& topic_count, IsEmpty is_empty)
    : context_{context},
      topic_count_{topic_count},
      prefix_{context.prefix + section::kTopicRules},
      is_empty_{std::move(is_empty)} {
  const auto take = [this](std::string_view key, std::string_view value) {
    rules_.emplace(std::string{key.substr(prefix_.size())}, binary::decode<Rule>(value));
    return true;
  };
  // A topic whose rule is lost keeps all its values, since it may have been meant to.
  context.journal.scan_intact(starting_with(prefix_), take, [this](std::string_view key) {
    rules_.emplace(std::string{key.substr(prefix_.size())}, Rule{.history = -1, .stored = true});
  });
  topic_count_ += rules_.size();
  for (auto& [topic, rule] : rules_) watch(topic, rule);
}

bool TopicRules::sets_any(const Message& message) {
  const auto& options = message.envelope->options;
  return options && (options->history || options->readonly || options->consumable);
}

void TopicRules::create(const Message& message) {
  const auto options = message.envelope->options.value_or(TopicOptions{});
  // A consumable topic may be empty for long while its consumers wait.
  const bool temporary = options.configure_only && !options.consumable;
  add(message.topic, {.history = options.history,
                      .readonly = options.readonly,
                      .stored = message.envelope->persistent,
                      .consumable = options.consumable,
                      .destroy_delay = temporary ? options.destroy_delay : std::nullopt});
}

void TopicRules::ensure(const Topic& topic) {
  if (has(topic.name())) return;
  bool stored = topic.upcoming().message().envelope->persistent;
  for (std::size_t age = 0; age < topic.size() && !stored; ++age) {
    stored = topic.at(age).message().envelope->persistent;
  }
  add(topic.name(), {.stored = stored});
}

void TopicRules::add(std::string_view topic, Rule rule) {
  const auto added = rules_.emplace(topic, Rule{});
  if (!added.second) return;
  ++topic_count_;
  added.first->second = std::move(rule);
  save(topic, added.first->second);
  watch(topic, added.first->second);
}

void TopicRules::watch(std::string_view topic, Rule& rule) {
  if (!rule.destroy_delay) return;
  const auto delay =
      std::clamp<Millis>(Millis{*rule.destroy_delay}, Millis{100}, std::chrono::years{1});
  rule.next_check = context_.loop.now() + delay;
  checks_.emplace(rule.next_check, topic);
  checking_.by(rule.next_check);
}

// A rule ends at a check if its topic was empty at the one before, and has had no message since.
void TopicRules::remove_abandoned() {
  constexpr std::size_t kCheckSteps = 20;
  for (auto& loop = context_.loop; !checks_.empty(); loop.spend(kCheckSteps)) {
    const auto [due, topic] = *checks_.begin();
    if (due > loop.now()) return checking_.at(due);
    if (!loop.has_time()) return checking_.in_turn();
    checks_.erase(checks_.begin());
    auto& rule = rules_.at(topic);
    const bool holds_values = !is_empty_(topic);
    if (std::exchange(rule.used, holds_values) || holds_values) {
      watch(topic, rule);
    } else {
      remove(topic);
    }
  }
}

bool TopicRules::remove(const std::string& topic) {
  const auto found = rules_.find(topic);
  if (found == rules_.end()) return false;
  if (found->second.stored) context_.journal.erase(prefix_ + topic);
  checks_.erase({found->second.next_check, topic});
  rules_.erase(found);
  --topic_count_;
  return true;
}

Fault TopicRules::admit_by_rule(const Message& message) const {
  const auto found = rules_.find(message.topic);
  if (found == rules_.end() || !found->second.written) return std::nullopt;
  return Error{Code::conflict, "the topic '" + std::string{message.topic} +
                                   "' is read-only; erase it to publish again"};
}

void TopicRules::note_by_rule(const Message& message) {
  const auto found = rules_.find(message.topic);
  if (found == rules_.end()) return;
  auto& rule = found->second;
  // A stored value is recovered by its rule, so from here on the rule is stored too.
  const bool now_stored = message.envelope->persistent && !rule.stored;
  rule.stored = rule.stored || now_stored;
  rule.written = rule.readonly;
  rule.used = true;
  if (now_stored || rule.written) save(message.topic, rule);
}

std::size_t TopicRules::depth_by_rule(std::string_view topic) const {
  const auto found = rules_.find(topic);
  if (found == rules_.end()) return context_.limits.history;
  if (found->second.consumable) return kMaxPageItems;
  const auto wanted = found->second.history.value_or(context_.limits.history);
  return wanted < 0 ? kMaxPageItems : std::min<std::size_t>(wanted, kMaxPageItems);
}

bool TopicRules::consumable_by_rule(std::string_view topic) const {
  const auto* rule = find_or_null(rules_, topic);
  return rule != nullptr && rule->consumable;
}

void TopicRules::save(std::string_view topic, Rule& rule) {
  if (!rule.stored || std::exchange(rule.unsaved, true)) return;
  context_.journal.before_commit(lifetime_.guard([this, name = std::string{topic}] {
    auto* latest = find_or_null(rules_, name);
    if (latest == nullptr || !std::exchange(latest->unsaved, false)) return;
    context_.journal.put(prefix_ + name, binary::encode(*latest));
  }));
}

}  // namespace blaster
