#pragma once

#include <deque>
#include <map>
#include <set>

#include "broker/base/disk.hpp"

namespace blaster::test {

// A disk whose commits wait until the test syncs them, and are lost if the power fails first.
class MemoryDisk : public Disk {
 public:
  explicit MemoryDisk(std::uint64_t identity = 1) : identity_{identity} {}

  std::optional<std::string> get(std::string_view key) const override;
  void scan(const KeyRange& range, const Visitor& visit) const override;
  void commit(std::shared_ptr<const WriteBatch> batch, std::function<void()> done) override;
  // Reads at once and reports late, so that its values are as old as they may be.
  void fetch(Fetch wanted) override;
  bool full() const override { return is_full; }
  std::uint64_t size_bytes() const override;
  std::uint64_t identity() const override { return identity_; }
  std::uint64_t starts() const override { return starts_; }

  std::size_t count(const KeyRange& range) const;
  std::size_t unsynced() const { return waiting_.size(); }
  // Makes the oldest waiting commit durable, and reports it. Reports the oldest fetch too.
  void sync_one();
  std::size_t fetching() const { return fetches_.size(); }
  void report_fetch();
  // The node has died. The first `reached` unreported commits made it to the disk all the same.
  void restart(std::size_t reached = 0);

  std::map<std::string, std::string, std::less<>> records;
  std::set<std::string> damaged;  // Keys whose records a scan finds damaged.
  bool is_full = false;
  bool holds_fetches = false;  // Only report_fetch() reports them.
  // A planted fault: each commit is reported while it is still the one that a crash would lose.
  bool reports_before_sync = false;

 private:
  struct Commit {
    std::shared_ptr<const WriteBatch> batch;
    std::function<void()> done;
  };
  void apply(const WriteBatch& batch);

  std::deque<Commit> waiting_;
  std::deque<std::function<void()>> fetches_;
  std::optional<decltype(records)> synced_;  // What a crash goes back to, with the planted fault.
  std::uint64_t identity_;
  std::uint64_t starts_ = 1;
};

}  // namespace blaster::test
