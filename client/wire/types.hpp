#pragma once

// Small types that requests, replies and events share.
//
// Every wire struct lists its members once, in `fields`, as (binary tag, JSON name, member), and
// the codecs work from that list. In JSON a member named "data" is `data` or `data64`, and Headers
// are an object.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace blaster {

using Seq = std::uint64_t;
using Names = std::vector<std::string>;

struct Header {
  std::string name;
  std::string value;

  bool operator==(const Header&) const = default;
  static void fields(auto& self, auto&& visit) {
    visit(1, "name", self.name);
    visit(2, "value", self.value);
  }
};
using Headers = std::vector<Header>;

// A place in a domain's log: everything up to and including `seq` lies behind it.
struct Position {
  std::string log;
  Seq seq = 0;
  // Of the event that had this `seq`. It tells that event from another with the same number.
  std::optional<std::int64_t> time;

  static void fields(auto& self, auto&& visit) {
    visit(1, "log", self.log);
    visit(2, "seq", self.seq);
    visit(3, "time", self.time);
  }
};

// What a gateway can ask for beyond the fields of its op. Absent from the JSON protocol.
struct TopicOptions {
  // The first three are the topic's rules, which count only if this message creates it.
  std::optional<std::int64_t> history;  // How many values it keeps.
  bool readonly = false;                // It refuses later publishes.
  bool consumable = false;              // Each value waits for one consumer; see TopicRules.
  bool configure_only = false;          // Sets those, and delivers nothing.
  bool if_changed = false;              // Has no effect if the payload equals the current value.
  bool hidden = false;                  // XPath does not see the topic.
  bool keep_topic = false;              // On `erase`: only values go; see MasterLog::consume.
  Headers key_attributes;               // Further attributes of the key, which XPath sees.
  std::string opaque;                   // Carried to every receiver, for its gateway to read.
  bool keep_key = false;       // XPath goes on seeing the key that the topic has, if it has one.
  bool rising_time = false;    // Its `time` is never set back, and the reply has it.
  bool literal_topic = false;  // `+` and `#` are plain characters.
  // A read without a `domain` leaves out the domains that rules send to other nodes by name.
  bool skip_named_domains = false;
  bool read_while_congested = false;  // Its client may read from inside an unfinished delivery.
  // With `configure_only`: the rules end once the topic has been empty for that many milliseconds.
  std::optional<std::int64_t> destroy_delay;

  bool operator==(const TopicOptions&) const = default;
  static void fields(auto& self, auto&& visit) {
    visit(1, "history", self.history);
    visit(2, "readonly", self.readonly);
    visit(3, "configureOnly", self.configure_only);
    visit(4, "ifChanged", self.if_changed);
    visit(5, "hidden", self.hidden);
    visit(6, "keyAttributes", self.key_attributes);
    visit(7, "opaque", self.opaque);
    visit(8, "consumable", self.consumable);
    visit(9, "keepTopic", self.keep_topic);
    visit(10, "keepKey", self.keep_key);
    visit(11, "risingTime", self.rising_time);
    visit(12, "literalTopic", self.literal_topic);
    visit(13, "skipNamedDomains", self.skip_named_domains);
    visit(14, "readWhileCongested", self.read_while_congested);
    visit(15, "destroyDelay", self.destroy_delay);
  }
};

inline bool asks(const std::optional<TopicOptions>& options, bool TopicOptions::*option) {
  return options && *options.*option;
}

}  // namespace blaster
