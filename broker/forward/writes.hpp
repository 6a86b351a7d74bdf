#pragma once

// What the entry node, relays and the master all do with a write.

#include "broker/routing/upstreams.hpp"

namespace blaster {

inline Upstream& upstream_for(Upstreams& upstreams, const Message& write) {
  const auto& envelope = *write.envelope;
  return envelope.op == Op::publish ? upstreams.to(write.key(), write.data)
                                    : upstreams.to(envelope.domain, envelope.partition);
}

// Notes in the envelope what this node's rule says of dirty reads. Returns whether the node is to
// deliver its messages at once.
bool mark_dirty(Envelope& envelope, const Upstream& upstream, const std::string& self);

// The limits on `meta` and `headers`.
Fault check_sizes(const Envelope& envelope, const Limits& limits);

// The answer to a write that its master has dealt with.
Reply reply_to_write(Op op, const WriteResult& outcome, const std::string& log, const Names& route);

}  // namespace blaster
