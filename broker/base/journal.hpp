#pragma once

#include <absl/functional/any_invocable.h>

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "broker/base/disk.hpp"
#include "broker/base/histogram.hpp"
#include "broker/base/loop.hpp"
#include "client/wire/error.hpp"
#include "config/limits.hpp"

namespace blaster {

// Group commit. State machines change their memory at once, write the matching records here, and
// hold back whatever would reveal the change with after_commit. Reads see all that was written.
//
// Invariants: one batch is on its way to the disk while the next fills; a batch is cut only between
// turns, so the writes of one command are atomic; callbacks run in the order in which they came.
class Journal final : public RecordSource {
 public:
  using Callback = absl::AnyInvocable<void()>;

  Journal(Loop& loop, Disk& disk) : loop_{loop}, disk_{disk} {}

  void put(std::string key, std::string value) { open().put(std::move(key), std::move(value)); }
  void erase(std::string key) { open().erase(std::move(key)); }
  void clear(KeyRange range) { open().clear(std::move(range)); }

  std::optional<std::string> get(std::string_view key) const override;
  void scan(const KeyRange& range, const Visitor& visit) const override;
  // A scan that goes on past damaged records, and gives their keys to `lost`. A group has other
  // copies, so on its disk this throws as scan() does.
  void scan_intact(KeyRange range, const Visitor& visit,
                   const std::function<void(std::string_view key)>& lost);
  // As Disk::fetch. A value may miss the writes that follow this call, but none before it.
  void fetch(Fetch wanted);

  // Calls `done` once everything written so far is durable: at once, if it already is. Never, if
  // the journal is destroyed first. `held_bytes` is memory that is tied up until then, and that no
  // record accounts for.
  void after_commit(Callback done, std::size_t held_bytes = 0);
  // Calls `write` once, just before the open batch is cut, so that many changes can share a record.
  // Counts as a write.
  void before_commit(Callback write);

  // The error for a write that would add data, while the disk is full.
  Fault check_free_space() const;
  // Writers are ahead of the disk and should be slowed.
  bool behind() const { return open_.bytes() + held_open_ + held_sent_ > kBehindBytes; }
  bool idle() const { return !sent_ && !changed_; }

  const Disk& disk() const { return disk_; }
  std::int64_t commits() const { return commits_; }
  Duration commit_time() const { return commit_times_.total; }
  const Histogram& commit_times() const { return commit_times_; }

 private:
  static constexpr std::size_t kBehindBytes = 16 * kMiB;
  using Callbacks = std::vector<Callback>;

  WriteBatch& open();
  void send();
  void committed();

  Loop& loop_;
  Disk& disk_;
  WriteBatch open_;
  bool changed_ = false;  // The open batch has to be sent, even if it is empty.
  std::shared_ptr<const WriteBatch> sent_;
  Callbacks writers_;
  Callbacks after_open_;
  Callbacks after_sent_;
  std::size_t held_open_ = 0;  // By those two.
  std::size_t held_sent_ = 0;
  std::set<std::string> damaged_;  // Keys that have been reported.
  Instant sent_at_{};
  std::int64_t commits_ = 0;
  Histogram commit_times_;
  Timer send_timer_{loop_, [this] { send(); }};
  Lifetime lifetime_;
};

}  // namespace blaster
