#pragma once

// The parts of a `status` reply.

#include "client/wire/types.hpp"

namespace blaster {

struct LinkStatus {
  std::string node;
  std::string state;        // "up" or "down".
  std::int64_t queued = 0;  // Writes that entered here and wait to be confirmed over this link.
  std::int64_t bytes_in = 0;
  std::int64_t bytes_out = 0;
  std::optional<std::string> problem;  // Why it is down, or that two nodes have its id.

  static void fields(auto& self, auto&& visit) {
    visit(1, "node", self.node);
    visit(2, "state", self.state);
    visit(3, "queued", self.queued);
    visit(4, "bytesIn", self.bytes_in);
    visit(5, "bytesOut", self.bytes_out);
    visit(6, "problem", self.problem);
  }
};

// Writes that entered here and that their master has yet to confirm.
struct OutboxStatus {
  std::string domain;
  std::string via;  // The next hop.
  std::int64_t queued = 0;
  std::optional<std::string> problem;  // Why they wait.

  static void fields(auto& self, auto&& visit) {
    visit(1, "domain", self.domain);
    visit(2, "via", self.via);
    visit(3, "queued", self.queued);
    visit(4, "problem", self.problem);
  }
};

struct RouteStatus {
  std::string domain;
  std::string master;  // Empty until the nodes above have named it.
  std::string via;     // The next hop; empty at the master.
  std::int64_t stratum = 0;
  bool dirty_read = false;
  std::optional<std::int64_t> partition;
  std::optional<std::string> problem;  // A loop, or a dirtyRead that a level above lacks.

  static void fields(auto& self, auto&& visit) {
    visit(1, "domain", self.domain);
    visit(2, "master", self.master);
    visit(3, "via", self.via);
    visit(4, "stratum", self.stratum);
    visit(5, "dirtyRead", self.dirty_read);
    visit(6, "partition", self.partition);
    visit(7, "problem", self.problem);
  }
};

struct GroupStatus {
  std::string group;
  std::string leader;  // Empty while there is none.
  std::int64_t term = 0;
  Names members;
  Names in_sync;
  std::int64_t lag = 0;  // At the leader: committed entries that the slowest member lacks.
  std::optional<std::string> problem;  // Why the group does not serve, or could not fail over.

  static void fields(auto& self, auto&& visit) {
    visit(1, "group", self.group);
    visit(2, "leader", self.leader);
    visit(3, "term", self.term);
    visit(4, "members", self.members);
    visit(5, "inSync", self.in_sync);
    visit(6, "lag", self.lag);
    visit(7, "problem", self.problem);
  }
};

// A domain that this node is the master of.
struct DomainStatus {
  std::string domain;
  std::string log;
  Seq seq = 0;
  std::int64_t topics = 0;

  static void fields(auto& self, auto&& visit) {
    visit(1, "domain", self.domain);
    visit(2, "log", self.log);
    visit(3, "seq", self.seq);
    visit(4, "topics", self.topics);
  }
};

// Totals since the node started, and present counts.
struct Counters {
  std::int64_t uptime = 0;
  std::int64_t connections = 0;
  std::int64_t subscriptions = 0;
  std::int64_t requests = 0;
  std::int64_t errors = 0;
  std::int64_t published = 0;
  std::int64_t delivered = 0;
  std::int64_t enqueued = 0;
  std::int64_t gaps = 0;
  std::int64_t commits = 0;
  std::int64_t commit_micros = 0;
  std::int64_t store_bytes = 0;
  bool store_full = false;
  std::int64_t undelivered = 0;  // Refused writes that are kept here.

  static void fields(auto& self, auto&& visit) {
    visit(1, "uptime", self.uptime);
    visit(2, "connections", self.connections);
    visit(3, "subscriptions", self.subscriptions);
    visit(4, "requests", self.requests);
    visit(5, "errors", self.errors);
    visit(6, "published", self.published);
    visit(7, "delivered", self.delivered);
    visit(8, "enqueued", self.enqueued);
    visit(9, "gaps", self.gaps);
    visit(10, "commits", self.commits);
    visit(11, "commitMicros", self.commit_micros);
    visit(12, "storeBytes", self.store_bytes);
    visit(13, "storeFull", self.store_full);
    visit(14, "undelivered", self.undelivered);
  }
};

}  // namespace blaster
