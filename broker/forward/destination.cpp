#include "broker/forward/destination.hpp"

namespace blaster {

// While all traffic is of one lane, no topic is looked at.
std::pair<OutboxStream*, std::uint32_t> Destination::choose(const Slice& writes) {
  const auto op = writes.envelope->op;
  const auto priority = writes.front().priority;
  auto lane = lane_of(op, priority);
  const bool alone = std::ranges::none_of(
      streams_, [lane](const auto& one) { return one.first != lane && one.second.holds_topics(); });
  std::uint32_t count = 1;
  if (alone) {
    while (count < writes.count && lane_of(op, writes[count].priority) == lane) ++count;
  } else {
    lane = lane_for(writes.front());
    while (count < writes.count && lane_for(writes[count]) == lane) ++count;
  }
  return {&stream_with_rows(id_ << kLaneBits | lane << 1 | (lane == kDefaultLane ? 1U : 0U)),
          count};
}

// A lane with more topics than it can index gets all new ones, so no other comes to that too.
Lane Destination::lane_for(const Message& write) {
  const auto key = WaitingIndex::order_key(write);
  auto chosen = lane_of(write.envelope->op, write.priority);
  for (auto& [lane, stream] : streams_) {
    if (stream.holds(key)) return lane;
    if (stream.holds_unknown_topics()) chosen = lane;
  }
  return chosen;
}

Instant Destination::used_at() const {
  Instant last{};
  for (const auto& [lane, stream] : streams_) last = std::max(last, stream.used_at());
  return last;
}

OutboxStream& Destination::stream_with_rows(std::uint64_t id) {
  const auto lane = id % 2 == 1 ? kDefaultLane : static_cast<Lane>(id % (1U << kLaneBits) / 2);
  return streams_.try_emplace(lane, node_, group_, id, lane).first->second;
}

}  // namespace blaster
