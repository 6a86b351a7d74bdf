#pragma once

#include <deque>
#include <functional>
#include <future>

#include "broker/gateway/xmlblaster/query.hpp"
#include "broker/log/slice.hpp"

namespace blaster::xmlblaster {

// Runs the filters that could take longer than a turn may, off the core's thread, in order.
class FilterThread {
 public:
  using Done = std::function<void(const Result<bool>& passes)>;

  explicit FilterThread(Loop& loop) : poll_{loop, [this] { collect(); }} {}

  // `done` is called on a later turn.
  void judge(QueryFilters filters, Slice message, Done done);

 private:
  struct Task {
    QueryFilters filters;
    Slice message;
    Done done;
  };

  void start();
  void collect();

  std::deque<Task> tasks_;  // The thread reads the first few, and changes nothing in them.
  std::future<std::vector<Result<bool>>> verdicts_;
  Timer poll_;
};

}  // namespace blaster::xmlblaster
