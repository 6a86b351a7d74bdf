#pragma once

#include <memory>
#include <set>
#include <string>

#include "test/support/memory_disk.hpp"

namespace blaster::test {

// A MemoryDisk whose records can fail their checksums, until they are written over.
class FrailDisk final : public Disk {
 public:
  explicit FrailDisk(std::uint64_t identity) : memory{identity} {}

  std::optional<std::string> get(std::string_view key) const override {
    check(key);
    return memory.get(key);
  }

  void scan(const KeyRange& range, const Visitor& visit) const override {
    memory.scan(range, [&](std::string_view key, std::string_view value) {
      check(key);
      return visit(key, value);
    });
  }

  void commit(std::shared_ptr<const WriteBatch> batch, std::function<void()> done) override {
    memory.commit(batch, [this, batch, done = std::move(done)] {
      for (const auto& range : batch->cleared()) {
        damaged.erase(damaged.lower_bound(range.from), damaged.lower_bound(range.to));
      }
      for (const auto& [key, value] : batch->records()) damaged.erase(key);
      done();
    });
  }

  void fetch(Fetch wanted) override {
    std::erase_if(wanted.keys, [this](const std::string& key) { return damaged.contains(key); });
    memory.fetch(std::move(wanted));
  }

  bool full() const override { return memory.full(); }
  std::uint64_t size_bytes() const override { return memory.size_bytes(); }
  std::uint64_t identity() const override { return memory.identity(); }
  std::uint64_t starts() const override { return memory.starts(); }

  MemoryDisk memory;
  std::set<std::string, std::less<>> damaged;

 private:
  void check(std::string_view key) const {
    if (damaged.contains(key)) throw Damaged{"a record fails its checksum"};
  }
};

}  // namespace blaster::test
