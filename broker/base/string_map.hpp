#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <string_view>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace blaster {

// Clients choose the names that are hashed, so the seed is one that they cannot know.
struct StringHash {
  using is_transparent = void;
  static inline const std::uint64_t seed = absl::Hash<int>{}(0);
  std::size_t operator()(std::string_view text) const {
    return XXH3_64bits_withSeed(text.data(), text.size(), seed);
  }
};

// Takes a std::string_view for a key, which Debian's Abseil by itself does not.
template <class T, class Key = std::string>
using StringMap = absl::flat_hash_map<Key, T, StringHash, std::equal_to<>>;

// What texts came to, where working that out is slow and they tend to recur. When they have taken
// a few MiB, all are forgotten.
template <class T>
class Memo {
 public:
  // The result is good until the next call. If `work_out` throws, nothing is remembered.
  const T& recall(std::string_view text, auto&& work_out) {
    if (const auto found = known_.find(text); found != known_.end()) return found->second;
    if ((bytes_ += text.size() + sizeof(std::string) + sizeof(T)) > std::size_t{4} << 20) {
      known_.clear();
      bytes_ = 0;
    }
    return known_.emplace(text, work_out(text)).first->second;
  }

 private:
  StringMap<T> known_;
  std::size_t bytes_ = 0;
};

}  // namespace blaster
