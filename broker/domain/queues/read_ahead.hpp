#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>

#include "broker/domain/queues/queue_state.hpp"

namespace blaster::work {

// Fetches the payloads of a queue's next best jobs before they are pulled, so that a `pull` does
// not wait for the disk. It looks about as far ahead as the queue's workers have lately got, and
// keeps a bounded number of bytes for a few seconds.
//
// Invariant: a record that is kept is the job's present one. Whoever changes or erases a payload
// calls take(), and a fetch fills only those entries that it made and that are still there.
class ReadAhead {
 public:
  ReadAhead(const DomainContext& context, const QueueState& queue_state)
      : context_{context}, queue_state_{queue_state} {}

  // The queue has handed out a job whose payload came from the store.
  void follow(const Queue& queue, std::size_t payload_bytes);
  // The payload's record, if it has arrived. The job is forgotten either way.
  std::optional<std::string> take(JobId id);
  bool has(JobId id) const {
    const auto* entry = find_or_null(entries_, id);
    return entry != nullptr && entry->record;
  }

 private:
  struct Entry {
    std::uint64_t fetch = 0;
    std::size_t bytes = 0;  // Its part of `bytes_`: without a record, the most that could come.
    std::optional<std::string> record;
  };
  struct Pace {
    std::size_t taken = 0;    // These two fade with time.
    std::size_t longest = 0;  // Of the payloads taken.
    std::size_t covered = 0;  // How many jobs the last look ahead provided for.
    std::size_t left = 0;     // To be taken before the next.

    std::size_t longest_kept() const;
    std::size_t bytes_for(const JobSlot& slot) const;
  };

  void look_ahead();
  void look_ahead(const Queue& queue, Pace& pace);
  void fetch(const Queue& queue, const Pace& pace, std::span<const JobSlot> slots);
  void keep(std::uint64_t fetch, Fetched&& records);
  void age();

  const DomainContext& context_;
  const QueueState& queue_state_;
  absl::flat_hash_map<JobId, Entry> entries_;
  absl::flat_hash_map<std::uint64_t, Pace> paces_;  // By queue, as is the next.
  std::vector<std::uint64_t> running_low_;
  std::size_t bytes_ = 0;
  std::size_t under_way_ = 0;
  std::uint64_t fetches_ = 0;
  std::uint64_t old_fetches_ = 0;  // As of the last age(), and of the one before.
  std::uint64_t older_fetches_ = 0;
  Timer looking_{context_.loop, [this] { look_ahead(); }};
  Timer aging_{context_.loop, [this] { age(); }};
  Lifetime lifetime_;
};

}  // namespace blaster::work
