#pragma once

#include "broker/forward/outbox_stream.hpp"

namespace blaster {

// The streams that take this node's writes to one partition of a domain, or along one rule on
// content: one for each lane that has been used.
//
// Invariant: the waiting writes of a topic, queue or inbox are all in one lane, and so keep their
// order. A write's priority chooses its lane only when none waits ahead of it.
class Destination {
 public:
  // The id of a stream's rows is its destination's, and then its lane in five bits. An odd one is
  // of the default lane, as all are in a store of format 1.
  static std::uint64_t of_rows(std::uint64_t id) { return id >> kLaneBits; }

  Destination(ForwardContext& node, std::uint64_t id, StreamGroup group)
      : node_{node}, id_{id}, group_{std::move(group)} {}
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;

  // The stream for the first of the writes, and how many go there with it.
  std::pair<OutboxStream*, std::uint32_t> choose(const Slice& writes);
  OutboxStream& stream_with_rows(std::uint64_t id);

  const DomainId& domain() const { return group_.domain; }
  const std::map<Lane, OutboxStream>& streams() const { return streams_; }
  std::map<Lane, OutboxStream>& streams() { return streams_; }
  Instant used_at() const;
  bool any(bool (OutboxStream::*test)() const) const {
    return std::ranges::any_of(streams_, [test](const auto& one) { return (one.second.*test)(); });
  }

 private:
  static constexpr int kLaneBits = 5;

  Lane lane_for(const Message& write);

  ForwardContext& node_;
  std::uint64_t id_;
  StreamGroup group_;
  std::map<Lane, OutboxStream> streams_;
};

}  // namespace blaster
