#pragma once

#include <absl/container/flat_hash_map.h>

#include "broker/session/work/proxy_context.hpp"

namespace blaster::work {

// The jobs that this node's connections are working on, as far as it has seen. A job that is
// finished through another node counts until its lease would have run out.
//
// On a thin line, a job can take longer to reach its worker than its lease lasts, and an `extend`
// can wait as long behind an upload. So a connection is probed when half of a lease has passed. If
// bytes move, but the probe is still held up at three quarters, the node extends the lease itself.
class ActiveJobs {
 public:
  // One connection's share. `cleared` is called when it falls to nothing, and is empty once the
  // connection is gone.
  struct Share {
    std::size_t jobs = 0;
    std::function<void()> cleared;
    // These two may be used only while `cleared` is set.
    const ClientEvents* client = nullptr;
    std::function<void(const std::string& receipt, Millis lease)> extend;
    Instant probed{};  // One probe serves all that fall due in a sweep.
    std::uint32_t probe = 0;
  };

  explicit ActiveJobs(Loop& loop) : loop_{loop} {}

  // A receipt that is known already stays in its share.
  void hold(std::string_view receipt, const std::shared_ptr<Share>& share, Millis lease);
  void drop(std::size_t receipt);
  static std::size_t key(std::string_view receipt) {
    return std::hash<std::string_view>{}(receipt);
  }

 private:
  struct Held {
    std::shared_ptr<Share> share;
    std::string receipt;
    Millis lease{};
    Instant until{};
    std::uint32_t probe = 0;  // None yet in this term.
  };
  using Table = absl::flat_hash_map<std::size_t, Held>;

  void erase(Table::iterator held_job);
  void sweep();
  static bool needs_extending(Held& held, Instant now);

  Loop& loop_;
  Table held_;
  Timer sweep_{loop_, [this] { sweep(); }};
};

}  // namespace blaster::work
