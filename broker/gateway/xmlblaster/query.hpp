#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "broker/gateway/xmlblaster/frame.hpp"
#include "broker/link/node_context.hpp"

namespace blaster::xmlblaster {

constexpr std::string_view kSubscriptionPrefix = "__subId:";
constexpr std::string_view kDeadMessageTopic = "__sys__deadMessage";

// Oids that start with `__` never leave a node, whatever domain their key names.
constexpr bool is_node_topic(std::string_view oid) { return oid.starts_with("__"); }

using ContentFilters = std::vector<std::shared_ptr<const ContentFilter>>;

// An error if a filter cannot judge the payload, and no other rejects it. Any thread may call it.
Result<bool> judge_all(const ContentFilters& filters, std::string_view payload);

// The key and qos of a subscribe, unSubscribe, get or erase.
struct Query {
  enum class Kind : char { exact = 'e', xpath = 'x', domain = 'd' };

  Kind kind = Kind::exact;
  std::string text;  // The oid or the XPath.
  std::optional<std::string> domain;

  std::int64_t history = 1;
  bool newest_first = true;
  bool content = true;
  ContentFilters filters;

  std::string id;  // Chosen by the client.
  bool initial = true;
  bool local = true;
  bool multi = true;
  bool notify = true;
  bool oneway = false;
  bool persistent = false;

  static Query parse(const MsgUnit& unit, const std::string& node);  // Throws XmlBlasterError.

  // Whether its filters could take too long over such a payload to run on the core's thread.
  bool is_slow_on(std::size_t payload_bytes) const;
  // A `subscribe` or `get` of the topics that the key selects.
  Request request(Op op) const;
  // For the core's answer to that request.
  XmlBlasterError refusal(const Error& error) const;
};

}  // namespace blaster::xmlblaster
