#include "broker/domain/stream_marks.hpp"

#include "client/wire/binary.hpp"

namespace blaster {
namespace {

constexpr char kRefusalSection = 'x';

}  // namespace

StreamMarks::StreamMarks(const DomainContext& context) : context_{context} {
  const auto records = starting_with(context.prefix + section::kStreamMarks);
  context.journal.scan(records, [&](std::string_view key, std::string_view value) {
    marks_[number_of(key)].number = number_of(value);
    return true;
  });
}

bool StreamMarks::has_seen(const Origin& origin) const {
  const auto found = marks_.find(origin.stream);
  return found != marks_.end() && origin.number <= found->second.number;
}

Fault StreamMarks::refusal_of(const Origin& origin) const {
  const auto stored = context_.journal.get(refusal_key(origin));
  if (!stored) return std::nullopt;
  return binary::decode<Error>(*stored);
}

void StreamMarks::record(const Origin& origin, bool persistent, const Fault& refusal) {
  auto& mark = marks_[origin.stream];
  mark.number = origin.number;
  if (refusal) context_.journal.put(refusal_key(origin), binary::encode(*refusal));
  if (!(persistent || refusal) || std::exchange(mark.saving, true)) return;
  context_.journal.before_commit(lifetime_.guard([this, stream = origin.stream] {
    auto& saved = marks_[stream];
    saved.saving = false;
    context_.journal.put(numbered(context_.prefix + section::kStreamMarks, stream),
                         numbered("", saved.number));
  }));
}

void StreamMarks::forget_before(const Origin& origin) {
  const KeyRange refusals{refusal_key({origin.stream, 0}), refusal_key(origin)};
  bool any = false;
  context_.journal.scan(refusals, [&](auto /*key*/, auto /*value*/) { return !(any = true); });
  if (any) context_.journal.clear(refusals);
}

std::string StreamMarks::refusal_key(const Origin& origin) const {
  return numbered(numbered(context_.prefix + kRefusalSection, origin.stream), origin.number);
}

}  // namespace blaster
