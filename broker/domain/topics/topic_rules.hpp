#pragma once

#include "broker/base/command.hpp"
#include "broker/base/string_map.hpp"
#include "broker/log/message.hpp"

namespace blaster {

// What an xmlBlaster client may fix about a topic as it creates it. Lasts until it is erased.
class TopicRules {
 public:
  struct Rule {
    std::optional<std::int64_t> history;
    bool readonly = false;
    bool written = false;  // A read-only topic has had its one message.
    bool stored = false;

    static void fields(auto& self, auto&& visit) {
      visit(1, "history", self.history);
      visit(2, "readonly", self.readonly);
      visit(3, "written", self.written);
      visit(4, "stored", self.stored);
    }
  };

  TopicRules(const DomainContext& context, std::size_t& topic_count);
  ~TopicRules() { topic_count_ -= rules_.size(); }
  TopicRules(const TopicRules&) = delete;
  TopicRules& operator=(const TopicRules&) = delete;

  // Whether the message sets anything that needs a rule.
  static bool sets_any(const Message& message);
  bool empty() const { return rules_.empty(); }
  void create(const Message& message);    // Unless the topic has one.
  bool remove(const std::string& topic);  // Returns whether it had one.

  // Few domains have any rule, and every message passes these.
  Fault admit(const Message& message) const { return empty() ? Fault{} : admit_by_rule(message); }
  void note_published(const Message& message) { empty() ? void() : note_by_rule(message); }
  std::size_t depth(std::string_view topic) const {
    return empty() ? context_.limits.history : depth_by_rule(topic);
  }

 private:
  Fault admit_by_rule(const Message& message) const;
  void note_by_rule(const Message& message);
  std::size_t depth_by_rule(std::string_view topic) const;
  void save(std::string_view topic, const Rule& rule);

  const DomainContext& context_;
  std::size_t& topic_count_;  // A rule counts against the limit on topics.
  std::string prefix_;
  StringMap<Rule> rules_;
};

}  // namespace blaster
