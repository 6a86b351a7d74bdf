#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "broker/gateway/xmlblaster/session_name.hpp"

namespace blaster::xmlblaster {

// The clientProperty with which a Blaster node logs in where it has found no link.
constexpr std::string_view kBlasterNode = "__blasterNode";
constexpr std::string_view kAcceptsTunnel = "acceptRemoteLoginAsTunnel";
constexpr std::string_view kEncodedPassword = "__base64:";  // In front of one.

// A limit that a client has asked for, or else `usual`; never more than `most`.
constexpr std::size_t within(std::int64_t wanted, std::size_t usual, std::size_t most) {
  return std::min(wanted > 0 ? static_cast<std::size_t>(wanted) : usual, most);
}

// How a client wants its updates. Times are in milliseconds.
struct CallbackOptions {
  std::string secret;
  std::int64_t ping_interval = 0;
  std::int64_t retries = 0;  // Negative: for ever.
  std::int64_t delay = 0;
  bool oneway = false;
  bool held = false;               // `dispatcherActive` was false.
  std::int64_t burst_entries = 0;  // This and the next: no limit unless positive.
  std::int64_t burst_bytes = 0;
  std::int64_t collect_time = 0;
  bool by_priority_plugin = false;

  static void fields(auto& self, auto&& visit) {
    visit(1, "secret", self.secret);
    visit(2, "pingInterval", self.ping_interval);
    visit(3, "retries", self.retries);
    visit(4, "delay", self.delay);
    visit(5, "oneway", self.oneway);
    visit(6, "held", self.held);
    visit(7, "burstEntries", self.burst_entries);
    visit(8, "burstBytes", self.burst_bytes);
    visit(9, "collectTime", self.collect_time);
    visit(10, "byPriorityPlugin", self.by_priority_plugin);
  }
};

// What a session's latest `connect` asked for.
struct SessionOptions {
  std::int64_t timeout = 0;
  std::int64_t max_sessions = 0;
  bool same_client_only = false;
  bool refuses_ptp = false;
  bool single_updates = false;  // `duplicateUpdates` was false.
  bool cluster_node = false;
  std::int64_t queue_entries = 0;  // This and the next: the node's default unless positive.
  std::int64_t queue_bytes = 0;
  std::optional<CallbackOptions> callback;
  bool accepts_tunnel = false;  // This node may log in at the client's, over its connection.

  static void fields(auto& self, auto&& visit) {
    visit(1, "timeout", self.timeout);
    visit(2, "maxSessions", self.max_sessions);
    visit(3, "sameClientOnly", self.same_client_only);
    visit(4, "refusesPtp", self.refuses_ptp);
    visit(5, "singleUpdates", self.single_updates);
    visit(6, "clusterNode", self.cluster_node);
    visit(7, "queueEntries", self.queue_entries);
    visit(8, "queueBytes", self.queue_bytes);
    visit(9, "callback", self.callback);
    visit(10, "acceptsTunnel", self.accepts_tunnel);
  }
};

struct ConnectQos {
  std::string user;
  std::string password;
  SessionName name;
  std::string secret;  // Of an earlier session, to resume.
  bool clear_sessions = false;
  bool persistent = false;
  bool blaster_node = false;
  SessionOptions options;

  static ConnectQos parse(std::string_view text);  // Throws XmlBlasterError.
};

}  // namespace blaster::xmlblaster
