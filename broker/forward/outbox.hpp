#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>

#include "broker/forward/outbox_stream.hpp"

namespace blaster {

// The node's outbox streams: one for each domain and partition that it has written to, and one
// more for each rule on content. A stream keeps its name when its route changes, and so its order.
class Outbox {
 public:
  explicit Outbox(ForwardContext& node) : node_{node} { recover(); }

  // The stream for a write that takes this upstream. Null if it can go straight into a domain here.
  Result<OutboxStream*> stream_for(const Envelope& envelope, const Upstream& upstream);
  // Whether the writes of a partition are waiting for its master.
  bool is_cut_off(const std::string& domain, std::uint32_t partition) const;
  // Takes writes that are marked as dirty reads here off the front. One comes alone, and without
  // the mark, if another under its `dedupe` key has lately been a dirty read.
  Slice take_dirty(Slice& writes);

  // Gives up the writes that wait for the domain, and returns their number.
  std::int64_t discard(const std::string& domain, const Error& reason);

  void reloaded() {
    for (const auto& [id, stream] : streams_) stream->reroute();
  }
  void store_all() {
    for (const auto& [id, stream] : streams_) stream->store_all();
  }

  // Some writes may yet be confirmed without anything being repaired.
  bool flowing() const {
    return std::ranges::any_of(streams_, [](const auto& entry) {
      return entry.second->size() > 0 && !entry.second->cut_off();
    });
  }

  std::int64_t queued_for(std::string_view peer) const;
  std::vector<OutboxStatus> backlogs() const;  // One for each domain and next hop.

 private:
  std::uint64_t stream_id(const DomainId& domain, const Upstream* by_content) const;
  Fault check_capacity(const std::string& domain) const;
  void recover();
  bool is_repeat(const Message& write);

  ForwardContext& node_;
  std::size_t bytes_ = 0;
  std::map<std::uint64_t, std::unique_ptr<OutboxStream>> streams_;
  absl::flat_hash_map<std::string, WriteId> dirty_mids_;
  std::deque<std::string> dirty_order_;
};

}  // namespace blaster
