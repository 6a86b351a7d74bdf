#pragma once

#include <functional>
#include <vector>

#include "broker/access/policy.hpp"
#include "broker/domain/leasing/node_report.hpp"
#include "broker/routing/dispatcher.hpp"
#include "client/wire/binary.hpp"

namespace blaster::work {

constexpr Millis kLongPoll{30'000};
constexpr Millis kResendPause{200};

// The master was out of reach, and the same command may succeed later.
inline bool is_transient(const Error& error) {
  return error.code == Code::unavailable || error.code == Code::timeout || error.code == Code::full;
}

// What all parts of the queue proxy work with. The dispatcher may answer from inside a master's own
// work, so those parts act on an answer by a timer rather than send the next command at once.
struct QueueProxyContext {
  Loop& loop;
  Dispatcher& dispatcher;
  const Config& config;
  const Policy& policy;
  std::uint64_t incarnation = 0;

  std::string own_domain() const { return std::string{kNodeDomainPrefix} + config.node_id; }
  Fault check(const std::string& user, Right right, std::string_view domain) const;
  // For the user's own inbox, and its receipts.
  Fault check_inbox(const std::string& user, std::string_view domain) const;

  // A command in the node's own name.
  Command report_command(const DomainId& master, const NodeReport& body) const;
  // Calls `done` with the replies, in the order of the commands, unless `asker` is gone by then.
  void gather(std::vector<Command> commands, const std::weak_ptr<const void>& asker,
              std::function<void(std::vector<Reply>)> done) const;
};

// The body of a master's reply; empty if there is none that can be read.
template <class Body>
std::optional<Body> body_of(const Reply& reply) {
  if (reply.error) return std::nullopt;
  try {
    return binary::decode<Body>(reply.body.value_or(""));
  } catch (const binary::Malformed&) {
    return std::nullopt;
  }
}

}  // namespace blaster::work
