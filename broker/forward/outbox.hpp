#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>

#include "broker/forward/outbox_stream.hpp"

namespace blaster {

// The node's outbox streams: one for each domain and partition that it has written to, and one
// more for each rule on content. A stream keeps its name when its route changes, and so its order.
class Outbox {
 public:
  explicit Outbox(NodeContext& node);

  // The stream for a write that takes this upstream. Null if it can go straight into a domain here.
  Result<OutboxStream*> stream_for(const Envelope& envelope, const Upstream& upstream);
  // Whether the writes of a partition are waiting for its master.
  bool is_cut_off(const std::string& domain, std::uint32_t partition) const;
  // For a write that is marked as a dirty read here. Takes the mark off, and returns true, if
  // another under its `dedupe` key has lately been one.
  bool quieten_repeat(Message& write);

  void reloaded();
  void store_all();
  // Some writes may yet be confirmed without anything being repaired.
  bool flowing() const;
  std::int64_t queued_for(std::string_view peer) const;

 private:
  std::uint64_t stream_id(const DomainId& domain, const Upstream* by_content) const;
  Fault check_capacity(const std::string& domain) const;
  void recover();

  NodeContext& node_;
  std::size_t bytes_ = 0;
  std::map<std::uint64_t, std::unique_ptr<OutboxStream>> streams_;
  absl::flat_hash_map<std::string, WriteId> dirty_mids_;
  std::deque<std::string> dirty_order_;
};

}  // namespace blaster
