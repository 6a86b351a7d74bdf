#pragma once

// Messages, queries and errors as they go to an xmlBlaster node and come from it.

#include <set>

#include "broker/gateway/xmlblaster/context.hpp"
#include "broker/gateway/xmlblaster/frame.hpp"
#include "broker/log/selector.hpp"

namespace blaster::xmlblaster {

// xmlBlaster takes an oid that starts with `__` for its own, whatever the key's domain, and would
// run a command with this node's login.
Fault check_foreign_oid(std::string_view oid);
Fault check_foreign_write(const Message& write);
Error not_offered_by(const std::string& peer);

// The unit of a `publish` that forwards one publish or send, with that timestamp in its route.
std::string forwarded(QosEncoder& encoder, const Message& write, std::int64_t nanos);
// The timestamps that a node has in the routes of the messages in the answer to a `get`.
std::set<std::int64_t> timestamps_of(const std::string& node, std::string_view body);

inline std::string query_unit(std::string_view qos, std::string_view key) {
  std::string body;
  append_unit(body, {qos, key});
  return body;
}

// A key that selects at least what the selector does, in that domain or in all.
std::string key_for(const std::optional<std::string>& domain, const Selector& selector);
std::string exact_key(std::string_view domain, std::string_view oid);

// A message in an update, or in the answer to a `get`.
struct ForeignMessage {
  Slice entry;  // Without a `seq`.
  std::string subscription;
  std::int64_t nanos = 0;
  bool read_dirty_here = false;

  // Throws XmlBlasterError.
  static ForeignMessage parse(const MsgUnit& unit, const std::string& peer, const std::string& self,
                              std::int64_t wall_millis);
};

// Empty if it cannot be read, which is logged.
std::optional<ForeignMessage> read_message(SocketContext& context, const std::string& peer,
                                           const MsgUnit& unit);
// All that can be read.
std::vector<ForeignMessage> messages_in(SocketContext& context, const std::string& peer,
                                        std::string_view body);

// An attribute of an element in the qos of a reply's first unit; empty if there is none.
std::string attribute_in(std::string_view body, std::string_view element, std::string_view name);

}  // namespace blaster::xmlblaster
