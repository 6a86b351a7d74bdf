#include "broker/domain/queues/slot_codec.hpp"

#include <algorithm>

namespace blaster::work {
namespace {

// A slot starts with its flags. Format 1 has those up to kHasDeadline.
constexpr unsigned kStateBits = 7;
constexpr unsigned kIsLarge = 8;
constexpr unsigned kIsAnnotated = 16;
constexpr unsigned kHasAttempts = 32;
constexpr unsigned kHasDeadline = 64;
constexpr unsigned kIsRelative = 256;  // A change whose id and time are steps from the last one's.
constexpr unsigned kHasKey = 512;
constexpr unsigned kHasTurn = 1024;
constexpr unsigned kHasUnique = 2048;
constexpr unsigned kLeaseIsRelative = 4096;
constexpr unsigned kStepsBack = 8192;  // Its id is lower than the last one's.
constexpr unsigned kIsRun = 16384;     // Only the run's length follows.

// A relative lease starts with a bit for each part that differs: these two, then its numbers.
constexpr unsigned kNewHolder = 1;
constexpr unsigned kNewProgress = 2;
constexpr unsigned kFirstNewNumber = 4;

constexpr std::uint64_t kSameQueue = 0;  // No queue has this number.

std::uint64_t flags_of(const JobSlot& slot) {
  using binary::flag;
  return static_cast<unsigned>(slot.state) | flag(slot.large, kIsLarge) |
         flag(slot.annotated, kIsAnnotated) | flag(slot.attempts != 0, kHasAttempts) |
         flag(slot.deadline != kNever, kHasDeadline) | flag(slot.key != 0, kHasKey) |
         flag(slot.has_turn, kHasTurn) | flag(slot.unique != 0, kHasUnique) |
         flag(slot.state == State::leased, kLeaseIsRelative);
}

// Calls `visit` with each number's bit, and that number of each of the leases.
void for_each_number(auto&& visit, auto&... leases) {
  auto bit = kFirstNewNumber;
  const auto next = [&](auto&... numbers) { visit(std::exchange(bit, bit << 1), numbers...); };
  next(leases.fence...);
  next(leases.owner.connection...);
  next(leases.expires...);
  next(leases.began...);
  next(leases.write_id.number...);
  next(leases.session...);
  next(leases.session_seq...);
  next(leases.max_attempts...);
  next(leases.owner.incarnation...);
  next(leases.write_id.stream...);
}

std::uint64_t step_between(std::uint64_t from, std::uint64_t to) {
  return binary::zigzag(static_cast<std::int64_t>(to - from));
}

std::uint64_t stepped(std::uint64_t from, std::uint64_t step) {
  return from + static_cast<std::uint64_t>(binary::unzigzag(step));
}

// Turns a lease into the next of a run.
void count_on(Lease& lease) {
  ++lease.fence;
  if (lease.write_id.stream != 0) ++lease.write_id.number;
}

bool counts_on_from(const Lease& lease, const Lease& last) {
  const auto terms = [](const Lease& l) {
    return std::tie(l.owner, l.expires, l.began, l.max_attempts, l.write_id.stream, l.session,
                    l.session_seq, l.holder, l.progress);
  };
  return lease.fence == last.fence + 1 &&
         lease.write_id.number == last.write_id.number + (last.write_id.stream != 0 ? 1 : 0) &&
         terms(lease) == terms(last);
}

}  // namespace

void SlotWriter::add_to_page(const JobSlot& slot, const Lease* lease) {
  if (extend_run(slot, lease)) return;
  end_run();
  put(slot, 0);
  if (lease != nullptr) put(*lease);
}

void SlotWriter::add_change(std::uint64_t queue, const JobSlot& slot, const Lease* lease) {
  if (queue == queue_ && extend_run(slot, lease)) return;
  end_run();
  put(std::exchange(queue_, queue) == queue ? kSameQueue : queue);
  put(slot, kIsRelative);
  if (lease != nullptr) put(*lease);
}

bool SlotWriter::extend_run(const JobSlot& slot, const Lease* lease) {
  auto next = previous_;
  ++next.id;
  if (empty() || slot != next || (lease != nullptr && !counts_on_from(*lease, lease_)))
    return false;
  ++previous_.id;
  if (lease != nullptr) count_on(lease_);
  ++run_;
  return true;
}

void SlotWriter::end_run() {
  if (run_ == 0) return;
  if (queue_ != 0) put(kSameQueue);
  put(kIsRun);
  put(std::exchange(run_, 0));
}

void SlotWriter::put(std::uint64_t number) {
  record_.end_at(binary::put_varint(record_.reserve(binary::kMaxVarintBytes), number));
}

void SlotWriter::put(std::string_view text) {
  put(text.size());
  record_.append(text);
}

void SlotWriter::put(const JobSlot& slot, unsigned flags) {
  constexpr std::size_t kMostSlotBytes = 8 * binary::kMaxVarintBytes;
  auto* at = record_.reserve(kMostSlotBytes);
  const auto add = [&at](std::uint64_t number) { at = binary::put_varint(at, number); };
  const bool back = slot.id < previous_.id;
  add(flags | flags_of(slot) | binary::flag(back, kStepsBack));
  add(back ? previous_.id - slot.id : slot.id - previous_.id);
  add(binary::zigzag(slot.priority));
  add(binary::zigzag(slot.time - previous_.time));
  if (slot.attempts != 0) add(slot.attempts);
  if (slot.deadline != kNever) add(binary::zigzag(slot.deadline - slot.time));
  if (slot.key != 0) add(slot.key);
  if (slot.unique != 0) add(slot.unique);
  record_.end_at(at);
  previous_ = slot;
}

// Workers' names mostly differ only at their ends.
void SlotWriter::put(const Lease& lease) {
  auto differs = binary::flag(lease.holder != lease_.holder, kNewHolder) |
                 binary::flag(lease.progress != lease_.progress, kNewProgress);
  for_each_number([&](unsigned bit, auto was, auto is) { differs |= binary::flag(was != is, bit); },
                  lease_, lease);
  put(differs);
  const auto put_step = [this](unsigned /*bit*/, auto& was, auto is) {
    if (was != is) put(step_between(std::exchange(was, is), is));
  };
  for_each_number(put_step, lease_, lease);
  if ((differs & kNewHolder) != 0) {
    const auto own = std::ranges::mismatch(lease.holder, lease_.holder).in1;
    put(static_cast<std::uint64_t>(own - lease.holder.begin()));
    put(std::string_view{own, lease.holder.end()});
    lease_.holder = lease.holder;
  }
  if ((differs & kNewProgress) != 0) put(lease_.progress = lease.progress);
}

std::string SlotWriter::take() {
  end_run();
  std::string record{record_.view()};
  *this = {};
  return record;
}

std::pair<std::uint64_t, JobSlot> SlotReader::next_change() {
  if (run_ > 0) return {queue_, next_in_run()};
  if (const auto queue = input_.varint(); queue != kSameQueue) queue_ = queue;
  const auto flags = input_.varint();
  if ((flags & (kIsRelative | kIsRun)) == 0) previous_ = {};
  return {queue_, next(flags)};
}

const JobSlot& SlotReader::next(std::uint64_t flags) {
  const auto has = [flags](unsigned flag) { return (flags & flag) != 0; };
  if (has(kIsRun)) {
    run_ = input_.varint();
    if (run_ == 0) throw binary::Malformed{"a run of jobs is empty"};
    return next_in_run();
  }
  const auto step = [this] { return binary::unzigzag(input_.varint()); };
  JobSlot slot;
  slot.state = static_cast<State>(flags & kStateBits);
  slot.large = has(kIsLarge);
  slot.annotated = has(kIsAnnotated);
  slot.has_turn = has(kHasTurn);
  const auto id_step = input_.varint();
  slot.id = has(kStepsBack) ? previous_.id - id_step : previous_.id + id_step;
  slot.priority = static_cast<std::int32_t>(step());
  slot.time = previous_.time + step();
  if (has(kHasAttempts)) slot.attempts = static_cast<std::uint32_t>(input_.varint());
  if (has(kHasDeadline)) slot.deadline = slot.time + step();
  if (has(kHasKey)) slot.key = input_.varint();
  if (has(kHasUnique)) slot.unique = input_.varint();
  if (has(kLeaseIsRelative)) {
    read_lease();
  } else if (slot.state == State::leased) {
    lease_ = binary::decode<Lease>(input_.bytes());
  }
  return previous_ = slot;
}

const JobSlot& SlotReader::next_in_run() {
  --run_;
  ++previous_.id;
  if (previous_.state == State::leased) count_on(lease_);
  return previous_;
}

void SlotReader::read_lease() {
  const auto differs = input_.varint();
  const auto take_step = [&]<class Number>(unsigned bit, Number& number) {
    if ((differs & bit) != 0) number = static_cast<Number>(stepped(number, input_.varint()));
  };
  for_each_number(take_step, lease_);
  if ((differs & kNewHolder) != 0) {
    lease_.holder.resize(std::min<std::uint64_t>(input_.varint(), lease_.holder.size()));
    lease_.holder.append(input_.bytes());
  }
  if ((differs & kNewProgress) != 0) lease_.progress = input_.bytes();
}

Lease SlotReader::lease(std::uint64_t queue) const {
  auto lease = lease_;
  lease.queue = queue;
  return lease;
}

}  // namespace blaster::work
