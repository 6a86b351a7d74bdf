#pragma once

#include <map>

#include "broker/base/command.hpp"
#include "broker/log/message.hpp"

namespace blaster {

// When a write first left its outbox; see Stamps. 0 if that is not known.
using Stamp = std::uint16_t;

// Tells a write from another that a machine has given the same number after being resumed.
struct Fingerprint {
  std::uint32_t digest = 0;  // Of its content; 0 if that is not known.
  Stamp stamp = 0;

  static Fingerprint of(const Message& write, Stamp stamp);
  static Fingerprint unpack(std::uint64_t packed) {
    return {static_cast<std::uint32_t>(packed), static_cast<Stamp>(packed >> 32)};
  }
  std::uint64_t packed() const { return std::uint64_t{stamp} << 32 | digest; }
  bool contradicts(const Fingerprint& other) const {
    return (digest != 0 && other.digest != 0 && digest != other.digest) ||
           (stamp != 0 && other.stamp != 0 && stamp != other.stamp);
  }
};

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

  static constexpr unsigned kLanes = 16;

  // A stream's name is its sender, its lane and its run, so one sender's are neighbours. Each lane
  // has its own kMarksPerSender.
  static std::uint64_t stream_of(std::uint64_t sender, unsigned lane, std::uint64_t run) {
    return (sender & ~kLaneAndRunMask) | std::uint64_t{lane} << kRunBits | (run & kRunMask) | 1;
  }
  static unsigned lane_of(std::uint64_t stream) { return (stream >> kRunBits) % kLanes; }
  // The lowest and the highest name that a stream of the same sender can have.
  static std::pair<std::uint64_t, std::uint64_t> streams_beside(std::uint64_t stream) {
    return {stream & ~kLaneAndRunMask, stream | kLaneAndRunMask};
  }
  // A write's number starts with the count of its node's starts.
  static std::uint64_t first_number_of(std::uint64_t starts) { return starts << kNumberBits; }
  static bool is_same_run(std::uint64_t one, std::uint64_t other) {
    return one >> kNumberBits == other >> kNumberBits;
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
  // That of the write with the highest number.
  Fingerprint last_of(std::uint64_t stream) const { return find_or_default(marks_, stream).last; }
  // For a write that has been seen.
  Fault refusal_of(const WriteId& write_id) const;

  // The writes that are recorded next have this stamp.
  void expect(Stamp stamp) { stamp_ = stamp; }
  void record(const Message& write, const Fault& refusal);
  // The sender will never send a lower number of this stream again.
  void forget_before(const WriteId& write_id);

  bool empty() const { return marks_.empty(); }

 private:
  static constexpr int kNumberBits = 42;
  static constexpr int kRunBits = 32;
  static constexpr std::uint64_t kRunMask = (std::uint64_t{1} << kRunBits) - 1;
  static constexpr std::uint64_t kLaneAndRunMask = (std::uint64_t{kLanes} << kRunBits) - 1;

  struct Mark {
    std::uint64_t number = 0;
    std::uint64_t used = 0;  // When it last moved, counted in `moves_`.
    Fingerprint last;
    bool saving = false;
  };

  void save(std::uint64_t stream);
  void drop_oldest_beside(std::uint64_t stream);
  std::string mark_key(std::uint64_t stream) const;
  std::string refusal_key(const WriteId& write_id) const;

  const DomainContext& context_;
  std::map<std::uint64_t, Mark> marks_;
  std::uint64_t moves_ = 0;
  Stamp stamp_ = 0;
  Lifetime lifetime_;
};

}  // namespace blaster
