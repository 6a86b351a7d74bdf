#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <deque>
#include <utility>

#include "broker/base/command.hpp"
#include "broker/domain/queues/leases.hpp"
#include "broker/domain/queues/queue.hpp"
#include "broker/domain/queues/sections.hpp"
#include "broker/domain/queues/slot_codec.hpp"

namespace blaster::work {

// A domain's queues, slots, leases and time, and the records from which they are recovered.
//
// A new job's page is written with it. Every later change of a slot goes to a log,
// since priority order scatters changes over all pages. When the log has grown, a
// sweep rewrites the pages that it touches and drops it. Finished jobs' payloads are reclaimed
// once they are half of their page: at the pace of new jobs, and in a lull all but the newest.
//
// Invariant: replaying the whole log over the stored pages gives the present state, because an
// entry holds a slot's whole value and the log holds every change since its first.
class QueueState {
 public:
  using Queues = absl::btree_map<std::string_view, std::unique_ptr<Queue>>;

  explicit QueueState(const DomainContext& context);
  // The start met a damaged record. Jobs that it has rebuilt from their payloads are dead, and have
  // the time 0. The turns of keys may be wrong.
  bool damaged() const { return damaged_; }

  Time now() const {
    return started_time_ + std::chrono::floor<Millis>(context_.loop.now() - started_).count();
  }
  // Never early.
  Time after(std::int64_t millis) const {
    return started_time_ + std::chrono::ceil<Millis>(context_.loop.now() - started_).count() +
           millis;
  }
  std::int64_t wall_of(Time time) const { return context_.loop.wall_millis() + time - now(); }
  Instant instant_of(Time time) const { return started_ + Millis{time - started_time_}; }
  Time recorded_time() const { return counters_.time; }
  // The wall clock has stepped since, so a start would misjudge how long the domain was down.
  bool wall_clock_stepped() const;
  // Records the time, if nothing else, with the next commit.
  void touch();

  Queue* find(std::string_view key) const { return find_or_default(by_key_, key); }
  Queue* find(std::uint64_t number) const { return find_or_default(by_number_, number); }
  const Queues& queues() const { return queues_; }
  Queue& create(std::string key);
  void save_settings(Queue& queue);
  // With the next commit, however often it is asked for.
  void save_soon(const Queue& queue);
  // With its jobs. Their leases must have been ended.
  void destroy(Queue& queue);

  JobId take_ids(std::uint64_t count) {
    return std::exchange(counters_.ids, counters_.ids + count) + 1;
  }
  JobId next_id() const { return counters_.ids + 1; }
  void add(Queue& queue, const JobSlot& slot);
  // A leased slot needs its lease, which is moved from; any other loses it.
  void change(Queue& queue, const JobSlot& slot, Lease* lease = nullptr);
  std::size_t jobs() const { return jobs_; }
  const Leases& leases() const { return leases_; }

  // The queue whose next delay or `ttl` ends first.
  Time next_due() const { return by_due_.empty() ? kNever : by_due_.begin()->first; }
  Queue& next_due_queue() const { return *find(by_due_.begin()->second); }

  // Only the leases that ended without `done` are remembered: they are few. Any other fence that is
  // neither running nor forgotten() was therefore accepted.
  std::uint64_t take_fence() { return ++counters_.fences; }
  std::uint64_t last_fence() const { return counters_.fences; }
  void record_loss(const Lease& lease);
  void erase_loss(std::uint64_t fence) { context_.journal.erase(keys_(Section::lost, fence)); }
  std::optional<std::uint64_t> queue_of_loss(std::uint64_t fence) const;
  bool forgotten(std::uint64_t fence) const {
    return fence < counters_.remembered_from || fence > counters_.fences ||
           (fence > fences_before_start_ && fence <= fences_at_start_);
  }
  const std::string& secret() const { return counters_.secret; }

  const Keys& keys() const { return keys_; }
  bool idle() const { return !touched_ && !sweep_ && deleted_.empty(); }

 private:
  struct Counters {
    Time time = 0;
    std::uint64_t ids = 0;
    std::uint64_t fences = 0;
    std::string secret;
    std::uint64_t remembered_from = 0;
    std::uint64_t losses_from = 0;  // The fence from which `losses` counts.
    std::uint64_t losses = 0;
    std::int64_t wall = 0;  // At `time`. Format 1 has none.

