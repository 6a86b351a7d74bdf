#pragma once

#include <functional>
#include <vector>

#include "broker/domain/leasing/node_report.hpp"
#include "broker/routing/calls.hpp"

namespace blaster::work {

constexpr Millis kLongPoll{30'000};
constexpr Millis kLinkPoll{900'000};
constexpr Millis kResendPause{200};

// The master was out of reach, and the same command may succeed later.
inline bool is_transient(const Error& error) {
  return error.code == Code::unavailable || error.code == Code::timeout || error.code == Code::full;
}

// The way to a connection's client, for what is not a reply.
struct ClientEvents {
  std::function<void(const Event&)> notify;
  std::function<bool()> congested;
  std::function<std::uint32_t()> probe;
  std::function<bool(std::uint32_t probe, Duration span)> is_held_up;
};

// What all parts of the queue proxy work with. A call may be answered from inside a master's own
// work, so those parts act on an answer by a timer rather than send the next command at once.
struct QueueProxyContext {
  Loop& loop;
  Calls& calls;
  const Config& config;  // These two change in place with a reload.
  const Policy& policy;
  const bool& draining;
  std::uint64_t incarnation = 0;

  std::string own_domain() const { return node_domain(config.node_id); }

  // For the user's own inbox, and its receipts.
  Fault check_inbox(Actor user, std::string_view domain) const {
    if (user.user.empty()) {
      return Error{Code::unauthenticated, "an inbox belongs to a user; send `hello` with a `user`"};
    }
    if (domain == own_domain() && policy.knows(user) && !policy.is_visitor(user)) return {};
    return policy.check(user, Right::read, domain);
  }

  // Over a link, each poll costs bytes, and one that is lost is known to be.
  Millis long_poll(const DomainId& master) const {
    return calls.is_remote(master) ? kLinkPoll : kLongPoll;
  }

  // A command in the node's own name.
  Command report_command(const DomainId& master, const NodeReport& body) const {
    Request request{.op = Op::work_notice, .domain = master.name};
    request.notice = binary::encode(body);
    return {std::move(request), {config.node_id, incarnation, 0}, master.partition};
  }

  // Calls `done` with the replies, in the order of the commands, unless `asker` is gone by then.
  void gather(std::vector<Command> commands, const std::weak_ptr<const void>& asker,
              std::function<void(std::vector<Reply>)> done) const {
    if (commands.empty()) return done({});
    struct Gathering {
      std::vector<Reply> replies;
      std::size_t missing = 0;
      std::function<void(std::vector<Reply>)> done;
    };
    const auto gathering = std::make_shared<Gathering>(
        Gathering{std::vector<Reply>(commands.size()), commands.size(), std::move(done)});
    for (std::size_t at = 0; at < commands.size(); ++at) {
      const auto answered = [gathering, at](Reply&& reply) {
        gathering->replies[at] = std::move(reply);
        if (--gathering->missing == 0) gathering->done(std::move(gathering->replies));
      };
      calls.call(std::move(commands[at]), {asker, answered});
    }
  }
};

// The body of a master's reply; empty if there is none that can be read.
template <class Body>
std::optional<Body> body_of(const Reply& reply) try {
  if (reply.error) return std::nullopt;
  return binary::decode<Body>(reply.body.value_or(""));
} catch (const binary::Malformed&) {
  return std::nullopt;
}

}  // namespace blaster::work
