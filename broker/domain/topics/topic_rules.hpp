#pragma once

#include <absl/container/flat_hash_map.h>

#include "broker/domain/command.hpp"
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
  bool has(const std::string& topic) const { return !rules_.empty() && rules_.contains(topic); }
  bool empty() const { return rules_.empty(); }
  void create(const Message& message);
  void remove(const std::string& topic);

  Fault admit(const Message& message) const;
  void note_published(const Message& message);
  std::size_t depth(const std::string& topic) const;

 private:
  void save(const std::string& topic, const Rule& rule);

  const DomainContext& context_;
  std::size_t& topic_count_;  // A rule counts against the limit on topics.
  std::string prefix_;
  absl::flat_hash_map<std::string, Rule> rules_;
};

}  // namespace blaster
