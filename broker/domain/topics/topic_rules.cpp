#include "broker/domain/topics/topic_rules.hpp"

#include "broker/base/damage.hpp"
#include "broker/log/log_page.hpp"

namespace blaster {

TopicRules::TopicRules(const DomainContext& context, std::size_t& topic_count, IsEmpty is_empty)
    : context_{context},
      topic_count_{topic_count},
      prefix_{context.prefix + section::kTopicRules},
      unread_{starting_with(prefix_)},
      is_empty_{std::move(is_empty)} {}

bool TopicRules::load_some() {
  if (!unread_) return false;
  const auto last = read(*unread_, kPageSteps);
  if (last) {
    unread_->from = *last + '\0';
  } else {
    unread_.reset();
    sought_ = {};
  }
  return unread_.has_value();
}

void TopicRules::load(std::string_view topic) try {
  if (!unread_) return;
  sought_.recall(topic, [this](std::string_view name) {
    const auto key = prefix_ + std::string{name};
    return unread_->contains(key) && read({key, key + '\0'}, 1).has_value();
  });
} catch (const Damaged& damage) {
  // A group commits nothing more. A node's own store would take the write without its rule.
  if (!context_.journal.disk().shared()) throw;
  report_damage(context_, damage);
}

// Returns the last key if it has read the most that it may.
std::optional<std::string> TopicRules::read(const KeyRange& range, std::size_t most) {
  constexpr std::size_t kReadSteps = 12;
  std::optional<std::string> last;
  const auto take = [&](std::string_view key, std::string_view value) {
    context_.loop.spend(kReadSteps + value.size() / 16);
    place(key.substr(prefix_.size()), binary::decode<Rule>(value));
    if (--most == 0) last = key;
    return !last;
  };
  // A topic whose rule is lost keeps all its values, since it may have been meant to.
  context_.journal.scan_intact(range, take, [this](std::string_view key) {
    place(key.substr(prefix_.size()), {.history = -1, .stored = true});
  });
  return last;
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
  if (auto* added = place(topic, std::move(rule))) save(topic, *added);
}

// Null if the topic has a rule already.
TopicRules::Rule* TopicRules::place(std::string_view topic, Rule&& rule) {
  const auto [entry, added] = rules_.try_emplace(std::string{topic}, std::move(rule));
  if (!added) return nullptr;
  ++topic_count_;
  watch(topic, entry->second);
  return &entry->second;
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
