#pragma once

#include <deque>
#include <string>

#include "broker/base/disk.hpp"

namespace blaster::replica {

// Goes through domains' records a piece at a time, while they keep changing.
class Scanner {
 public:
  void add(const std::string& prefix);
  bool done() const { return ranges_.empty(); }

  // About `bytes` of records, as a batch that replaces whatever lies between the last piece and
  // the next. Throws Damaged.
  WriteBatch next(const RecordSource& records, std::size_t bytes);

 private:
  std::deque<KeyRange> ranges_;
};

}  // namespace blaster::replica
