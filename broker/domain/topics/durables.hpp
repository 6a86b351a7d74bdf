#pragma once

#include <map>

#include "broker/domain/topics/stored_log.hpp"
#include "broker/log/selector_index.hpp"

namespace blaster {

// The positions that a domain keeps for durable subscriptions, and the log that they hold back.
//
// Those that match nothing for a while would hold the log for no reason, so one walk moves them all
// past what does not concern them, before they are allowed to stand in anyone's way.
//
// A durable consumer group has a position here too. Its `user` starts with a NUL, as no login does.
//
// Invariant: the log is not trimmed past a stored entry that one of them still needs, unless it is
// marked as having `missed` some. So how far they have been moved need not be stored.
class Durables {
 public:
  // Counts the matching entries after a position.
  using CountLag = std::function<Seq(const Selector&, Seq)>;

  Durables(const DomainContext& context, StoredLog& stored_log, CountLag count_lag);

  // Its position, if it exists. The selector replaces the one that it had.
  std::optional<Seq> resume(const std::string& user, const std::string& name, Selector selector);
  // One whose maker has a `quota` never gets publishers refused: it lapses at once.
  Fault create(const std::string& user, const std::string& name, Selector selector, Seq position,
               std::uint64_t quota = 0);
  Fault acknowledge(const std::string& user, const std::string& name, Seq seq);
  void drop(const std::string& user, const std::string& name);
  Fault check_quota(const Caller& caller) const;  // Before it makes another.
  // A caller that may read only part of the domain is shown only its own.
  void list(const Command& command, Reply& reply) const;
  std::int64_t backlog_bytes(const std::string& user, const std::string& name) const;

  // `full`, if a subscription that would get this message holds back all that it may.
  Fault admit(const Message& message, Seq head) {
    return durables_.empty() ? Fault{} : admit_by_backlog(message, head);
  }
  // Takes a piece of the walk, if a trim needs it. Returns whether it did.
  bool make_way(Seq head);
  // The last entry that may be trimmed.
  Seq trim_limit(Seq head) const;
  bool empty() const { return durables_.empty(); }

 private:
  using Name = std::pair<std::string, std::string>;  // Its own, then its user's.
  struct Durable {
    const Selector& selector() const { return selects; }

    Selector selects;
    Seq acknowledged = 0;
    Seq passed = 0;            // No stored entry between `acknowledged` and here matches.
    bool missed = false;       // Entries after `acknowledged` may have been trimmed.
    bool lapsed = false;       // It was over its limit and abandoned, and now holds back only that.
    bool yields = false;       // It may not stay over its limit at all.
    std::uint64_t offset = 0;  // No more than that of the first entry that it needs.
    bool waiting = false;      // That entry has been found: `offset` is exact.
    bool walking = false;      // It is being moved by the present piece of the walk.
    bool over = false;         // It is in `over_limit_`, or was when that was last made.
    Instant moved_at{};        // By its last `ack`, or else when it was made or recovered.
  };
  using Entry = std::pair<const Name, Durable>;

  Entry& place(const Name& name, Durable durable);
  Fault admit_by_backlog(const Message& message, Seq head);
  void find_those_over_limit(Seq head);
  void lapse(Entry& entry);
  void forget_those_over_limit();
  Seq slowest_unmatched(Seq head) const;
  void skip_unmatched(Seq head);
  bool may_try(Durable& durable, std::size_t steps);
  void halt(Durable& durable) const;
  std::int64_t backlog_bytes(const Durable& durable) const;
  void save(const Entry& entry);
  std::string key(const Name& name) const;

  const DomainContext& context_;
  StoredLog& stored_log_;
  CountLag count_lag_;
  std::map<Name, Durable> durables_;
  SelectorIndex<Durable> index_{
      [this](Durable& durable, std::size_t steps) { return may_try(durable, steps); }};
  std::vector<Entry*> over_limit_;
  std::uint64_t lowest_offset_ = 0;  // No more than that of any of the others.

  // Where the walk is, and what the loop will have spent when this piece of it ends.
  Seq walked_ = 0;
  std::uint64_t walked_offset_ = 0;
  std::size_t walk_until_ = 0;
};

}  // namespace blaster
