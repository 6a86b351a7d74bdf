#pragma once

#include <functional>
#include <list>
#include <optional>

#include "broker/base/loop.hpp"

namespace blaster {

// One connection's capacity, shared in turn among those who have a backlog to send over it. It
// holds no messages: whoever waits here is only a position in some log.
class SendScheduler {
 public:
  class Sender {
   public:
    explicit Sender(SendScheduler& scheduler) : scheduler_{scheduler} {}
    virtual ~Sender() { leave_line(); }
    Sender(const Sender&) = delete;
    Sender& operator=(const Sender&) = delete;

   protected:
    // Sends a small piece, and calls wait_in_line if there is more.
    virtual void send_some() = 0;
    void wait_in_line();
    void leave_line();

    SendScheduler& scheduler_;

   private:
    friend class SendScheduler;
    std::optional<std::list<Sender*>::iterator> place_;
  };

  SendScheduler(Loop& loop, std::function<bool()> congested)
      : loop_{loop}, congested_{std::move(congested)}, timer_{loop, [this] { serve(); }} {}

  bool congested() const { return congested_(); }
  void drained() {
    if (!line_.empty()) timer_.in_turn();
  }

  // Pages that are on their way from another node will be sent however full the connection is by
  // then, so only a few may be.
  void expect_page() { ++expected_pages_; }
  void page_arrived() {
    --expected_pages_;
    drained();
  }
  bool can_send() const { return expected_pages_ < kMaxExpectedPages && !congested(); }

 private:
  static constexpr int kMaxExpectedPages = 8;
  void serve();

  Loop& loop_;
  std::function<bool()> congested_;
  std::list<Sender*> line_;
  int expected_pages_ = 0;
  Timer timer_;
};

}  // namespace blaster
