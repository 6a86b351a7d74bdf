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
  std::optional<std::int64_t> since;   // When it went up or down, on the wall clock.
  // Bytes a second towards the peer and from it, as last measured under load.
  std::optional<std::int64_t> rate;
  std::optional<std::int64_t> rate_in;
  // What waits at the peer for this node, as the peer last said.
  std::optional<std::int64_t> backlog;
  std::optional<std::int64_t> backlog_bytes;
  std::optional<std::int64_t> backlog_oldest;

  static void fields(auto& self, auto&& visit) {
    visit(1, "node", self.node);
    visit(2, "state", self.state);
    visit(3, "queued", self.queued);
    visit(4, "bytesIn", self.bytes_in);
    visit(5, "bytesOut", self.bytes_out);
    visit(6, "problem", self.problem);
    visit(7, "since", self.since);
    visit(8, "rate", self.rate);
    visit(9, "rateIn", self.rate_in);
    visit(10, "backlog", self.backlog);
    visit(11, "backlogBytes", self.backlog_bytes);
    visit(12, "backlogOldest", self.backlog_oldest);
  }
};

// Writes that entered here and that their master has yet to confirm.
struct OutboxStatus {
  std::string domain;
  std::string via;  // The next hop.
  std::int64_t queued = 0;
  std::optional<std::string> problem;  // Why they wait.
  std::int64_t bytes = 0;
  std::int64_t oldest = 0;    // The age of the one that has waited longest.
  std::int64_t expired = 0;   // Publishes whose `ttl` ran out here.
  std::int64_t replaced = 0;  // Those with `latest` that gave way to a newer one.

  static void fields(auto& self, auto&& visit) {
    visit(1, "domain", self.domain);
    visit(2, "via", self.via);
    visit(3, "queued", self.queued);
    visit(4, "problem", self.problem);
    visit(5, "bytes", self.bytes);
    visit(6, "oldest", self.oldest);
    visit(7, "expired", self.expired);
    visit(8, "replaced", self.replaced);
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
  std::int64_t received = 0;     // Messages that arrived over links.
  std::int64_t expired = 0;      // These two are the outboxes' totals.
  std::int64_t replaced = 0;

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
    visit(15, "received", self.received);
    visit(16, "expired", self.expired);
    visit(17, "replaced", self.replaced);
  }
};

}  // namespace blaster
