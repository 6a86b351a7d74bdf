#include "broker/domain/queues/intake.hpp"

#include "broker/base/damage.hpp"

namespace blaster::work {
namespace {

constexpr std::size_t kChunkBytes = 256 * kKiB;
constexpr std::size_t kMostIntakeBytes = 4 * kMiB;
constexpr std::size_t kIntakeEntryBytes = 128;  // In memory, or as a row if it is spilled.
constexpr Millis kLongestStay{1000};

}  // namespace

auto Intake::locate(auto& chunks, JobId id) {
  auto chunk = chunks.upper_bound(id);
  decltype(chunk->second.entries.data()) entry = nullptr;
  if (chunk != chunks.begin()) {
    auto& entries = (--chunk)->second.entries;
    const auto found = std::ranges::lower_bound(entries, id, {}, &Entry::id);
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

bool Intake::exists(const Entry& entry) const {
  const auto* queue = queue_state_.find(entry.queue);
  return queue != nullptr && queue->jobs.find(entry.id);
}

void Intake::load(JobId first, std::string_view record) {
  auto& chunk = chunks_[first] = {std::string{record}, {}, 0, context_.loop.now(), true};
  Entry entry;
  for (binary::Input input{record}; !input.empty();) {
    entry.queue += static_cast<std::uint64_t>(binary::unzigzag(input.varint()));
    entry.id += input.varint();
    const auto payload = input.bytes();
    entry.offset = static_cast<std::uint32_t>(payload.data() - record.data());
    entry.size = static_cast<std::uint32_t>(payload.size());
    entry.live = exists(entry);
    chunk.live += entry.live ? 1 : 0;
    chunk.entries.push_back(entry);
  }
  bytes_ += record.size() + chunk.entries.size() * kIntakeEntryBytes;
}

Intake::Chunk& Intake::open_chunk(JobId id) {
  if (!empty()) {
    auto& last = chunks_.rbegin()->second;
    if (!last.stored && last.record.size() < kChunkBytes) return last;
  }
  while (bytes_ > kMostIntakeBytes) spill(chunks_.begin());
  if (!aging_.armed()) aging_.after(kLongestStay);
  if (!std::exchange(storing_, true)) {
    context_.journal.before_commit(lifetime_.guard([this] { store(); }));
  }
  return chunks_.emplace_hint(chunks_.end(), id, Chunk{.born = context_.loop.now()})->second;
}

void Intake::add(const Queue& queue, JobId id, std::string_view payload) {
  auto& chunk = open_chunk(id);
  auto& record = chunk.record;
  const auto before = record.size();
  const auto last = chunk.entries.empty() ? Entry{} : chunk.entries.back();
  binary::put_varint(record, binary::zigzag(static_cast<std::int64_t>(queue.number - last.queue)));
  binary::put_varint(record, id - last.id);
  binary::put_bytes(record, payload);
  chunk.entries.push_back({id, queue.number,
                           static_cast<std::uint32_t>(record.size() - payload.size()),
                           static_cast<std::uint32_t>(payload.size())});
  ++chunk.live;
  bytes_ += record.size() - before + kIntakeEntryBytes;
}

void Intake::store() {
  storing_ = false;
  for (auto at = chunks_.rbegin(); at != chunks_.rend() && !at->second.stored; ++at) {
    context_.journal.put(queue_state_.keys()(Section::intake, at->first), at->second.record);
    at->second.stored = true;
  }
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
  if (--chunk->second.live == 0) erase(chunk);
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
  erase(chunk);
}

void Intake::erase(Chunks::iterator chunk) {
  const auto& [first, held] = *chunk;
  if (held.stored) context_.journal.erase(queue_state_.keys()(Section::intake, first));
  bytes_ -= held.record.size() + held.entries.size() * kIntakeEntryBytes;
  chunks_.erase(chunk);
}

// A slow queue has a chunk for each job, so they go a second's worth at a time.
void Intake::spill_old() {
  while (!empty() && chunks_.begin()->second.born + kLongestStay <= context_.loop.now()) {
    spill(chunks_.begin());
  }
  if (!empty()) aging_.after(kLongestStay);
}

}  // namespace blaster::work
