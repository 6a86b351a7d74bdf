#include "test/support/memory_disk.hpp"

namespace blaster::test {

std::optional<std::string> MemoryDisk::get(std::string_view key) const {
  const auto found = records.find(key);
  if (found == records.end()) return std::nullopt;
  return found->second;
}

void MemoryDisk::scan(const KeyRange& range, const Visitor& visit) const {
  for (auto at = records.lower_bound(range.from); at != records.end(); ++at) {
    if (at->first >= range.to) return;
    if (damaged.contains(at->first)) throw DamagedRecord{"a record is damaged", at->first};
    if (!visit(at->first, at->second)) return;
  }
}

void MemoryDisk::commit(std::shared_ptr<const WriteBatch> batch, std::function<void()> done) {
  waiting_.push_back({std::move(batch), std::move(done)});
}

void MemoryDisk::fetch(Fetch wanted) {
  Fetched found;
  for (const auto& key : wanted.keys) {
    const auto value = MemoryDisk::get(key);
    if (value && value->size() <= wanted.max_value_bytes) found.emplace_back(key, *value);
  }
  fetches_.emplace_back([done = std::move(wanted.done), found = std::move(found)]() mutable {
    done(std::move(found));
  });
}

void MemoryDisk::report_fetch() {
  const auto report = std::move(fetches_.front());
  fetches_.pop_front();
  report();
}

std::uint64_t MemoryDisk::size_bytes() const {
  std::uint64_t total = 0;
  for (const auto& [key, value] : records) total += key.size() + value.size();
  return total;
}

std::size_t MemoryDisk::count(const KeyRange& range) const {
  return std::distance(records.lower_bound(range.from), records.lower_bound(range.to));
}

void MemoryDisk::sync_one() {
  if (!holds_fetches && !fetches_.empty()) report_fetch();
  const auto commit = std::move(waiting_.front());
  waiting_.pop_front();
  if (reports_before_sync) synced_ = records;
  apply(*commit.batch);
  commit.done();
}

void MemoryDisk::restart(std::size_t reached) {
  for (std::size_t i = 0; i < reached && i < waiting_.size(); ++i) apply(*waiting_[i].batch);
  if (synced_) records = std::move(*synced_);
  synced_.reset();
  waiting_.clear();
  fetches_.clear();
  ++starts_;
}

void MemoryDisk::apply(const WriteBatch& batch) {
  for (const auto& range : batch.cleared()) {
    records.erase(records.lower_bound(range.from), records.lower_bound(range.to));
  }
  for (const auto& [key, value] : batch.records()) {
    if (value) {
      records[key] = *value;
    } else {
      records.erase(key);
    }
  }
}

}  // namespace blaster::test
