#pragma once

#include <map>

#include "broker/domain/queues/intake_record.hpp"
#include "broker/domain/queues/queue_state.hpp"

namespace blaster::work {

// The payloads of new jobs in queues whose workers keep up. Those of one commit share a record, so
// most never cost the store a row of their own. They stay in memory meanwhile, and what is left
// after a second is spilled into such rows.
//
// A long record whose jobs are finished stays for up to a second as a spare, and the next that
// fits takes its key and its size. The store then writes over the old pages. Freeing those and
// finding new ones would write several times as many.
//
// Invariant: an unfinished job's payload is either here or in its own record, never both.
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
  bool empty() const { return chunks_.empty() && spares_.empty(); }

 private:
  struct Entry : IntakeEntry {
    bool live = true;
  };
  struct Row {
    std::uint64_t serial = 0;
    std::size_t bytes = 0;
  };
  struct Chunk {
    ByteBuffer record;
    std::vector<Entry> entries;
    std::size_t live = 0;
    Instant born{};
    std::optional<Row> row;  // Once it is stored.

    std::string_view payload(const Entry& entry) const {
      return record.view().substr(entry.offset, entry.size);
    }
  };
  using Chunks = std::map<JobId, Chunk>;  // By their first jobs.

  // The entry is null if the job is not here.
  static auto locate(auto& chunks, JobId id);
  bool exists(const IntakeEntry& entry) const;
  void load(std::uint64_t serial, std::string_view record);
  Chunk& open_chunk(JobId id);
  void store();
  Row row_for(std::size_t bytes);
  std::string key_of(const Row& row) const;
  void spill(Chunks::iterator chunk);
  void erase(Chunks::iterator chunk, bool finished);
  void spill_old();

  const DomainContext& context_;
  const QueueState& queue_state_;
  Chunks chunks_;
  std::vector<Row> spares_;
  std::uint64_t next_serial_ = 0;
  std::size_t last_bytes_ = 0;  // Of the last record: the next is likely to need as many.
  std::size_t bytes_ = 0;
  bool storing_ = false;
  Timer aging_{context_.loop, [this] { spill_old(); }};
  Lifetime lifetime_;
};

}  // namespace blaster::work
