#pragma once

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>

#include "broker/base/loop.hpp"
#include "broker/replica/coordinator.hpp"

namespace blaster::test {

// etcd in simulated time. Requests and answers take a while; with faults, a request is lost, takes
// effect unanswered, or takes effect long after its caller has been told of an error.
class SimCoordinator {
 public:
  explicit SimCoordinator(std::uint64_t seed) : random_{seed} {}

  // A node's way to it. Answers come from timers of that node's loop, so a paused node gets them
  // late. Destroy it with the node, before the loop; requests on their way still arrive.
  class Client final : public Coordinator {
   public:
    Client(SimCoordinator& server, Loop& loop);
    void read(const std::string& group, Answer answer) override;
    void swap(const std::string& group, std::int64_t expected, std::string value,
              Answer answer) override;

    bool cut_off = false;
    // The next swap takes effect unanswered, and the node is cut off from then on.
    bool cut_off_at_swap = false;

   private:
    void call(std::function<Versioned()> request, Answer answer, bool last_call);
    void answer_at(Instant when, const Answer& answer, const Result<Versioned>& result);
    void deliver();

    SimCoordinator& server_;
    Loop& loop_;
    std::multimap<Instant, std::function<void()>> answers_;
    Timer timer_;
    Lifetime lifetime_;
  };

  // Serves the requests that have arrived by `now`. Call it whenever time moves.
  void run(Instant now);
  std::optional<Instant> next() const;

  // What an operator does with etcdctl.
  Versioned get(const std::string& group) const;
  void put(const std::string& group, std::string value);
  void erase(const std::string& group) { records_.erase(group); }

  bool down = false;
  bool full = false;  // It answers reads, and refuses swaps.
  int fault_percent = 0;

 private:
  Duration up_to(Duration limit);

  std::mt19937_64 random_;
  std::map<std::string, Versioned> records_;
  std::int64_t revision_ = 0;
  std::multimap<Instant, std::function<void(Instant)>> requests_;
};

}  // namespace blaster::test
