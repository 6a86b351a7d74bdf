#include "broker/domain/queues/intake.hpp"

#include "broker/base/damage.hpp"

namespace blaster::work {
namespace {

constexpr std::size_t kChunkBytes = 256 * kKiB;
constexpr std::size_t kMostIntakeBytes = 4 * kMiB;
constexpr std::size_t kIntakeEntryBytes = 128;  // In memory, or as a row if it is spilled.
constexpr std::size_t kMostSpares = 16;
constexpr Millis kLongestStay{1000};

}  // namespace

auto Intake::locate(auto& chunks, JobId id) {
  auto chunk = chunks.upper_bound(id);
  decltype(chunk->second.entries.data()) entry = nullptr;
  if (chunk != chunks.begin()) {
    auto& entries = (--chunk)->second.entries;
    const auto place = id - chunk->first;  // Its place, unless other queues have taken ids between.
    const auto found = place < entries.size() && entries[place].id == id
                           ? entries.begin() + static_cast<std::ptrdiff_t>(place)
                           : std::ranges::lower_bound(entries, id, {}, &Entry::id);
    if (found != entries.end() && found->id == id && found->live) entry = &*found;
  }
  return std::pair{chunk, entry};
}

Intake::Intake(const DomainContext& context, const QueueState& queue_state)
    : context_{context}, queue_state_{queue_state} {
  for_each_sound(context, queue_state.keys().all(Section::intake),
                 [this](auto key, auto value) { load(number_of(key), value); });
  if (!empty()) aging_.after(kLongestStay);
}

bool Intake::exists(const IntakeEntry& entry) const {
  const auto* queue = queue_state_.find(entry.queue);
  return queue != nullptr && queue->jobs.find(entry.id);
}

void Intake::load(std::uint64_t serial, std::string_view record) {
  Chunk chunk{.born = context_.loop.now(), .row = Row{serial, record.size()}};
  chunk.record.append(record);
  for_each_in_intake_record(record, [&](const IntakeEntry& entry) {
    chunk.entries.push_back({entry, exists(entry)});
    chunk.live += chunk.entries.back().live ? 1 : 0;
  });
  next_serial_ = serial + 1;
  bytes_ += record.size() + chunk.entries.size() * kIntakeEntryBytes;
  const auto first = chunk.entries.at(0).id;
  chunks_.emplace(first, std::move(chunk));
}

Intake::Chunk& Intake::open_chunk(JobId id) {
  if (!chunks_.empty()) {
    auto& last = chunks_.rbegin()->second;
    if (!last.row && last.record.size() < kChunkBytes) return last;
  }
  while (bytes_ > kMostIntakeBytes) spill(chunks_.begin());
  if (!aging_.armed()) aging_.after(kLongestStay);
  if (!std::exchange(storing_, true)) {
    context_.journal.before_commit(lifetime_.guard([this] { store(); }));
  }
  auto& chunk = chunks_.emplace_hint(chunks_.end(), id, Chunk{.born = context_.loop.now()})->second;
  chunk.record.reserve(last_bytes_ + last_bytes_ / 8);
  return chunk;
}

void Intake::add(const Queue& queue, JobId id, std::string_view payload) {
  auto& chunk = open_chunk(id);
  const auto before = chunk.record.size();
  const auto last = chunk.entries.empty() ? Entry{} : chunk.entries.back();
  chunk.entries.push_back({add_to_intake_record(chunk.record, last, id, queue.number, payload)});
  ++chunk.live;
  last_bytes_ = chunk.record.size();
  bytes_ += last_bytes_ - before + kIntakeEntryBytes;
}

void Intake::store() {
  storing_ = false;
  for (auto at = chunks_.rbegin(); at != chunks_.rend() && !at->second.row; ++at) {
    auto& chunk = at->second;
    chunk.row = row_for(chunk.record.size());
    std::string padded;
    padded.reserve(chunk.row->bytes);
    padded.append(chunk.record.view()).resize(chunk.row->bytes);
    context_.journal.put(key_of(*chunk.row), std::move(padded));
  }
}

// A new long one has some room to spare, so that more of the later records fit.
Intake::Row Intake::row_for(std::size_t bytes) {
  if (bytes <= kShortRecordBytes) return {next_serial_++, bytes};
  const auto spare = std::ranges::find_if(spares_, [bytes](const Row& row) {
    return row.bytes >= bytes && row.bytes <= bytes + bytes / 4;
  });
  if (spare == spares_.end()) return {next_serial_++, bytes + bytes / 32};
  const auto row = *spare;
  spares_.erase(spare);
  return row;
}

std::string Intake::key_of(const Row& row) const {
  return queue_state_.keys()(Section::intake, row.serial);
}

std::optional<std::string_view> Intake::find(JobId id) const {
  const auto [chunk, entry] = locate(chunks_, id);
  if (entry == nullptr) return std::nullopt;
  return chunk->second.payload(*entry);
}

bool Intake::release(JobId id) {
  const auto [chunk, entry] = locate(chunks_, id);
  if (entry == nullptr) return false;
  entry->live = false;
  if (--chunk->second.live == 0) erase(chunk, true);
  return true;
}

void Intake::evict(JobId id) {
  if (const auto [chunk, entry] = locate(chunks_, id); entry != nullptr) spill(chunk);
}

void Intake::spill(Chunks::iterator chunk) {
  for (const auto& entry : chunk->second.entries) {
    if (!entry.live || !exists(entry)) continue;  // Its queue may have been deleted.
    context_.journal.put(queue_state_.keys()(Section::payloads, entry.queue, entry.id),
                         std::string{chunk->second.payload(entry)});
  }
  erase(chunk, false);
}

// A start passes over finished jobs, so only their record can stay.
void Intake::erase(Chunks::iterator chunk, bool finished) {
  const auto& held = chunk->second;
  if (finished && held.row && held.row->bytes > kShortRecordBytes) {
    spares_.push_back(*held.row);
  } else if (held.row) {
    context_.journal.erase(key_of(*held.row));
  }
  if (spares_.size() > kMostSpares) {
    context_.journal.erase(key_of(spares_.front()));
    spares_.erase(spares_.begin());
  }
  bytes_ -= held.record.size() + held.entries.size() * kIntakeEntryBytes;
  chunks_.erase(chunk);
}

// A slow queue has a chunk for each job, so they go a second's worth at a time.
void Intake::spill_old() {
  for (const auto& row : std::exchange(spares_, {})) context_.journal.erase(key_of(row));
  while (!chunks_.empty() && chunks_.begin()->second.born + kLongestStay <= context_.loop.now()) {
    spill(chunks_.begin());
  }
  if (!empty()) aging_.after(kLongestStay);
}

}  // namespace blaster::work
