#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "broker/store/read_gate.hpp"
#include "broker/store/sqlite_disk.hpp"

namespace blaster::store {

// The threads behind Disk::fetch. There are several, because a disk serves scattered reads faster
// side by side. They report no error: whoever needs a record that they left out reads it again.
class Fetcher {
 public:
  Fetcher(const StoreSettings& settings, const std::string& database, ReadGate& gate);

  // For the core's thread.
  void fetch(Fetch wanted);

 private:
  class Lookup;
  struct Waiting {
    Fetch fetch;
    std::chrono::steady_clock::time_point since;
  };

  void serve(Lookup& lookup, Millis delay, const std::stop_token& stop);
  std::optional<Fetch> take(Millis delay, const std::stop_token& stop);

  const StoreSettings& settings_;
  Lifetime lifetime_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<Waiting> waiting_;  // Guarded by mutex_.
  std::vector<std::jthread> threads_;
};

}  // namespace blaster::store
