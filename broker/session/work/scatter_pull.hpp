#pragma once

#include <deque>
#include <set>

#include "broker/session/work/queue_rooms.hpp"
#include "broker/session/work/wakeups.hpp"

namespace blaster::work {

// A `pull` from several partitions. It asks each what it could give, then takes from each its share
// of the best, so nothing is leased that is not delivered. With nothing to take, it sleeps until
// woken and begins again.
//
// A `rate` or `concurrency` holds for all partitions together, and their masters do not talk to
// each other. So a pull that has taken jobs of such a queue asks all partitions once more, and
// hands back those that are too many. Of any pulls that race, the last to take sees the leases of
// all.
class ScatterPull {
 public:
  // Partitions that have lately not answered in time. Pulls ask them but do not wait for them.
  using SlowPartitions = std::shared_ptr<std::set<DomainId>>;

  // `placed` is called once the pull has had its turn at every master, so that later commands
  // cannot overtake it; `done` is called after that, and may destroy this.
  ScatterPull(const QueueProxyContext& context, Wakeups& wakeups, SlowPartitions slow_partitions,
              Command command, std::function<void()> placed, std::function<void(Reply&&)> done);

 private:
  struct Survey {
    std::vector<std::uint32_t> partitions;
    std::vector<std::optional<Reply>> replies;
    Instant deadline{};
  };
  enum class Stage { asleep, surveying, taking, verifying };

  void act();
  void survey(Stage stage = Stage::surveying);
  bool survey_complete();
  std::vector<std::pair<PreviewedJob, std::uint32_t>> read_survey();
  void take();
  Command pull_from(std::uint32_t partition) const;
  void collect();
  bool note_borrowed();
  void verify();
  void hand_back(const Job& job);
  void deliver();
  void sleep_until(Instant time);
  void found_nothing(bool outrun);
  void finish(Reply reply);

  const QueueProxyContext& context_;
  Wakeups& wakeups_;
  SlowPartitions slow_partitions_;
  Command command_;
  std::function<void()> placed_;
  std::function<void(Reply&&)> done_;
  Instant until_;

  Stage stage_ = Stage::asleep;
  int times_outrun_ = 0;
  std::shared_ptr<Survey> survey_;
  std::vector<std::size_t> order_;  // For each job to take, best first, the command that takes it.
  std::vector<Reply> taken_;
  std::vector<Job> jobs_;          // Taken, best first.
  std::set<std::string> limited_;  // Those of their queues that have a limit.
  Names borrowed_;                 // Those in which it has taken a partition over its share.
  QueueRooms rooms_;               // As of the last survey, as are the next three.
  bool reached_ = false;
  bool held_back_ = false;  // It showed jobs for which a limit had no room.
  std::optional<std::int64_t> retry_in_;
  std::deque<Wakeups::IdleWaiter> waiters_;
  Timer timer_{context_.loop, [this] { act(); }};
  Lifetime lifetime_;
};

}  // namespace blaster::work