    static void fields(auto& self, auto&& visit) {
      visit(1, "time", self.time);
      visit(2, "ids", self.ids);
      visit(3, "fences", self.fences);
      visit(4, "secret", self.secret);
      visit(5, "rememberedFrom", self.remembered_from);
      visit(6, "lossesFrom", self.losses_from);
      visit(7, "losses", self.losses);
      visit(8, "wall", self.wall);
    }
  };
  using PageName = std::pair<std::uint64_t, JobId>;  // With its queue's number.
  using PageNames = absl::btree_set<PageName>;
  struct Sweep {
    PageNames left;
    std::uint64_t log_end = 0;
    std::size_t resumes_at = 0;  // The weight of the new log at which more pages are due.
  };
  struct Deleted {
    std::uint64_t queue = 0;
    std::vector<JobId> cuts;  // Where to cut its payloads into pieces, descending.
  };
  using RecordVisitor = std::function<void(std::string_view key, std::string_view value)>;
  using FoundSlots = absl::btree_map<JobId, JobSlot>;

  static constexpr std::uint64_t kCountersCopy = 0;  // No queue has this number.
  static constexpr std::size_t kLogRecordWeight = 8;
  static constexpr Millis kLull{20};

  // These are in queue_recovery.cpp.
  void leap_ahead();
  std::optional<std::string> read_sound(const std::string& key);
  // Returns the keys of its damaged records, if it met any damage.
  std::optional<Names> read_section(Section section, const RecordVisitor& visit);
  void recover();
  void recover_queues();
  void recover_pages();
  void load_page(std::string_view key, std::string_view value, std::vector<JobSlot>& slots);
  void salvage(Queue& queue, FoundSlots found);
  void recover_log();
  void replay(std::string_view changes);
  void finish_recovery(Queue& queue);
  void catch_up_with(const Queue& queue);

  void record_time();
  Queue& adopt(std::unique_ptr<Queue> queue);
  void reschedule(Queue& queue, Time due);

  void flush();
  void write_changes();
  void write_settings(const Queue& queue, Section section);
  void write_counters();
  bool has_backlog() const;
  void reclaim();
  bool is_new(const PageName& name) const;
  std::optional<PageName> next_to_compact() const;
  void tidy_in_lull();
  std::size_t compact_from(const PageName& first);
  std::size_t compact(const PageName& name);
  void write_page(const PageName& name);
  bool sweep_due() const { return sweep_ && log_weight_ >= sweep_->resumes_at; }
  void sweep();
  void clear_deleted();

  const DomainContext& context_;
  Keys keys_;
  Counters counters_;
  std::uint64_t fences_before_start_ = 0;
  std::uint64_t fences_at_start_ = 0;
  bool damaged_ = false;
  bool copy_counters_ = true;  // Once in each run.
  bool copy_queues_ = false;   // The store has none yet.
  Instant started_;
  Time started_time_ = 1;  // So that a bucket can be dated before any BucketSchedule starts.

  Queues queues_;
  absl::flat_hash_map<std::string_view, Queue*> by_key_;
  absl::flat_hash_map<std::uint64_t, Queue*> by_number_;
  absl::btree_set<std::pair<Time, std::uint64_t>> by_due_;
  Leases leases_;
  std::size_t jobs_ = 0;

  bool touched_ = false;
  SlotWriter changes_;  // For the open batch, as are the next three.
  absl::btree_set<std::uint64_t> unsaved_;
  PageNames to_write_;
  std::vector<PageName> thinned_;
  PageNames sparse_;              // Half gone, and waiting to be compacted.
  std::int64_t reclaimable_ = 0;  // How many of their payloads the next commit may erase.
  // Changed in the log since they were written, unless the sweep has them left. Only pages that
  // still exist, since each puts off the next sweep.
  PageNames stale_;
  std::uint64_t log_end_ = 0;
  std::size_t log_weight_ = 0;
  std::optional<Sweep> sweep_;
  std::deque<Deleted> deleted_;
  Timer chores_{context_.loop, [this] { touch(); }};
  Timer lull_{context_.loop, [this] { tidy_in_lull(); }};
  Lifetime lifetime_;
};

}  // namespace blaster::work
