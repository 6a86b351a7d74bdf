#pragma once

// What an entry node, which is where a client is connected, reports to a master in an
// Op::work_notice, and the master's replies.

#include <cstdint>
#include <string>
#include <vector>

namespace blaster::work {

struct WorkerCount {
  std::string queue;
  std::int64_t workers = 0;

  static void fields(auto& self, auto&& visit) {
    visit(1, "queue", self.queue);
    visit(2, "workers", self.workers);
  }
};

struct NodeReport {
  enum class Kind : std::uint8_t {
    alive,        // The entry node is there. Answered with a KeepAliveReply.
    changes,      // Its `closed` connections have ended, and its `workers` have changed.
    watch,        // Waits until `queue` has work; the reply's `count` is how many of `max` to wake.
    preview,      // What a `pull` of `queues` and `max` would take. Answered with PullPreview.
    restore,      // A `register` of ephemeral ids that adds only those that are missing.
    interrupted,  // The caller's connection has ended, but its session lingers.
  };

  Kind kind{};
  std::vector<std::uint64_t> closed;
  std::vector<WorkerCount> workers;
  std::int64_t unused = 0;  // With `watch`: earlier wake-ups that found nobody to wake.
  // With `preview`: queues in which a `pull` with this `lease` has taken more from some partition
  // than its share of their limits.
  std::vector<std::string> borrowed;

  static void fields(auto& self, auto&& visit) {
    visit(1, "kind", self.kind);
    visit(2, "closed", self.closed);
    visit(3, "workers", self.workers);
    visit(4, "unused", self.unused);
    visit(5, "borrowed", self.borrowed);
  }
};

// A connection that has registered ephemeral ids. `term` is new whenever the master has had to
// start its list afresh, and is also the body of the reply to such a `register`.
struct EphemeralOwner {
  std::uint64_t connection = 0;
  std::uint64_t term = 0;

  static void fields(auto& self, auto&& visit) {
    visit(1, "connection", self.connection);
    visit(2, "term", self.term);
  }
};

// What a master knows of an entry node.
struct KeepAliveReply {
  std::uint64_t generation = 0;  // New whenever the master has forgotten the node's workers.
  std::vector<EphemeralOwner> ephemeral_owners;
  bool idle = false;  // Its connections hold nothing here that others could be waiting for.

  static void fields(auto& self, auto&& visit) {
    visit(1, "generation", self.generation);
    visit(2, "ephemeralOwners", self.ephemeral_owners);
    visit(3, "idle", self.idle);
  }
};

struct PreviewedJob {
  double priority = 0;  // With what aging has added.
  std::int64_t waited = 0;
  std::string queue;  // Only if that has a `rate` or `concurrency`.

  static void fields(auto& self, auto&& visit) {
    visit(1, "priority", self.priority);
    visit(2, "waited", self.waited);
    visit(3, "queue", self.queue);
  }
};

// A queue's limits, 0 for none, and one partition's use of them. It is also the body of the reply
// to an `extend` that has to be sent again with `force`.
struct QueueLoad {
  std::string queue;
  std::int64_t concurrency = 0;
  std::int64_t leased = 0;
  std::int64_t rate = 0;
  std::int64_t started = 0;
  std::int64_t falls_in = 0;  // When `started` will next be less.
  bool lent = false;          // Some partition may be using more than its share.

  static void fields(auto& self, auto&& visit) {
    visit(1, "queue", self.queue);
    visit(2, "concurrency", self.concurrency);
    visit(3, "leased", self.leased);
    visit(4, "rate", self.rate);
    visit(5, "started", self.started);
    visit(6, "fallsIn", self.falls_in);
    visit(7, "lent", self.lent);
  }
};

struct PullPreview {
  std::vector<PreviewedJob> jobs;  // Best first.
  std::vector<QueueLoad> loads;

  static void fields(auto& self, auto&& visit) {
    visit(1, "jobs", self.jobs);
    visit(2, "loads", self.loads);
  }
};

// With a `peek` that has `force`: for each of its jobs, the `page` that follows it.
struct PeekPages {
  std::vector<std::string> after;

  static void fields(auto& self, auto&& visit) { visit(1, "after", self.after); }
};

}  // namespace blaster::work
