#pragma once

#include <absl/container/flat_hash_map.h>

#include "broker/domain/command.hpp"
#include "broker/log/message.hpp"

namespace blaster {

// How far each other node's outbox stream has got in this domain, so that a write that is sent
// again takes no effect. A mark is committed together with the persistent write or refusal that
// moved it.
//
// A refusal is kept until the sender has it for good: otherwise a repeat would pass for a success.
class HighWaterMarks {
 public:
  explicit HighWaterMarks(const DomainContext& context);

  bool has_seen(const WriteId& write_id) const;
  // For a write that has been seen.
  Fault refusal_of(const WriteId& write_id) const;
  void record(const WriteId& write_id, bool persistent, const Fault& refusal);
  // The sender will never send a lower number of this stream again.
  void forget_before(const WriteId& write_id);

  bool empty() const { return marks_.empty(); }

 private:
  struct Mark {
    std::uint64_t number = 0;
    bool saving = false;
  };

  std::string refusal_key(const WriteId& write_id) const;

  const DomainContext& context_;
  absl::flat_hash_map<std::uint64_t, Mark> marks_;
  Lifetime lifetime_;
};

}  // namespace blaster
