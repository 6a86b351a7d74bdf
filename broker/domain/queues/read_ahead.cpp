#include "broker/domain/queues/read_ahead.hpp"

namespace blaster::work {
namespace {

constexpr std::size_t kLeastTaken = 4;  // A queue that is slower is not worth reading ahead.
constexpr std::size_t kFirstLook = 16;
constexpr std::size_t kMostJobsAhead = 4096;
constexpr std::size_t kMostBytesAhead = 8 * kMiB;
// A longer payload is read but not kept, which still brings it into the system's cache.
constexpr std::size_t kLongestKept = 256 * kKiB;
constexpr std::size_t kSpareBytes = 512;
constexpr std::size_t kEntryBytes = 96;
constexpr std::size_t kJobsPerFetch = 256;
constexpr std::size_t kMostFetchesUnderWay = 64;
constexpr Millis kAgingInterval{2000};

}  // namespace

std::size_t ReadAhead::Pace::longest_kept() const {
  return std::min(2 * longest + kSpareBytes, kLongestKept);
}

std::size_t ReadAhead::Pace::bytes_for(const JobSlot& slot) const {
  return kEntryBytes + std::min(longest_kept(), slot.large ? kLongestKept : kLargePayloadBytes);
}

void ReadAhead::follow(const Queue& queue, std::size_t payload_bytes) {
  if (!aging_.armed()) aging_.after(kAgingInterval);
  auto& pace = paces_[queue.number];
  pace.taken = std::min(pace.taken + 1, kMostJobsAhead);
  pace.longest = std::max(pace.longest, payload_bytes);
  if (pace.left > 0) --pace.left;
  if (pace.left > 0 || pace.taken < kLeastTaken) return;
  pace.left = std::numeric_limits<std::size_t>::max();  // Until the look, when this turn ends.
  running_low_.push_back(queue.number);
  looking_.soon();
}

std::optional<std::string> ReadAhead::take(JobId id) {
  auto node = entries_.extract(id);
  if (!node) return std::nullopt;
  bytes_ -= node.mapped().bytes;
  return std::move(node.mapped().record);
}

void ReadAhead::look_ahead() {
  for (const auto number : std::exchange(running_low_, {})) {
    const auto* queue = queue_state_.find(number);
    auto* pace = find_or_null(paces_, number);
    if (queue != nullptr && pace != nullptr) look_ahead(*queue, *pace);
  }
}

void ReadAhead::look_ahead(const Queue& queue, Pace& pace) {
  // Looking costs time, so it goes little further than there was room for.
  const auto jobs = std::min(pace.taken, 2 * std::exchange(pace.covered, 0) + kFirstLook);
  std::vector<JobSlot> wanted;
  auto bytes = bytes_;
  for (const auto& slot : queue.jobs.ready(std::nullopt, jobs)) {
    if (!entries_.contains(slot.id)) {
      bytes += pace.bytes_for(slot);
      if (bytes > kMostBytesAhead) break;
      wanted.push_back(slot);
    }
    ++pace.covered;
  }
  pace.left = pace.covered / 2;
  // Neighbours share the store's inner pages.
  std::ranges::sort(wanted, {}, &JobSlot::id);
  for (std::span rest{wanted}; !rest.empty() && under_way_ < kMostFetchesUnderWay;) {
    const auto count = std::min(rest.size(), kJobsPerFetch);
    fetch(queue, pace, rest.first(count));
    rest = rest.subspan(count);
  }
}

void ReadAhead::fetch(const Queue& queue, const Pace& pace, std::span<const JobSlot> slots) {
  const auto fetch = ++fetches_;
  const auto prefix = queue_state_.keys()(Section::payloads, queue.number);
  std::vector<std::string> keys;
  keys.reserve(slots.size());
  for (const auto& slot : slots) {
    const auto bytes = pace.bytes_for(slot);
    entries_.emplace(slot.id, Entry{fetch, bytes});
    bytes_ += bytes;
    keys.push_back(numbered(prefix, slot.id));
  }
  ++under_way_;
  context_.journal.fetch(
      {std::move(keys), pace.longest_kept(),
       lifetime_.guard([this, fetch](Fetched&& records) { keep(fetch, std::move(records)); })});
}

void ReadAhead::keep(std::uint64_t fetch, Fetched&& records) {
  --under_way_;
  for (auto& [key, record] : records) {
    auto* entry = find_or_null(entries_, number_of(key));
    if (entry == nullptr || entry->fetch != fetch) continue;
    bytes_ -= std::exchange(entry->bytes, record.size() + kEntryBytes);
    bytes_ += entry->bytes;
    entry->record = std::move(record);
  }
}

// Makes room where jobs were overtaken or deleted, or their workers have left. At a steady pace a
// look reaches two intervals ahead, so an entry stays for at least as long.
void ReadAhead::age() {
  const auto expired = std::exchange(older_fetches_, std::exchange(old_fetches_, fetches_));
  absl::erase_if(entries_, [&](const auto& entry) {
    if (entry.second.fetch > expired) return false;
    bytes_ -= entry.second.bytes;
    return true;
  });
  for (auto& [queue, pace] : paces_) pace = {pace.taken / 2, pace.longest / 2, pace.covered, 0};
  absl::erase_if(paces_, [](const auto& entry) { return entry.second.taken == 0; });
  if (entries_.empty()) entries_.rehash(0);
  if (paces_.empty()) paces_.rehash(0);
  if (!entries_.empty() || !paces_.empty()) aging_.after(kAgingInterval);
}

}  // namespace blaster::work
