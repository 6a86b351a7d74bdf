#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "client/wire/error.hpp"

namespace blaster {

// A group's record as the coordinator holds it. Revision 0: there is none.
struct Versioned {
  std::string value;
  std::int64_t revision = 0;
};

// A linearizable store of one small record per group: etcd, or the simulator's.
//
// Each call answers once, on a later turn of the core's thread. An error settles nothing: the swap
// may have happened, or may still happen.
class Coordinator {
 public:
  using Answer = std::function<void(Result<Versioned>)>;

  // No record has this revision, so a swap that expects it only shows whether writes are taken.
  static constexpr std::int64_t kNoRevision = -1;

  virtual ~Coordinator() = default;
  virtual void read(const std::string& group, Answer answer) = 0;
  // Stores `value` if the revision is still `expected`. Answers with the record as it then is.
  virtual void swap(const std::string& group, std::int64_t expected, std::string value,
                    Answer answer) = 0;
};

}  // namespace blaster
