#pragma once

// The records of a domain's queues. Numbers take eight bytes. This is the store's format.

#include <string>

#include "broker/base/keys.hpp"

namespace blaster::work {

enum class Section : char {
  aliases = 'A',   // queue, WriteId: the id of a forwarded job
  pages = 'B',     // queue, page: slots and their leases, as of some moment
  lost = 'F',      // fence: a lease that ended without `done`
  changes = 'L',   // serial: the slots that one commit changed
  state = 'M',     // the domain's time and counters; beside the newest changes, to share a page
  payloads = 'P',  // queue, job: what was enqueued; with a suffix, the job's annotations
  queues = 'Q',    // queue: its name and settings
  deleted = 'X',   // queue: its payloads have yet to be cleared
};

class Keys {
 public:
  explicit Keys(std::string prefix) : prefix_{std::move(prefix)} {}

  std::string operator()(Section section, auto... numbers) const {
    auto key = prefix_ + static_cast<char>(section);
    ((key = numbered(key, numbers)), ...);
    return key;
  }

  KeyRange all(Section section, auto... numbers) const {
    return starting_with((*this)(section, numbers...));
  }

 private:
  std::string prefix_;
};

}  // namespace blaster::work
