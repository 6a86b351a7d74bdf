#include "broker/domain/high_water_marks.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "broker/base/damage.hpp"
#include "broker/base/string_map.hpp"

namespace blaster {
namespace {

// A mark beyond kMarksPerSender stays until it has been idle this long, or there are too many.
constexpr std::chrono::microseconds kKeepIdle = std::chrono::days{90};
constexpr std::size_t kMostMarksPerSender = 1024;

// The count of moves is brought up to this now and then, and so tells a mark's age too.
std::uint64_t wall_micros(const Loop& loop) {
  return static_cast<std::uint64_t>(std::max<std::int64_t>(loop.wall_millis(), 0)) * 1000;
}

}  // namespace

Fingerprint Fingerprint::of(const Message& write, Stamp stamp) {
  if (write.envelope->op == kWithdrawn) return {0, stamp};
  thread_local ByteBuffer scratch;
  auto hash = write.write_id.number;
  for (const auto part : {write.topic, write.dedupe, write.data(scratch)}) {
    hash = XXH3_64bits_withSeed(part.data(), part.size(), hash);
  }
  scratch.clear();
  return {static_cast<std::uint32_t>(hash) | 1, stamp};
}

// A record is the fingerprint, `used` and the number; in format 1, the number alone. Where one is
// damaged, its sender's unconfirmed writes may be repeated.
HighWaterMarks::HighWaterMarks(const DomainContext& context) : context_{context} {
  const auto records = starting_with(context.prefix + section::kHighWaterMarks);
  for_each_sound(context, records, [&](std::string_view key, std::string_view value) {
    auto& mark = marks_[number_of(key)];
    mark.number = number_of(value);
    value.remove_suffix(sizeof mark.number);
    if (!value.empty()) mark.used = number_of(value);
    if (value.size() > sizeof mark.used) {
      mark.last = Fingerprint::unpack(number_of(value.substr(0, sizeof mark.used)));
    }
    moves_ = std::max(moves_, mark.used);
  });
}

Fault HighWaterMarks::refusal_of(const WriteId& write_id) const {
  const auto stored = context_.journal.get(refusal_key(write_id));
  if (!stored) return std::nullopt;
  return binary::decode<Error>(*stored);
}

void HighWaterMarks::record(const Message& write, const Fault& refusal) {
  const auto& write_id = write.write_id;
  const auto [entry, added] = marks_.try_emplace(write_id.stream);
  auto& mark = entry->second;
  mark.number = write_id.number;
  if (added) moves_ = std::max(moves_, wall_micros(context_.loop));
  mark.used = ++moves_;
  mark.last = Fingerprint::of(write, stamp_);
  if (added) drop_oldest_beside(write_id.stream);
  if (refusal) context_.journal.put(refusal_key(write_id), binary::encode(*refusal));
  if (!(write.envelope->persistent || refusal) || std::exchange(mark.saving, true)) return;
  context_.journal.before_commit(
      lifetime_.guard([this, stream = write_id.stream] { save(stream); }));
}

void HighWaterMarks::save(std::uint64_t stream) {
  auto* mark = find_or_null(marks_, stream);
  if (mark == nullptr) return;
  mark->saving = false;
  mark->used = moves_ = std::max(moves_ + 1, wall_micros(context_.loop));
  const auto last = numbered("", mark->last.packed());
  context_.journal.put(mark_key(stream), numbered(numbered(last, mark->used), mark->number));
}

void HighWaterMarks::drop_oldest_beside(std::uint64_t stream) {
  for (;;) {
    const auto first = marks_.lower_bound(stream & ~kRunMask);
    const auto end = marks_.upper_bound(stream | kRunMask);
    const auto count = static_cast<std::size_t>(std::distance(first, end));
    if (count <= kMarksPerSender) return;
    const auto oldest =
        std::ranges::min_element(first, end, {}, [](const auto& one) { return one.second.used; });
    const bool idle = std::cmp_greater(moves_ - oldest->second.used, kKeepIdle.count());
    if (!idle && count <= kMostMarksPerSender) return;
    context_.journal.erase(mark_key(oldest->first));
    forget_before({oldest->first, std::numeric_limits<std::uint64_t>::max()});
    marks_.erase(oldest);
  }
}

void HighWaterMarks::forget_before(const WriteId& write_id) {
  const KeyRange refusals{refusal_key({write_id.stream, 0}), refusal_key(write_id)};
  try {
    if (!context_.journal.first_key(refusals)) return;
  } catch (const Damaged& damage) {
    report_damage(context_, damage);
  }
  context_.journal.clear(refusals);
}

std::string HighWaterMarks::mark_key(std::uint64_t stream) const {
  return numbered(context_.prefix + section::kHighWaterMarks, stream);
}

std::string HighWaterMarks::refusal_key(const WriteId& write_id) const {
  return numbered(numbered(context_.prefix + section::kRefusals, write_id.stream), write_id.number);
}

}  // namespace blaster
