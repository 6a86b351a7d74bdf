#pragma once

// The records of a domain's queues. Numbers take eight bytes. This is the store's format.

#include <boost/endian/buffers.hpp>
#include <string>

#include "broker/base/keys.hpp"

namespace blaster::work {

enum class Section : char {
  aliases = 'A',    // queue, WriteId: the id of a forwarded job
  pages = 'B',      // queue, page: slots and their leases, as of some moment
  copies = 'C',     // queue, or 0: its settings, or the counters, in case their record is damaged
  expiries = 'E',   // queue, time of its `done`, job: a result, and the aliases that go with it
  lost = 'F',       // fence: a lease that ended without `done`
  changes = 'L',    // serial: slots that a commit changed
  state = 'M',      // the domain's time and counters; beside the newest changes, to share a page
  intake = 'N',     // serial: new payloads that are likely to be finished with at once
  payloads = 'P',   // queue, job: what was enqueued; with a suffix, the job's annotations
  queues = 'Q',     // queue: its name, settings and latest leases
  results = 'R',    // queue, job: what its `done` said
  schedules = 'S',  // name: what it enqueues where, and its next tick
  templates = 'T',  // name: the payload of a schedule
  deleted = 'X',    // queue: its payloads have yet to be cleared
};

// The store keeps a record up to this long beside its neighbours. A longer one has pages of its
// own, and several more change whenever it comes or goes.
constexpr std::size_t kShortRecordBytes = 900;

class Keys {
 public:
  explicit Keys(std::string prefix) : prefix_{std::move(prefix)} {}

  std::string operator()(Section section, auto... numbers) const {
    std::string key;
    key.reserve(prefix_.size() + 1 + sizeof...(numbers) * sizeof(std::uint64_t));
    key.append(prefix_).push_back(static_cast<char>(section));
    (append_number(key, numbers), ...);
    return key;
  }

  KeyRange all(Section section, auto... numbers) const {
    return starting_with((*this)(section, numbers...));
  }

 private:
  static void append_number(std::string& key, std::uint64_t number) {
    const boost::endian::big_uint64_buf_t bytes{number};
    key.append(reinterpret_cast<const char*>(bytes.data()), sizeof number);
  }

  std::string prefix_;
};

}  // namespace blaster::work
