#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>

#include "broker/forward/conditional_topics.hpp"
#include "broker/forward/destination.hpp"

namespace blaster {

// The node's destinations: one for each domain and partition that it has written to, and one
// more for each rule on content. A stream keeps its name when its route changes, and so its order.
// At `limits/domains`, the longest unused make way. A successor's streams have other names, since
// their numbers start afresh.
class Outbox {
 public:
  explicit Outbox(ForwardContext& node) : node_{node} { recover(); }

  // For a write that takes this upstream. Null if it can go straight into a domain here. The
  // result is good while the node's `generation` stays the same.
  Result<Destination*> destination_for(const Envelope& envelope, const Upstream& upstream);
  // Whether the writes of a partition are waiting for its master.
  bool is_cut_off(const std::string& domain, std::uint32_t partition) const;
  // Takes writes that are marked as dirty reads here off the front. They come without the mark if
  // their topic is conditional, or another under their `dedupe` key has lately been a dirty read.
  Slice take_dirty(Slice& writes);

  // Gives up the writes that wait for the domain, and returns their number.
  std::int64_t discard(const std::string& domain, const Error& reason);

  void reloaded() {
    for_each_stream(*this, [](OutboxStream& stream) { stream.reroute(); });
  }
  void store_all() {
    for_each_stream(*this, [](OutboxStream& stream) { stream.store_all(); });
  }

  // Some writes may yet be confirmed without anything being repaired.
  bool flowing() const {
    return std::ranges::any_of(
        destinations_, [](const auto& one) { return one.second.any(&OutboxStream::flowing); });
  }

  std::int64_t queued_for(std::string_view peer) const;
  std::vector<OutboxStatus> backlogs() const;  // One for each domain and next hop.

 private:
  template <class Self, class Visit>
  static void for_each_stream(Self& self, Visit&& visit) {
    for (auto& [id, destination] : self.destinations_) {
      for (auto& [lane, stream] : destination.streams()) visit(stream);
    }
  }
  Destination& open(std::uint64_t id, DomainId domain, bool by_content);
  std::uint64_t destination_id(const DomainId& domain, const Upstream* by_content) const;
  Fault make_room_for(const std::string& domain);
  bool reclaim(std::vector<std::uint64_t> ids);
  void recover();
  void recall_dirty(Slice writes);
  bool is_repeat(const Message& write);

  ForwardContext& node_;
  std::size_t bytes_ = 0;
  std::uint64_t era_ = 0;  // How often destinations have been reclaimed.
  std::map<std::uint64_t, Destination> destinations_;
  absl::flat_hash_map<std::string, WriteId> dirty_mids_;
  std::deque<std::string> dirty_order_;
  ConditionalTopics conditional_;
};

}  // namespace blaster
