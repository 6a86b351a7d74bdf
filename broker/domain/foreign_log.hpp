#pragma once

#include <functional>
#include <map>
#include <memory>

#include "broker/base/journal.hpp"
#include "broker/log/leaps.hpp"
#include "broker/log/log_memory.hpp"
#include "broker/log/log_page.hpp"

namespace blaster {

// The logs that readers expect of a master, kept here for one of another make that forgets a
// message once it is answered. They hold no values: that master has those. One count numbers the
// entries of all its domains, since one subscription there may cover them all.
//
// Invariants: entries are shown in order, and none before a record that accounts for it is durable.
// No number is used twice, even across runs.
class ForeignLog {
 public:
  // The numbers up to here are left to initial values, which are older than any position.
  static constexpr Seq kFirstPosition = Seq{1} << 24;

  // Its keys are `prefix` and then 'd', 'l', 'n' or 's'. If it has to start over after damage, it
  // clears all of `prefix`, so that is also the place for records that hold its positions.
  ForeignLog(Loop& loop, Journal& journal, LogMemory& memory, std::string prefix);
  ~ForeignLog();

  Seq head() const { return head_; }
  // The position itself, or where a history that has been lost and had it may have branched off.
  Seq fork_of(Seq position) const { return leaps_.before(std::min(position, head_)); }
  std::string name_of(std::string_view domain) const;
  Names domains() const;  // Those that have had entries.
  bool has_room_for(const std::string& domain) const;

  // Gives the entry its number. `shown` gets it once it is the head.
  void append(Slice entry, std::function<void(const Slice&)> shown);
  // Returns a position for read()'s `whole_after`.
  Seq add_break();
  // Returns the position of a message that cannot be kept. It is a gap in every domain.
  Seq add_loss();
  // Calls `act` once all that has been added is shown: at once, if it is.
  void when_shown(std::function<void()> act);

  // Before `whole_after`, the master may not have been asked for all that the selector matches. A
  // reader from that time first gets what there is. Then it is told to read the values again.
  LogPage read(const std::string& domain, const Selector& selector, LogQuery query,
               Seq whole_after);

 private:
  class DomainLog;
  struct State {
    std::uint64_t seed = 0;         // Of the logs' names.
    Seq unfilled = kFirstPosition;  // The last position that is no entry's.
    Seq lost = 0;                   // Readers from before this may have missed something.

    static void fields(auto& self, auto&& visit) {
      visit(1, "seed", self.seed);
      visit(2, "unfilled", self.unfilled);
      visit(3, "lost", self.lost);
    }
  };

  Names load();
  DomainLog& open(const std::string& domain);
  Seq next_seq();
  void leap();
  void pass_to(Seq position);
  void after_commit(std::function<void()> act);
  LogPage read_entries(const std::string& domain, const Selector& selector, const LogQuery& query);
  Seq position_at(const std::string& domain, Instant time);

  Loop& loop_;
  Journal& journal_;
  LogMemory& memory_;
  std::string prefix_;
  State state_;
  Leaps leaps_;
  Instant lost_by_ = loop_.now();  // `state_.lost` was given no later.
  std::map<std::string, std::unique_ptr<DomainLog>> domains_;
  Seq last_ = 0;  // The last number given out.
  Seq head_ = 0;
  bool leapt_ = false;
  std::size_t pending_ = 0;  // Acts that wait for a commit.
  Lifetime lifetime_;
};

}  // namespace blaster
