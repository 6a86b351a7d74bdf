#pragma once

#include <memory>
#include <set>

#include "broker/domain/domain.hpp"
#include "broker/domain/leasing/node_report.hpp"
#include "test/support/memory_disk.hpp"
#include "test/support/seeded_host.hpp"
#include "test/support/words.hpp"

namespace blaster::test {

struct JobOptions {
  Headers headers;
  std::string meta;
  std::string sender;
  std::optional<std::int64_t> ttl;
  std::string to;
  std::int64_t delay = 0;
  std::optional<std::int64_t> max_attempts;
  std::string dedupe;
  bool publish = false;
  std::optional<std::int64_t> at;
  std::string key;
  std::string unique;
};

// A disk that counts its work, and on which records that hold `rot` fail their checksum.
class WatchedDisk final : public MemoryDisk {
 public:
  std::optional<std::string> get(std::string_view key) const override;
  void scan(const KeyRange& range, const Visitor& visit) const override;
  void commit(std::shared_ptr<const WriteBatch> batch, std::function<void()> done) override;
  void fetch(Fetch wanted) override;

  std::string rot;
  std::string rotten_key;         // That record fails too.
  mutable std::size_t reads = 0;  // Those that the core waits for.
  std::size_t fetched_bytes = 0;
  std::size_t writes = 0;

 private:
  bool rotten(std::string_view value) const;
  void check(std::string_view key, std::string_view value) const;
};

// A reply that may be still to come. Dropping it abandons the command.
using Awaited = std::shared_ptr<std::optional<Reply>>;

// One domain on a disk in memory, with time that passes when told to.
class Master {
 public:
  explicit Master(std::uint64_t seed = 1);

  // These three leave the change uncommitted.
  Awaited ask(Request request, const Caller& caller = {});
  WriteResult add(const Slice& write) { return work().add(write); }
  Accepted write(const Slice& writes) { return domain_->write(writes); }

  Reply call(Request request, const Caller& caller = {});
  std::string enqueue(const std::string& queue, const std::string& data, std::int32_t priority = 0,
                      const JobOptions& options = {});
  std::vector<Job> pull(const std::string& queue, std::int64_t max = 1, std::int64_t lease = 30'000,
                        const Caller& caller = {});
  Job pull_one(const std::string& queue, std::int64_t lease = 30'000, const Caller& caller = {});
  std::vector<Job> peek(const std::string& queue, const std::string& state);
  Reply stats(const std::string& queue = "q");
  // One `done` for them all, which must be accepted.
  void finish(const std::vector<Job>& jobs);
  void disconnect(const Caller& caller);

  void turn() { loop.run(); }
  // Runs and commits until nothing more is due.
  void settle();
  void pass(std::int64_t millis);
  // A crash that spares `reached` unreported commits, then a start after `downtime`.
  void restart(std::size_t reached = 0, std::int64_t downtime = 0);
  // Whether the disk has anything beside queues' settings, the log, the domain's counters and their
  // copies.
  bool holds_job_records() const;
  QueueEngine& work() { return domain_->work(); }

  SeededHost host;
  Loop loop{host};
  WatchedDisk disk;
  Limits limits;
  Millis grace{10'000};
  std::optional<Grant> within;  // Of every command.

 private:
  void start();

  const DomainId id_{"JOBS", 0};
  LogMemory memory_{limits};
  std::unique_ptr<Journal> journal_;
  std::unique_ptr<Domain> domain_;
};

Slice job_write(const std::string& queue, const std::string& data, std::int32_t priority = 0,
                const JobOptions& options = {});
Request on_queue(Op op, const std::string& queue, const std::string& job = {});
Request on_receipt(Op op, const std::optional<std::string>& receipt);
Request as_report(const work::NodeReport& report);

template <class Field, class Owner, class Value>
Request with(Request request, Field Owner::*field, Value value) {
  request.*field = std::move(value);
  return request;
}

}  // namespace blaster::test
