#pragma once

#include <deque>
#include <string>

#include "broker/base/keys.hpp"

namespace blaster::replica {

// Goes through domains' records a piece at a time, while they keep changing.
class DomainScanner {
 public:
  void add(const std::string& prefix) { ranges_.push_back(starting_with(prefix)); }
  bool done() const { return ranges_.empty(); }

  // About `bytes` of records, as a batch that replaces whatever lies between the last piece and
  // the next. Throws Damaged.
  WriteBatch next(const RecordSource& records, std::size_t bytes) {
    WriteBatch piece;
    while (!done() && piece.bytes() < bytes) {
      auto covered = ranges_.front();
      std::vector<std::pair<std::string, std::string>> found;
      auto size = piece.bytes();
      records.scan(ranges_.front(), [&](std::string_view key, std::string_view value) {
        found.emplace_back(key, value);
        size += key.size() + value.size() + sizeof(found.back());
        if (size >= bytes) covered.to = std::string{key} + '\0';
        return size < bytes;
      });
      ranges_.front().from = covered.to;
      if (covered.to >= ranges_.front().to) ranges_.pop_front();
      piece.clear(std::move(covered));
      for (auto& [key, value] : found) piece.put(std::move(key), std::move(value));
    }
    return piece;
  }

 private:
  std::deque<KeyRange> ranges_;
};

}  // namespace blaster::replica
