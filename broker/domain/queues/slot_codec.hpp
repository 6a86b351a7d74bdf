#pragma once

// Slots and their leases as records hold them: those of a page, or changes in the log. Each is
// written as its difference from the one before, and a run that only counts on is written as its
// length. This is the store's format.

#include "broker/domain/queues/leases.hpp"

namespace blaster::work {

// `lease` is that of a leased slot, and otherwise null.
class SlotWriter {
 public:
  void add_to_page(const JobSlot& slot, const Lease* lease);
  void add_change(std::uint64_t queue, const JobSlot& slot, const Lease* lease);

  bool empty() const { return record_.empty(); }
  std::size_t size() const { return record_.size(); }
  // Returns the record, and starts another.
  std::string take();

 private:
  bool extend_run(const JobSlot& slot, const Lease* lease);
  void end_run();
  void put(std::uint64_t number);
  void put(std::string_view text);
  void put(const JobSlot& slot, unsigned flags);
  void put(const Lease& lease);

  ByteBuffer record_;
  JobSlot previous_;
  Lease lease_;              // The last one.
  std::uint64_t queue_ = 0;  // Of the last change. 0 in a page.
  std::uint64_t run_ = 0;    // Slots that have been added and are not yet in the record.
};

// Its calls throw binary::Malformed.
class SlotReader {
 public:
  explicit SlotReader(std::string_view record) : input_{record} {}

  bool empty() const { return input_.empty() && run_ == 0; }
  const JobSlot& next_in_page() { return run_ > 0 ? next_in_run() : next(input_.varint()); }
  // With the number of its queue.
  std::pair<std::uint64_t, JobSlot> next_change();
  // That of the last slot, if it is leased.
  Lease lease(std::uint64_t queue) const;

 private:
  const JobSlot& next(std::uint64_t flags);
  const JobSlot& next_in_run();
  void read_lease();

  binary::Input input_;
  JobSlot previous_;
  Lease lease_;
  std::uint64_t queue_ = 0;
  std::uint64_t run_ = 0;  // What is left of one.
};

}  // namespace blaster::work
