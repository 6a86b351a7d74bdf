#pragma once

// Slots and their leases as records hold them: those of a page, or the changes of one commit.
// Each is written as its difference from the one before. This is the store's format.

#include "broker/domain/queues/leases.hpp"

namespace blaster::work {

// `lease` is that of a leased slot, and otherwise null.
class SlotWriter {
 public:
  void add_to_page(const JobSlot& slot, const Lease* lease) { add(slot, lease, previous_, 0); }
  void add_change(std::uint64_t queue, const JobSlot& slot, const Lease* lease);

  bool empty() const { return record_.empty(); }
  // Returns the record, and starts another.
  std::string take();

 private:
  void add(const JobSlot& slot, const Lease* lease, const JobSlot& base, unsigned flags);

  ByteBuffer record_;
  JobSlot previous_;
  std::uint64_t queue_ = 0;
  std::optional<Lease> lease_;  // The last that was written whole.
};

// Its calls throw binary::Malformed.
class SlotReader {
 public:
  explicit SlotReader(std::string_view record) : input_{record} {}

  bool empty() const { return input_.empty(); }
  JobSlot next_in_page() { return next(input_.varint(), previous_); }
  // With the number of its queue.
  std::pair<std::uint64_t, JobSlot> next_change();
  // That of the last slot, if it is leased.
  Lease lease(std::uint64_t queue) const;

 private:
  JobSlot next(std::uint64_t flags, const JobSlot& base);

  binary::Input input_;
  JobSlot previous_;
  std::uint64_t queue_ = 0;
  Lease lease_;
};

}  // namespace blaster::work
