#pragma once

#include <absl/container/flat_hash_map.h>

#include "broker/domain/topics/group_member.hpp"

namespace blaster {

// Which member of an ordered group has each topic, by the topic's hash.
//
// The first topics are spread evenly, and never forgotten. Of the rest, which may be endless, it
// keeps those used lately; the group must choose their members by hash, so that a forgotten one
// comes back to the same.
class TopicAffinity {
 public:
  bool spreads_evenly(std::uint64_t topic) const {
    return first_.size() < JoinTerms::kMaxTopics || first_.contains(topic);
  }

  // 0 for a topic that it does not know. The reference is good until the next call.
  std::uint64_t& member_of(std::uint64_t topic, std::size_t most_recent) {
    if (const auto found = first_.find(topic); found != first_.end()) return found->second;
    if (first_.size() < JoinTerms::kMaxTopics) return first_[topic];
    if (recent_.size() >= most_recent) older_ = std::exchange(recent_, {});
    const auto [found, added] = recent_.try_emplace(topic);
    if (const auto before = added ? older_.find(topic) : older_.end(); before != older_.end()) {
      found->second = before->second;
    }
    return found->second;
  }

 private:
  using Members = absl::flat_hash_map<std::uint64_t, std::uint64_t>;
  Members first_;
  Members recent_;
  Members older_;
};

}  // namespace blaster
