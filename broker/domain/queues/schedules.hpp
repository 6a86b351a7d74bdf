#pragma once

#include <map>
#include <set>

#include "broker/domain/queues/jobs.hpp"

namespace blaster::work {

// A domain's schedules. Their payloads stay on disk.
//
// Invariant: a tick's job and the time of the next tick are written together, so whoever recovers
// the domain finds both or neither. The next tick is always the first after the present, which is
// why missed ones make one job.
class Schedules {
 public:
  Schedules(const DomainContext& context, Jobs& jobs);

  Reply declare(Command& command);
  Reply remove(const Command& command);
  Reply list(const Command& command) const;
  bool empty() const { return schedules_.empty(); }
  std::int64_t jobs_made() const { return jobs_made_; }  // In this run.

 private:
  struct Schedule {
    std::string queue;
    std::string cron;
    std::string timezone;
    std::int64_t every = 0;
    std::int32_t priority = 0;
    std::optional<std::int64_t> ttl;
    std::int64_t next = 0;                // Wall time for `cron`, and the domain's for `every`.
    std::int64_t since = 0;               // The wall time from which `next` was reckoned.
    Time retry = 0;                       // Not stored. When to try again a tick that has failed.
    std::optional<std::string> rationed;  // Who declared it, if that user has a quota.

    bool ticks_like(const Schedule& other) const {
      return cron == other.cron && timezone == other.timezone && every == other.every;
    }
    static void fields(auto& self, auto&& visit) {
      visit(1, "queue", self.queue);
      visit(2, "cron", self.cron);
      visit(3, "timezone", self.timezone);
      visit(4, "every", self.every);
      visit(5, "priority", self.priority);
      visit(6, "ttl", self.ttl);
      visit(7, "next", self.next);
      visit(8, "since", self.since);
      visit(10, "rationed", self.rationed);
    }
  };
  using Table = std::map<std::string, Schedule, std::less<>>;
  using Entry = Table::value_type;
  using Agenda = std::set<std::pair<std::int64_t, std::string_view>>;

  std::string key(Section section, std::string_view name) const {
    return queue_state_.keys()(section).append(name);
  }
  Agenda& agenda_of(const Schedule& schedule) { return schedule.every == 0 ? by_wall_ : by_time_; }
  std::int64_t wall_of_next(const Schedule& schedule) const;
  Result<std::int64_t> tick_after_now(const Schedule& schedule) const;
  bool has_payload(std::string_view name, std::string_view payload) const;
  Fault check_room(const Command& command, bool is_new) const;
  void enter(const Entry& entry);
  void leave(const Entry& entry);
  void save(Entry& entry, std::int64_t next);
  Fault enqueue(const Entry& entry);
  void tick(Entry& entry);
  void follow_wall_back();
  void run_clock();
  void set_clock();

  const DomainContext& context_;
  Jobs& jobs_;
  QueueState& queue_state_;
  Table schedules_;
  Agenda by_wall_;  // Each schedule is in one of these three.
  Agenda by_time_;
  Agenda overdue_;  // By the domain's time of the next try.
  std::int64_t latest_since_ = 0;
  std::int64_t jobs_made_ = 0;
  Timer clock_{context_.loop, [this] { run_clock(); }};
};

}  // namespace blaster::work
