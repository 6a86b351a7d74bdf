#pragma once

#include "broker/base/string_map.hpp"
#include "broker/log/message.hpp"

namespace blaster {

// The last write under each key among those that wait in one stream. A key is a digest, so an entry
// is small however long the names are; it is too wide for two to meet by chance.
class WaitingIndex {
 public:
  using Key = std::pair<std::uint64_t, std::uint64_t>;
  struct Entry {
    std::uint64_t number = 0;
    std::size_t payload_bytes = 0;
  };

  // Writes with the same keep their order: those to one topic, queue or inbox.
  static Key order_key(const Message& write) {
    const auto& envelope = *write.envelope;
    return digest(envelope.op == Op::send ? std::string_view{envelope.to} : write.topic,
                  StringHash::seed + static_cast<std::uint64_t>(envelope.op));
  }
  // A publish can stand in for an earlier one with the same: the master would keep both alike, and
  // take the same `meta` from them.
  static Key value_key(const Message& write) {
    const auto& envelope = *write.envelope;
    const auto keeping = binary::flag(envelope.persistent, 1) | binary::flag(envelope.transient, 2);
    return digest(write.topic, StringHash{}(write.fields().meta) + keeping);
  }

  // Its number is 0 if there is none.
  Entry find(const Key& key) const {
    const auto found = entries_.find(key);
    return found == entries_.end() || found->second.number <= released_ ? Entry{} : found->second;
  }

  // Returns false if there is no room for another key.
  bool put(const Key& key, Entry entry) {
    if (++puts_ > entries_.size() / 2 + kSmall) prune();
    if (entries_.size() >= kMaxKeys && !entries_.contains(key)) return false;
    entries_[key] = entry;
    last_ = entry.number;
    return true;
  }

  // The writes up to here wait no longer.
  void release_through(std::uint64_t number) {
    released_ = number;
    if (last_ <= number && !entries_.empty()) entries_ = Entries{};
  }

 private:
  using Entries = absl::flat_hash_map<Key, Entry>;
  static constexpr std::size_t kMaxKeys = 900'000;  // The table then takes 33 MiB.
  static constexpr std::size_t kSmall = 1024;

  static Key digest(std::string_view text, std::uint64_t seed) {
    const auto hash = XXH3_128bits_withSeed(text.data(), text.size(), seed);
    return {hash.high64, hash.low64};
  }

  void prune() {
    puts_ = 0;
    absl::erase_if(entries_, [this](const auto& one) { return one.second.number <= released_; });
  }

  Entries entries_;
  std::uint64_t released_ = 0;
  std::uint64_t last_ = 0;
  std::size_t puts_ = 0;  // Since it was last pruned.
};

}  // namespace blaster
