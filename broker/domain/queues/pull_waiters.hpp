#pragma once

#include <list>
#include <map>
#include <unordered_map>

#include "broker/domain/queues/job_picker.hpp"

namespace blaster::work {

// The commands that wait for work, in a list for each queue, served in the order of their arrival.
//
// A watch stands for an entry node's idle workers. It is answered with as many wake-ups as there
// are ready jobs that no earlier wake-up was for. A pull redeems one; one that is not redeemed
// lapses, and goes to the next watch.
class PullWaiters {
 public:
  PullWaiters(const DomainContext& context, JobPicker& picker)
      : context_{context}, picker_{picker} {}

  // A `pull`, `inbox`, `elect` or `result`.
  void ask(Command&& command, Responder respond);
  void watch(Command&& command, std::int64_t unused, Responder respond);

  void offered(const std::string& key);
  bool awaits(JobId id) const {
    return awaited_results_ != 0 && lists_.contains(JobPicker::key_of_job(id));
  }
  // Has those look again who wait for the result of that job, or of any.
  void ended(JobId id) {
    if (awaited_results_ != 0) offered(JobPicker::key_of_job(id));
  }
  void many_ended();
  // Hands out what has been offered. Due before any command, which would otherwise overtake those
  // that wait.
  void serve();
  // Sends away the commands of connections that no longer wait for them.
  void dismiss(const LeaseOwnerRange& owners, std::optional<Op> only = std::nullopt);
  void dismiss(Responder respond);  // The same for one that has yet to be asked.

  bool empty() const { return waiters_.empty(); }

 private:
  using WaiterId = std::pair<LeaseOwner, std::uint64_t>;
  using Fifo = std::list<WaiterId>;
  struct WaitList {
    Fifo pulls;
    Fifo watches;
    std::size_t woken = 0;  // Wake-ups that are neither redeemed nor lapsed.
    Instant lapse{};
    bool offered = false;
  };
  struct Waiter {
    Command command;
    Responder respond;
    Names keys;
    std::vector<Fifo::iterator> positions;  // One for each key.
    Instant until{};

    bool watches() const { return command.request.op == Op::work_notice; }
  };

  void enter(Waiter&& waiter);
  void leave(WaiterId id, Reply&& reply);
  JobPicker::Offer attempt(Command& command, Names& keys);
  void give_up(WaiterId id);
  void serve_list(const std::string& key, std::size_t& budget);
  void redeem(const Names& keys, std::size_t count);
  void erase_if_unused(const std::string& key);
  void run_clock();
  void send_answers();

  const DomainContext& context_;
  JobPicker& picker_;
  std::map<WaiterId, Waiter> waiters_;
  std::uint64_t last_number_ = 0;
  std::size_t awaited_results_ = 0;
  std::unordered_map<std::string, WaitList> lists_;
  std::deque<std::string> offered_;
  absl::btree_set<std::pair<Instant, WaiterId>> deadlines_;
  absl::btree_set<std::pair<Instant, std::string>> lapses_;
  Instant next_purge_{};
  // An answer may lead straight to another command, so none is sent while lists are being walked.
  std::vector<std::pair<Responder, Reply>> answers_;
  Timer server_{context_.loop, [this] { serve(); }};
  Timer clock_{context_.loop, [this] { run_clock(); }};
};

}  // namespace blaster::work
