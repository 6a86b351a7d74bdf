#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "broker/domain/queues/job_slot.hpp"

namespace blaster::work {

struct JobPage;
struct PageSummary;

// One queue's jobs, at 16 bytes each (6 more with a `ttl`, 16 with a `key` or `unique`).
//
// They lie in id order, in pages of up to 128 that are also the unit of storage. Only each page's
// best job is sorted, so loading sorts next to nothing, and taking a job rescans one page at most.
// A page is named by a number no greater than its ids and greater than all ids before it.
class JobIndex {
 public:
  // What compact() has done.
  struct Compaction {
    std::vector<std::vector<JobSlot>> runs;  // Gone jobs; no other job lies within a run.
    std::optional<JobId> page;               // Where the remaining jobs are now.
  };

  // How much of a page is gone.
  enum class Waste { little, third, half, all };

  struct Change {
    JobId page = 0;
    bool first = false;  // Since the page was loaded or saved.
  };

  JobIndex();
  ~JobIndex();

  // Returns the job's page. The id must be the greatest so far.
  JobId append(const JobSlot& slot);
  Change update(const JobSlot& slot);
  std::optional<JobSlot> find(JobId id) const;  // Not if it is gone.

  std::optional<JobSlot> best() const;
  // The ready jobs that follow `after`, best first.
  std::vector<JobSlot> ready(std::optional<JobRank> after, std::size_t limit) const;
  // The delayed jobs that follow `after`, ranked by when they are due.
  std::vector<JobSlot> delayed(std::optional<JobRank> after, std::size_t limit) const;
  // Those with a `key` or `unique`.
  void for_each_tagged(const std::function<void(const JobSlot&)>& visit) const;
  // The jobs in that state from an id on, in id order. `dead` includes `expired`.
  std::vector<JobSlot> in_state(State state, JobId from, std::size_t limit) const;
  std::vector<JobSlot> leased() const { return in_state(State::leased, 0, count(State::leased)); }
  // One page's waiting jobs whose delay or `ttl` is over.
  std::vector<JobSlot> due(Time now) const;
  Time next_due() const { return dues_.empty() ? kNever : dues_.begin()->first; }
  // Blocked jobs count.
  Time oldest_ready() const { return ages_.empty() ? kNever : ages_.begin()->first; }

  // `dead` includes `expired`.
  std::size_t count(State state) const {
    const auto own = counts_[static_cast<std::size_t>(state)];
    return state == State::dead ? own + count(State::expired) : own;
  }

  std::size_t live() const {
    return count(State::ready) + count(State::delayed) + count(State::leased) + count(State::dead) +
           count(State::blocked);
  }
  bool empty() const { return pages_.empty(); }

  const Ranking& ranking() const { return ranking_; }
  // Also puts loaded and restored jobs in order.
  void rank(Ranking ranking);

  std::vector<JobId> page_names(JobId from = 0, std::size_t limit = SIZE_MAX) const;
  std::vector<JobSlot> save(JobId name);  // Its jobs; none if there is no such page.
  void load(JobId name, const std::vector<JobSlot>& slots);
  // The ranges of ids that lie before, between and after the pages, each without its end.
  std::vector<std::pair<JobId, JobId>> gaps() const;
  // As load(), for one job after another in the gap that starts there. Returns the job's page.
  JobId insert(const JobSlot& slot, JobId gap);
  // As update(), for recovery: nothing if the job has been reclaimed.
  std::optional<Change> restore(const JobSlot& slot);
  Waste waste(JobId name) const;
  // Drops a page's gone jobs, if it has any, and joins small neighbours.
  std::optional<Compaction> compact(JobId name);

 private:
  struct Location {
    JobPage* page = nullptr;
    std::size_t at = 0;
  };

  // A page's best job. Pages do not overlap, so another job of the same page and score can take its
  // place without changing the order.
  struct Head {
    mutable JobRank rank;
    JobPage* page = nullptr;

    bool operator<(const Head& other) const {
      return rank.score != other.rank.score ? rank.score < other.rank.score
                                            : rank.id < other.rank.id;
    }
  };

  JobPage& add_page(JobId name);
  Location locate(JobId id) const;
  JobRank bound_of(std::optional<JobRank> after, std::size_t count) const;
  void replace(const Location& location, const JobSlot& slot);
  void include(JobPage& page, const JobSlot& slot);
  void rescan(JobPage& page);
  void move_head(JobPage& page, const JobRank& best);
  void set_summary(JobPage& page, const PageSummary& summary);
  JobPage* join_previous(JobPage& page);
  std::size_t& counter(State state) { return counts_[static_cast<std::size_t>(state)]; }

  Ranking ranking_;
  absl::btree_map<JobId, std::unique_ptr<JobPage>> pages_;
  // Each page's summary, if it has such jobs.
  absl::btree_set<Head> heads_;
  absl::btree_set<std::pair<Time, JobId>> ages_;
  absl::btree_set<std::pair<Time, JobId>> dues_;
  std::array<std::size_t, static_cast<std::size_t>(State::blocked) + 1> counts_{};
};

}  // namespace blaster::work
