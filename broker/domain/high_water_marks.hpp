#pragma once

#include <map>

#include "broker/base/command.hpp"
#include "broker/log/message.hpp"

namespace blaster {

// How far each other node's outbox stream has got in this domain, so that a write that is sent
// again takes no effect. A mark is committed together with the persistent write or refusal that
// moved it.
//
// A refusal is kept until the sender has it for good: otherwise a repeat would pass for a success.
//
// Each run of a sender has a stream of its own, and only the marks that it has used last are kept.
// A copy of its disk that is older than those repeats the writes that it held, and loses none.
class HighWaterMarks {
 public:
  static constexpr std::size_t kMarksPerSender = 32;

  // The streams of one sender share their upper half, and so are neighbours.
  static std::uint64_t stream_of(std::uint64_t sender, std::uint64_t run) {
    return (sender & ~kRunMask) | (run & kRunMask) | 1;
  }

  explicit HighWaterMarks(const DomainContext& context);

  // 0 for a stream that is not known.
  std::uint64_t highest(std::uint64_t stream) const {
    const auto found = marks_.find(stream);
    return found == marks_.end() ? 0 : found->second.number;
  }
  bool has_seen(const WriteId& write_id) const {
    return write_id.number <= highest(write_id.stream);
  }
  // For a write that has been seen.
  Fault refusal_of(const WriteId& write_id) const;

  void record(const WriteId& write_id, bool persistent, const Fault& refusal);
  // The sender will never send a lower number of this stream again.
  void forget_before(const WriteId& write_id);

  bool empty() const { return marks_.empty(); }

 private:
  static constexpr std::uint64_t kRunMask = 0xffff'ffff;

  struct Mark {
    std::uint64_t number = 0;
    std::uint64_t used = 0;  // When it last moved, counted in `moves_`.
    bool saving = false;
  };

  void save(std::uint64_t stream);
  void drop_oldest_beside(std::uint64_t stream);
  std::string mark_key(std::uint64_t stream) const;
  std::string refusal_key(const WriteId& write_id) const;

  const DomainContext& context_;
  std::map<std::uint64_t, Mark> marks_;
  std::uint64_t moves_ = 0;
  Lifetime lifetime_;
};

}  // namespace blaster
