#pragma once

#include <map>

#include "broker/domain/queues/queue_state.hpp"

namespace blaster::work {

// The payloads of new jobs in queues whose workers keep up. Those of one commit share a record,
// which is erased when the last of them is finished: most never cost the store a row of their own.
// They stay in memory meanwhile, and what is left after a second is spilled into such rows.
//
// Invariant: a job's payload is either here or in its own record, never both.
class Intake {
 public:
  static constexpr std::size_t kLongestPayload = 32 * kKiB;

  Intake(const DomainContext& context, const QueueState& queue_state);

  // The id must be the greatest so far.
  void add(const Queue& queue, JobId id, std::string_view payload);
  // Good until the next change.
  std::optional<std::string_view> find(JobId id) const;
  // Returns whether it had the job.
  bool release(JobId id);
  // Moves the job's payload, if it is here, to its own record.
  void evict(JobId id);
  bool empty() const { return chunks_.empty(); }

 private:
  struct Entry {
    JobId id = 0;
    std::uint64_t queue = 0;
    std::uint32_t offset = 0;
    std::uint32_t size = 0;
    bool live = true;
  };
  struct Chunk {
    std::string record;  // For each job the steps to its queue and id, and its sized payload.
    std::vector<Entry> entries;
    std::size_t live = 0;
    Instant born{};
    bool stored = false;

    std::string_view payload(const Entry& entry) const {
      return std::string_view{record}.substr(entry.offset, entry.size);
    }
  };
  using Chunks = std::map<JobId, Chunk>;  // By their first jobs.

  // The entry is null if the job is not here.
  static auto locate(auto& chunks, JobId id);
  bool exists(const Entry& entry) const;
  void load(JobId first, std::string_view record);
  Chunk& open_chunk(JobId id);
  void store();
  void spill(Chunks::iterator chunk);
  void erase(Chunks::iterator chunk);
  void spill_old();

  const DomainContext& context_;
  const QueueState& queue_state_;
  Chunks chunks_;
  std::size_t bytes_ = 0;
  bool storing_ = false;
  Timer aging_{context_.loop, [this] { spill_old(); }};
  Lifetime lifetime_;
};

}  // namespace blaster::work
