#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "broker/gateway/xmlblaster/frame.hpp"
#include "broker/gateway/xmlblaster/sql_filter.hpp"
#include "broker/link/node_context.hpp"

namespace blaster::xmlblaster {

constexpr std::string_view kSubscriptionPrefix = "__subId:";
constexpr std::string_view kPtpSubscription = "__subId:PtP";
constexpr std::string_view kCommandPrefix = "__cmd:";
constexpr std::string_view kDeadMessageTopic = "__sys__deadMessage";

// Oids that start with `__` never leave a node, whatever domain their key names.
constexpr bool is_node_topic(std::string_view oid) { return oid.starts_with("__"); }

// A query's <filter>s, all of which a message must pass.
struct QueryFilters {
  std::vector<std::shared_ptr<const ContentFilter>> on_content;
  std::vector<std::shared_ptr<const SqlFilter>> on_properties;
  std::string text;  // Equal for those that are written alike.

  std::size_t size() const { return on_content.size() + on_properties.size(); }
  bool empty() const { return size() == 0; }
  // An error if one cannot judge the message, and no other rejects it. Any thread may call it.
  Result<bool> judge(const Message& message) const;
  // Whether they could take too long over it to run on the core's thread.
  bool are_slow_on(const Message& message) const;
};

// The key and qos of a subscribe, unSubscribe, get or erase.
struct Query {
  enum class Kind : char { exact = 'e', xpath = 'x', domain = 'd' };

  Kind kind = Kind::exact;
  std::string text;  // The oid or the XPath.
  std::optional<std::string> domain;

  std::int64_t history = 1;
  bool newest_first = true;
  bool oldest_that_fit = false;  // Of more than a call may find, it keeps those instead of failing.
  bool content = true;
  QueryFilters filters;

  std::string id;  // Chosen by the client.
  bool initial = true;
  bool local = true;
  bool multi = true;
  bool notify = true;
  bool oneway = false;
  bool persistent = false;
  bool newest_only = false;
  std::string bounced;  // The clientProperty elements for the reply.

  static Query parse(const MsgUnit& unit, const std::string& node);  // Throws XmlBlasterError.

  bool finds_nothing() const { return kind == Kind::exact && text.empty(); }
  // A `subscribe` or `get` of the topics that the key selects.
  Request request(Op op) const;
  // For the core's answer to that request.
  XmlBlasterError refusal(const Error& error) const;
};

}  // namespace blaster::xmlblaster
