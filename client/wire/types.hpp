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

  static void fields(auto& self, auto&& visit) {
    visit(1, "log", self.log);
    visit(2, "seq", self.seq);
  }
};

// What xmlBlaster's key and QoS say beyond the fields of `publish`. Absent from the JSON protocol.
struct XmlBlasterOptions {
  std::optional<std::int64_t> history;  // Values the topic keeps, if this message creates it.
  bool readonly = false;                // Refuses later publishes, if this message creates it.
  bool configure_only = false;          // Sets the two above and delivers nothing.
  bool changes_only = false;            // Has no effect if the payload equals the current value.
  bool hidden = false;                  // XPath does not see the topic.
  bool consumable = false;              // Each value waits for one consumer; see TopicRules.
  bool keep_topic = false;              // On `erase`: only values go; see MasterLog::consume.
  Headers key_attributes;               // Further attributes of the key, which XPath sees.
  std::string qos;                      // Opaque to the core; carried to every receiver.

  bool operator==(const XmlBlasterOptions&) const = default;
  static void fields(auto& self, auto&& visit) {
    visit(1, "history", self.history);
    visit(2, "readonly", self.readonly);
    visit(3, "configureOnly", self.configure_only);
    visit(4, "changesOnly", self.changes_only);
    visit(5, "hidden", self.hidden);
    visit(6, "keyAttributes", self.key_attributes);
    visit(7, "qos", self.qos);
    visit(8, "consumable", self.consumable);
    visit(9, "keepTopic", self.keep_topic);
  }
};

}  // namespace blaster
