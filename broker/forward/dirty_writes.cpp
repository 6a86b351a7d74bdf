#include "broker/forward/dirty_writes.hpp"

namespace blaster {
namespace {

constexpr Millis kAnnouncePeriod{250};

}  // namespace

void DirtyWrites::add(const Slice& writes, bool dirty_read) {
  if (!is_dirty(writes)) {
    if (!dirty_read && writes.envelope->op == Op::publish) last_plain_ = writes.last_write();
    return;
  }
  if (last_plain_.number != 0) miss(std::exchange(last_plain_, {}));
  node_.interests->add_dirty({writes});
}

void DirtyWrites::recover(const Slice& writes) {
  if (is_dirty(writes)) note(writes.last_write(), true).inherited = true;
}

void DirtyWrites::drop(const Slice& writes, bool may_arrive, bool inherited) {
  if (!is_dirty(writes)) return;
  note(writes.last_write(), may_arrive);
  if (may_arrive && !inherited) unsure_[writes.last_write().number] = writes;
}

void DirtyWrites::abandon(const WriteId& through) { note(through, true); }

void DirtyWrites::miss(const WriteId& through) {
  note(through, true).missed = through.number;
  node_.interests->for_each(domain_, [&](Interest& one) { one.miss_dirty(through); });
}

DirtyWrites::Unannounced& DirtyWrites::note(const WriteId& through, bool may_arrive) {
  auto& run = unannounced_[through.stream];
  run.last = std::max(run.last, through.number);
  if (may_arrive) run.may_arrive_through = std::max(run.may_arrive_through, through.number);
  if (through.number <= settled_through_) {
    announced_through_ = std::min(announced_through_, through.number - 1);
    announce_timer_.soon();
  }
  return run;
}

void DirtyWrites::settle_through(std::uint64_t number) {
  if (number <= settled_through_) return;
  settled_through_ = number;
  if (unannounced_.empty()) {
    announced_through_ = number;
    return;
  }
  unsure_.erase(unsure_.begin(), unsure_.upper_bound(number));
  announce_timer_.by(node_.loop.now() + kAnnouncePeriod);
}

// An interest is told of no number beyond those that it knows, or it would take it for a write
// that its subscribers may be owed.
void DirtyWrites::announce() {
  const auto announced = std::exchange(announced_through_, settled_through_);
  for (const auto& [stream, run] : unannounced_) {
    const WriteId through{stream, std::min(run.last, settled_through_)};
    const bool may_have_arrived = run.may_arrive_through > announced;
    node_.interests->for_each(domain_, [&](Interest& one) {
      const auto known = find_or_default(one.dirty().streams(), through.stream).added;
      if (known == 0) return;
      const WriteId settled{through.stream, std::min(through.number, known)};
      may_have_arrived ? one.confirm_dirty(settled) : one.decide_dirty(settled);
    });
  }
  std::erase_if(unannounced_, [this](auto& one) { return one.second.last <= settled_through_; });
  announced_();
}

void DirtyWrites::offer_misses(Interest& interest, bool inherited_on_disk) const {
  for (const auto& [stream, run] : unannounced_) {
    if (run.inherited && inherited_on_disk) interest.miss_dirty({stream, run.last}, true);
    if (run.missed > settled_through_) interest.miss_dirty({stream, run.missed});
  }
}

}  // namespace blaster
