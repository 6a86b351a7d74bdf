#include "broker/domain/high_water_marks.hpp"

#include "client/wire/binary.hpp"

namespace blaster {
namespace {

constexpr char kRefusalSection = 'x';

}  // namespace

HighWaterMarks::HighWaterMarks(const DomainContext& context) : context_{context} {
  const auto records = starting_with(context.prefix + section::kHighWaterMarks);
  context.journal.scan(records, [&](std::string_view key, std::string_view value) {
    marks_[number_of(key)].number = number_of(value);
    return true;
  });
}

bool HighWaterMarks::has_seen(const WriteId& write_id) const {
  const auto found = marks_.find(write_id.stream);
  return found != marks_.end() && write_id.number <= found->second.number;
}

Fault HighWaterMarks::refusal_of(const WriteId& write_id) const {
  const auto stored = context_.journal.get(refusal_key(write_id));
  if (!stored) return std::nullopt;
  return binary::decode<Error>(*stored);
}

void HighWaterMarks::record(const WriteId& write_id, bool persistent, const Fault& refusal) {
  auto& mark = marks_[write_id.stream];
  mark.number = write_id.number;
  if (refusal) context_.journal.put(refusal_key(write_id), binary::encode(*refusal));
  if (!(persistent || refusal) || std::exchange(mark.saving, true)) return;
  context_.journal.before_commit(lifetime_.guard([this, stream = write_id.stream] {
    auto& saved = marks_[stream];
    saved.saving = false;
    context_.journal.put(numbered(context_.prefix + section::kHighWaterMarks, stream),
                         numbered("", saved.number));
  }));
}

void HighWaterMarks::forget_before(const WriteId& write_id) {
  const KeyRange refusals{refusal_key({write_id.stream, 0}), refusal_key(write_id)};
  bool any = false;
  context_.journal.scan(refusals, [&](auto /*key*/, auto /*value*/) { return !(any = true); });
  if (any) context_.journal.clear(refusals);
}

std::string HighWaterMarks::refusal_key(const WriteId& write_id) const {
  return numbered(numbered(context_.prefix + kRefusalSection, write_id.stream), write_id.number);
}

}  // namespace blaster
