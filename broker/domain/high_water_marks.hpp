#pragma once

#include <absl/container/flat_hash_map.h>

#include "broker/base/command.hpp"
#include "broker/log/message.hpp"

namespace blaster {

// How far each other node's outbox stream has got in this domain, so that a write that is sent
// again takes no effect. A mark is committed together with the persistent write or refusal that
// moved it.
//
// A refusal is kept until the sender has it for good: otherwise a repeat would pass for a success.
class HighWaterMarks {
 public:
  explicit HighWaterMarks(const DomainContext& context) : context_{context} {
    const auto records = starting_with(context.prefix + section::kHighWaterMarks);
    context.journal.for_each(records, [&](std::string_view key, std::string_view value) {
      marks_[number_of(key)].number = number_of(value);
    });
  }

  bool has_seen(const WriteId& write_id) const {
    const auto found = marks_.find(write_id.stream);
    return found != marks_.end() && write_id.number <= found->second.number;
  }

  // For a write that has been seen.
  Fault refusal_of(const WriteId& write_id) const {
    const auto stored = context_.journal.get(refusal_key(write_id));
    if (!stored) return std::nullopt;
    return binary::decode<Error>(*stored);
  }

  void record(const WriteId& write_id, bool persistent, const Fault& refusal) {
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

  // The sender will never send a lower number of this stream again.
  void forget_before(const WriteId& write_id) {
    const KeyRange refusals{refusal_key({write_id.stream, 0}), refusal_key(write_id)};
    if (context_.journal.first_key(refusals)) context_.journal.clear(refusals);
  }

  bool empty() const { return marks_.empty(); }

 private:
  struct Mark {
    std::uint64_t number = 0;
    bool saving = false;
  };

  std::string refusal_key(const WriteId& write_id) const {
    return numbered(numbered(context_.prefix + section::kRefusals, write_id.stream),
                    write_id.number);
  }

  const DomainContext& context_;
  absl::flat_hash_map<std::uint64_t, Mark> marks_;
  Lifetime lifetime_;
};

}  // namespace blaster
