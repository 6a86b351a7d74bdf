#include "broker/domain/queues/slot_codec.hpp"

namespace blaster::work {
namespace {

constexpr unsigned kStateBits = 7;
constexpr unsigned kIsLarge = 8;
constexpr unsigned kIsAnnotated = 16;
constexpr unsigned kHasAttempts = 32;
constexpr unsigned kHasDeadline = 64;
constexpr unsigned kLeaseIsAlike = 128;
constexpr unsigned kIsRelative = 256;  // A change whose id and time are steps from the last one's.
constexpr unsigned kHasKey = 512;
constexpr unsigned kHasTurn = 1024;
constexpr unsigned kHasUnique = 2048;

constexpr std::uint64_t kSameQueue = 0;  // No queue has this number.
constexpr std::size_t kMostSlotBytes = 10 * binary::kMaxVarintBytes;

std::uint64_t flags_of(const JobSlot& slot) {
  using binary::flag;
  return static_cast<unsigned>(slot.state) | flag(slot.large, kIsLarge) |
         flag(slot.annotated, kIsAnnotated) | flag(slot.attempts != 0, kHasAttempts) |
         flag(slot.deadline != kNever, kHasDeadline) | flag(slot.key != 0, kHasKey) |
         flag(slot.has_turn, kHasTurn) | flag(slot.unique != 0, kHasUnique);
}

// From the number that `last` holds, which then holds the new one.
std::uint64_t step_to(std::uint64_t number, std::uint64_t& last) {
  return binary::zigzag(static_cast<std::int64_t>(number - std::exchange(last, number)));
}

}  // namespace

void SlotWriter::add_change(std::uint64_t queue, const JobSlot& slot, const Lease* lease) {
  const bool same = std::exchange(queue_, queue) == queue;
  record_.end_at(
      binary::put_varint(record_.reserve(binary::kMaxVarintBytes), same ? kSameQueue : queue));
  slot.id >= previous_.id ? add(slot, lease, previous_, kIsRelative) : add(slot, lease, {}, 0);
}

void SlotWriter::add(const JobSlot& slot, const Lease* lease, const JobSlot& base, unsigned flags) {
  const bool alike = lease != nullptr && lease_ && lease->alike_but_for_numbers(*lease_);
  auto* at = record_.reserve(kMostSlotBytes);
  const auto put = [&at](std::uint64_t number) { at = binary::put_varint(at, number); };
  put(flags | flags_of(slot) | binary::flag(alike, kLeaseIsAlike));
  put(slot.id - base.id);
  put(binary::zigzag(slot.priority));
  put(binary::zigzag(slot.time - base.time));
  if (slot.attempts != 0) put(slot.attempts);
  if (slot.deadline != kNever) put(binary::zigzag(slot.deadline - slot.time));
  if (slot.key != 0) put(slot.key);
  if (slot.unique != 0) put(slot.unique);
  if (alike) {
    put(step_to(lease->fence, lease_->fence));
    put(step_to(lease->write_id.number, lease_->write_id.number));
  }
  record_.end_at(at);
  previous_ = slot;
  if (lease == nullptr || alike) return;
  lease_ = *lease;
  const auto whole = binary::encode(*lease);
  record_.end_at(binary::put_bytes(record_.reserve(binary::kMaxVarintBytes + whole.size()), whole));
}

std::string SlotWriter::take() {
  std::string record{record_.view()};
  *this = {};
  return record;
}

std::pair<std::uint64_t, JobSlot> SlotReader::next_change() {
  if (const auto queue = input_.varint(); queue != kSameQueue) queue_ = queue;
  const auto flags = input_.varint();
  return {queue_, next(flags, (flags & kIsRelative) != 0 ? previous_ : JobSlot{})};
}

JobSlot SlotReader::next(std::uint64_t flags, const JobSlot& base) {
  const auto has = [flags](unsigned flag) { return (flags & flag) != 0; };
  const auto step = [this] { return binary::unzigzag(input_.varint()); };
  JobSlot slot;
  slot.state = static_cast<State>(flags & kStateBits);
  slot.large = has(kIsLarge);
  slot.annotated = has(kIsAnnotated);
  slot.has_turn = has(kHasTurn);
  slot.id = base.id + input_.varint();
  slot.priority = static_cast<std::int32_t>(step());
  slot.time = base.time + step();
  if (has(kHasAttempts)) slot.attempts = static_cast<std::uint32_t>(input_.varint());
  if (has(kHasDeadline)) slot.deadline = slot.time + step();
  if (has(kHasKey)) slot.key = input_.varint();
  if (has(kHasUnique)) slot.unique = input_.varint();
  if (has(kLeaseIsAlike)) {
    lease_.fence += static_cast<std::uint64_t>(step());
    lease_.write_id.number += static_cast<std::uint64_t>(step());
  } else if (slot.state == State::leased) {
    lease_ = binary::decode<Lease>(input_.bytes());
  }
  return previous_ = slot;
}

Lease SlotReader::lease(std::uint64_t queue) const {
  auto lease = lease_;
  lease.queue = queue;
  return lease;
}

}  // namespace blaster::work
