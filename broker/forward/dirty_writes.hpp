#pragma once

#include "broker/forward/writes.hpp"

namespace blaster {

// Keeps the node's dirty logs informed of one OutboxStream's writes; see DirtyLog's invariant.
//
// Most writes are added and confirmed one by one, to the interests that select them. Those whose
// content is not at hand when they are settled are announced by number, to all interests.
class DirtyWrites {
 public:
  // `announced` is called when known_through() has moved by itself.
  DirtyWrites(ForwardContext& node, const std::string& domain, std::function<void()> announced)
      : node_{node}, domain_{domain}, announced_{std::move(announced)} {}

  static bool is_dirty(const Slice& writes) { return !writes.envelope->dirty_at.empty(); }

  // `dirty_read`: it is on for the domain, so a write that is no dirty read has its own reason.
  void add(const Slice& writes, bool dirty_read);
  void recover(const Slice& writes);
  // `may_arrive`: a circuit has carried them, so the master may take them all the same.
  void drop(const Slice& writes, bool may_arrive, bool inherited);
  // All writes up to this one will be settled unseen, and may arrive.
  void abandon(const WriteId& through);
  // The same for writes that were never dirty reads. Later ones wait for them.
  void miss(const WriteId& through);
  // The master has settled all the stream's writes up to here, or will never see them.
  void settle_through(std::uint64_t number);
  // The dirty logs hold no settled write up to here.
  std::uint64_t known_through() const {
    const bool due = !unannounced_.empty() && announced_through_ < settled_through_;
    return due ? announced_through_ : ~std::uint64_t{0};
  }

  // For a new interest, which has to know of what is no longer in the stream's window.
  // `inherited_on_disk`: nor is all of an earlier run's backlog there.
  void offer_misses(Interest& interest, bool inherited_on_disk) const;
  // Those that were dropped and may arrive, by their last number.
  const std::map<std::uint64_t, Slice>& unsure() const { return unsure_; }

 private:
  // Of one run's writes, those that are yet to be announced.
  struct Unannounced {
    std::uint64_t last = 0;
    std::uint64_t may_arrive_through = 0;
    std::uint64_t missed = 0;
    bool inherited = false;
  };

  Unannounced& note(const WriteId& through, bool may_arrive);
  void announce();

  ForwardContext& node_;
  const std::string& domain_;
  std::function<void()> announced_;
  WriteId last_plain_;  // Written while dirty reads were off, and no dirty read has followed.
  std::map<std::uint64_t, Slice> unsure_;
  std::map<std::uint64_t, Unannounced> unannounced_;  // By stream.
  std::uint64_t settled_through_ = 0;
  std::uint64_t announced_through_ = 0;
  Timer announce_timer_{node_.loop, [this] { announce(); }};
};

}  // namespace blaster
