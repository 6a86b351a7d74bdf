#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <map>

#include "broker/base/command.hpp"
#include "broker/base/lookup.hpp"
#include "broker/base/string_map.hpp"
#include "broker/log/topic.hpp"

namespace blaster {

// What a client may fix about a topic as it creates it, and which of its values have been consumed.
// Lasts until the topic is erased, or has been empty for its `destroy_delay`.
//
// A consumed value stays in the table, where readers pass over it, until it is pushed out or the
// last one is consumed. So consuming changes no log but to erase.
class TopicRules {
 public:
  struct Rule {
    std::optional<std::int64_t> history;
    bool readonly = false;
    bool written = false;  // A read-only topic has had its one message.
    bool stored = false;
    // Each value waits for one consumer. `history` bounds how many may, and none is pushed out.
    bool consumable = false;
    Seq consumed_through = 0;
    std::vector<Seq> consumed;  // Those after it, ascending.
    std::optional<std::int64_t> destroy_delay;

    // These are not stored. A claim that is lost only means that a value may go out twice.
    struct Claim {
      std::string holder;
      Instant until;
    };
    absl::btree_map<Seq, Claim> claims;
    bool unsaved = false;
    bool used = false;  // Since the last check for `destroy_delay`.
    Instant next_check{};

    bool has_consumed(Seq seq) const {
      return seq <= consumed_through || std::ranges::binary_search(consumed, seq);
    }
    static void fields(auto& self, auto&& visit) {
      visit(1, "history", self.history);
      visit(2, "readonly", self.readonly);
      visit(3, "written", self.written);
      visit(4, "stored", self.stored);
      visit(5, "consumable", self.consumable);
      visit(6, "consumedThrough", self.consumed_through);
      visit(7, "consumed", self.consumed);
      visit(8, "destroyDelay", self.destroy_delay);
    }
  };

  using IsEmpty = std::function<bool(std::string_view topic)>;
  TopicRules(const DomainContext& context, std::size_t& topic_count, IsEmpty is_empty);
  ~TopicRules() { topic_count_ -= rules_.size(); }
  TopicRules(const TopicRules&) = delete;
  TopicRules& operator=(const TopicRules&) = delete;

  // Reads a page of the stored rules, and returns whether there are more. Until there are none,
  // nothing may be asked about a topic before load() has been called for it.
  bool load_some();
  void load(std::string_view topic);

  // Whether the message sets anything that needs a rule.
  static bool sets_any(const Message& message);
  bool empty() const { return rules_.empty(); }
  bool has(std::string_view topic) const { return rules_.contains(topic); }
  void create(const Message& message);    // Unless the topic has one.
  void ensure(const Topic& topic);        // The same, for one with values, and it sets nothing.
  bool remove(const std::string& topic);  // Returns whether it had one.

  // Few domains have any rule, and every message passes these.
  Fault admit(const Message& message) const { return empty() ? Fault{} : admit_by_rule(message); }
  void note_published(const Message& message) { empty() ? void() : note_by_rule(message); }
  std::size_t depth(std::string_view topic) const {
    return empty() ? context_.limits.history : depth_by_rule(topic);
  }
  bool consumable(std::string_view topic) const { return !empty() && consumable_by_rule(topic); }
  bool consumed(std::string_view topic, Seq seq) const {
    const auto* rule = empty() ? nullptr : find_or_null(rules_, topic);
    return rule != nullptr && rule->has_consumed(seq);
  }

  // The rest is for a topic that has a rule.
  // Refuses one more value for a consumable topic, which has `staged` on their way.
  Fault check_room(std::string_view name, const Topic* topic, std::size_t staged);
  // Keeps other holders from claiming the value for that long. False if it is gone or another's.
  bool claim(const Topic& topic, Seq seq, const std::string& holder, Millis lease);
  bool consume(const Topic& topic, Seq seq);  // False if it is gone already.
  bool all_consumed(const Topic& topic);

 private:
  Fault admit_by_rule(const Message& message) const;
  void note_by_rule(const Message& message);
  std::size_t depth_by_rule(std::string_view topic) const;
  bool consumable_by_rule(std::string_view topic) const;
  std::optional<std::string> read(const KeyRange& range, std::size_t most);
  void add(std::string_view topic, Rule rule);
  Rule* place(std::string_view topic, Rule&& rule);
  std::size_t settle(const Topic& topic, Rule& rule) const;
  void save(std::string_view topic, Rule& rule);
  void watch(std::string_view topic, Rule& rule);
  void remove_abandoned();

  const DomainContext& context_;
  std::size_t& topic_count_;  // A rule counts against the limit on topics.
  std::string prefix_;
  std::optional<KeyRange> unread_;
  Memo<bool> sought_;  // By load(), lately.
  // Not hashed: growing a table of millions would hold up the node.
  std::map<std::string, Rule, std::less<>> rules_;
  IsEmpty is_empty_;
  absl::btree_set<std::pair<Instant, std::string>> checks_;
  Timer checking_{context_.loop, [this] { remove_abandoned(); }};
  Lifetime lifetime_;
};

}  // namespace blaster
