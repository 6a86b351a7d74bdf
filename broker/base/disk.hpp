#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "broker/base/lookup.hpp"

namespace blaster {

// Keys from `from` up to, but without, `to`, in byte order.
struct KeyRange {
  std::string from;
  std::string to;

  bool contains(std::string_view key) const { return key >= from && key < to; }
};

// Changes that take effect together or not at all: first the cleared ranges, then the records.
class WriteBatch {
 public:
  using Changes = std::map<std::string, std::optional<std::string>, std::less<>>;  // Empty: erase.
  struct ByEnd {
    using is_transparent = void;
    static std::string_view end_of(const KeyRange& range) { return range.to; }
    static std::string_view end_of(std::string_view key) { return key; }
    bool operator()(const auto& a, const auto& b) const { return end_of(a) < end_of(b); }
  };
  // They neither overlap nor touch. Each read through the batch searches them, and there may be
  // thousands.
  using Ranges = std::set<KeyRange, ByEnd>;

  void put(std::string key, std::string value);
  void erase(std::string key);
  void clear(KeyRange range);

  const Ranges& cleared() const { return cleared_; }
  const Changes& records() const { return records_; }
  bool touches(std::string_view key) const;
  bool empty() const { return records_.empty() && cleared_.empty(); }
  std::size_t bytes() const { return bytes_; }  // Roughly the memory that it takes.

 private:
  Ranges cleared_;
  Changes records_;
  std::size_t bytes_ = 0;
};

// A stored record failed its checksum. The text names the file and the place.
class Damaged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Damage that lies in one record. If its key is outside the range that was read, the scan has
// visited all that it otherwise would.
class DamagedRecord : public Damaged {
 public:
  DamagedRecord(const std::string& text, std::string_view key)
      : Damaged{text}, key_{std::make_shared<const std::string>(key)} {}

  // As it now reads, which may itself be the damage.
  const std::string& key() const { return *key_; }

 private:
  std::shared_ptr<const std::string> key_;  // Copying an exception must not throw.
};

// Returns false to end the scan. The views last for the call; the visitor may read, not write.
using Visitor = std::function<bool(std::string_view key, std::string_view value)>;

// Ordered records to read. Both calls throw Damaged rather than hand out a bad record.
class RecordSource {
 public:
  virtual ~RecordSource() = default;
  virtual std::optional<std::string> get(std::string_view key) const = 0;
  virtual void scan(const KeyRange& range, const Visitor& visit) const = 0;

  // Visits all of the range.
  void for_each(const KeyRange& range, auto&& visit) const {
    scan(range, [&](std::string_view key, std::string_view value) {
      visit(key, value);
      return true;
    });
  }
  std::optional<std::string> first_key(const KeyRange& range) const;
};

// `base` as it will be once `batch` is applied.
class Overlay final : public RecordSource {
 public:
  Overlay(const RecordSource& base, const WriteBatch& batch) : base_{base}, batch_{batch} {}
  std::optional<std::string> get(std::string_view key) const override;
  void scan(const KeyRange& range, const Visitor& visit) const override;

 private:
  const RecordSource& base_;
  const WriteBatch& batch_;
};

using Fetched = std::vector<std::pair<std::string, std::string>>;  // Keys and their values.

// Records that will be needed soon. `done` gets any part of them, in any order: never one that is
// missing, damaged or too long.
struct Fetch {
  std::vector<std::string> keys;
  std::size_t max_value_bytes = 0;
  std::function<void(Fetched&&)> done;

  // For a layer above the disk, where the disk's value may be out of date.
  void leave_out(const WriteBatch& batch);
};

// Durable records: a node's SQLite file, the simulator's disk, or a replica group as its leader
// sees it. Reads are synchronous and see every commit that has reported, and perhaps later ones.
class Disk : public RecordSource {
 public:
  // Makes the batch durable, in the order of the calls, then calls `done` on the core's thread,
  // never from inside this call. It cannot fail: with no room it turns full() and keeps trying.
  virtual void commit(std::shared_ptr<const WriteBatch> batch, std::function<void()> done) = 0;

  // Reads without holding up the core, then calls `done` on the core's thread, never from inside
  // this call. Each value is what get() could have returned at some moment in between.
  virtual void fetch(Fetch wanted) = 0;

  // New data must be refused. Room is kept for deletions and the small records that lead to them.
  virtual bool full() const = 0;
  virtual std::uint64_t size_bytes() const = 0;
  // The size at which it would be full.
  virtual std::uint64_t capacity_bytes() const { return UINT64_MAX; }

  // Random, and new whenever the records may have gone back in time: a wiped or restored store.
  // A replica group, whose records outlive any one store, answers 0.
  virtual std::uint64_t identity() const = 0;
  // The same, but for a group too, where it lasts from its founding or recovery to the next.
  virtual std::uint64_t lineage() const { return identity(); }
  // How often this store has been opened, this time included.
  virtual std::uint64_t starts() const = 0;

  // Another node may have taken over, so a read is good only after a commit, if an empty one.
  virtual bool shared() const { return false; }
};

}  // namespace blaster
