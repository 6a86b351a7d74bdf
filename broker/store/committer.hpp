#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "broker/base/polling.hpp"
#include "broker/store/db_writer.hpp"
#include "broker/store/free_space.hpp"
#include "broker/store/sqlite_disk.hpp"

namespace blaster::store {

// After a failed write or sync nothing can be promised about the file, so the process ends.
[[noreturn]] void end_process(const StoreSettings& settings, const std::string& reason);

// The store's thread. It commits all waiting batches as one, and between commits it checkpoints,
// watches the disk's room, and gives free pages back. The public calls are for the core's thread.
class Committer {
 public:
  Committer(const StoreSettings& settings, const DataDir& directory, ReadGate& gate);
  // Commits what still waits, if there is room, and reports nothing more.
  ~Committer();

  void commit(std::shared_ptr<const WriteBatch> batch, std::function<void()> done);

  bool full() const { return disk_full_ || live_bytes_ >= max_bytes_; }
  std::uint64_t live_bytes() const { return live_bytes_; }
  std::uint64_t capacity_bytes() const { return std::min<std::uint64_t>(max_bytes_, disk_bytes_); }
  void set_max_bytes(std::optional<std::uint64_t> max_bytes);
  const Start& start() const { return writer_->start(); }

 private:
  using Clock = std::chrono::steady_clock;
  struct Commits {
    std::vector<std::shared_ptr<const WriteBatch>> batches;
    std::vector<std::function<void()>> callbacks;
  };

  void run();
  void serve();
  // Empty after `timeout`, or when stopping.
  Commits take(Clock::duration timeout);
  bool write_until_done(const Commits& commits);
  void report(std::vector<std::function<void()>> callbacks);
  void tidy(bool idle);
  void shrink_if_due();
  void checkpoint();
  // Returns false if `write` ran out of room.
  bool attempt(const std::function<void()>& write);
  void measure_usage();
  void measure_disk();
  void set_disk_full(bool full);

  const StoreSettings& settings_;
  const std::string database_;
  Lifetime lifetime_;

  // The store's thread only.
  Ballast ballast_;
  std::unique_ptr<DbWriter> writer_;
  Usage usage_;
  Space space_;
  Clock::time_point next_tidy_;
  Clock::time_point last_refusal_;  // When a write last ran out of room.
  Clock::time_point last_compact_;  // When the file last had few free pages.
  Polling polling_;
  bool shrinking_ = false;

  std::atomic<std::uint64_t> live_bytes_ = 0;
  std::atomic<std::uint64_t> max_bytes_ = 0;
  std::atomic<std::uint64_t> disk_bytes_ = 0;  // What the disk has for the store, less the reserve.
  std::atomic<bool> disk_full_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> has_work_ = false;  // Only a hint, to poll without the lock.

  std::mutex mutex_;
  std::condition_variable wake_;
  Commits waiting_;  // Guarded by mutex_.
  std::thread thread_;
};

}  // namespace blaster::store
