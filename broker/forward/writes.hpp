#pragma once

// What the entry node, relays and the master all do with a write.

#include "broker/subscribe/interests.hpp"

namespace blaster {

class Outbox;

struct ForwardContext : SubscribeContext {
  Outbox* outbox = nullptr;
};

Upstream& upstream_for(RoutingContext& node, const Message& write, std::uint32_t partition);

// Takes the writes off the front that go to the same upstream as the first.
Slice take_routed(RoutingContext& node, Slice& writes, const Upstream& upstream);

// Takes off the front one write that the filter refuses, or else all that it admits.
Slice take_alike(Slice& writes, const NameFilter& writable);

// Notes in the envelope what this node's rule says of dirty reads. Returns whether the node is to
// deliver its messages at once.
bool mark_dirty(Envelope& envelope, const Upstream& upstream, const std::string& self);

// Counts a wait at this node, which ends now, against the writes.
void add_wait(Slice& writes, Duration wait, const Loop& loop);

// When a write expires that the first node took at `entered`. Instant::max() for one that is to be
// sent however late: a job's master makes it dead.
Instant deadline_of(const Message& write, Instant entered);

// What goes to the master in place of the writes, under the last one's number; see kWithdrawn.
Slice withdrawal_of(const Slice& writes);

// The limits on `meta` and `headers`.
Fault check_sizes(const Body& write, const Limits& limits);

// The client that made some writes.
class ReplySink {
 public:
  virtual ~ReplySink() = default;
  // `first` answers the first of them, and the others but for their ids and `seq`.
  virtual void answer(const Slice& writes, const Reply& first) = 0;
};

// The answer to a write that its master has dealt with.
Reply reply_to_write(Op op, const WriteResult& result, const std::string& log, const Names& route);

}  // namespace blaster
