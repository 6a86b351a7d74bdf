#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include "broker/base/journal.hpp"
#include "broker/gateway/xmlblaster/foreign/records.hpp"
#include "broker/log/log_page.hpp"

namespace blaster::xmlblaster {

// An xmlBlaster node forgets an update once that is answered, so this node keeps the log that
// readers expect of a master. One count numbers the updates of all domains. Persistent ones are
// stored, as far as the `log/` settings allow; the latest of the others are in memory.
//
// Invariants: entries are shown in order, and none before a record that accounts for it is durable.
// No number is used twice, even across runs.
class ForeignLog {
 public:
  // The numbers up to here are left to initial values, which are older than any position.
  static constexpr Seq kFirstPosition = Seq{1} << 24;

  ForeignLog(Loop& loop, Journal& journal, const Limits& limits, ForeignKeys keys);

  // Hears of each entry as it is shown. `nanos` is its rcvTimestamp at the other node, or 0.
  std::function<void(const Slice& entry, std::int64_t nanos)> on_entry;

  Seq head() const { return head_; }
  std::string name_of(std::string_view domain) const;
  Names domains() const;  // Those that have had entries.
  bool has_room_for(const std::string& domain) const;
  bool can_store() const { return !journal_.check_free_space(); }

  // Does nothing if it has just had this very update: the other node has missed the answer.
  void append(Slice entry, std::int64_t nanos);
  // Returns a position that no reader has had, and nor has any had the one before it.
  Seq add_break();
  // Returns the position of an update that cannot be kept. It is a gap in every domain.
  Seq add_loss();
  // Calls `act` once all that has been added is shown: at once, if it is.
  void when_shown(std::function<void()> act);

  LogPage read(const std::string& domain, const Selector& selector, Seq after, Seq through);
  // The position before the domain's first entry at that time or later.
  Seq locate(const std::string& domain, std::int64_t wall_millis);

 private:
  struct State {
    std::uint64_t seed = 0;  // Of the logs' names.
    Seq reserved = kFirstPosition;
    std::vector<std::uint64_t> recent;  // Fingerprints of the latest updates, oldest first.
    Seq lost = 0;                       // The last position that add_loss() has given.

    static void fields(auto& self, auto&& visit) {
      visit(1, "seed", self.seed);
      visit(2, "reserved", self.reserved);
      visit(3, "recent", self.recent);
      visit(4, "lost", self.lost);
    }
  };
  struct DomainState {
    std::uint64_t count = 0;  // This and the next: of its stored entries.
    std::uint64_t bytes = 0;
    Seq lost = 0;               // The last entry that is no longer held.
    bool has_unstored = false;  // This run has had entries that end with it.

    static void fields(auto& self, auto&& visit) {
      visit(1, "count", self.count);
      visit(2, "bytes", self.bytes);
      visit(3, "lost", self.lost);
      visit(4, "hasUnstored", self.has_unstored);
    }
  };
  struct Step {
    bool ready = false;
    std::function<void()> act;
  };

  void load();
  bool is_repeat(const Message& update, std::int64_t nanos);
  Seq next_seq();
  void store(DomainState& domain, const Slice& entry);
  void keep(DomainState& domain, const Slice& entry);
  void save(const std::optional<std::string>& domain);
  void run_steps();
  void scan(const std::string& domain, Seq after, Seq through,
            const std::function<bool(const Slice& entry, std::size_t bytes)>& visit);
  void trim();
  bool trim_some(const std::string& name, DomainState& domain);

  Loop& loop_;
  Journal& journal_;
  const Limits& limits_;
  ForeignKeys keys_;
  State state_;
  std::map<std::string, DomainState> domains_;
  Seq last_ = 0;  // The last number given out.
  Seq head_ = 0;
  std::deque<Slice> tail_;  // The entries that are not stored.
  std::size_t tail_bytes_ = 0;
  std::deque<Step> steps_;
  bool must_commit_ = false;  // Before the next step.
  bool stepping_ = false;
  bool saving_ = false;
  std::set<std::string> unsaved_;  // Domains.
  Timer trimming_{loop_, [this] { trim(); }};
  Lifetime lifetime_;
};

}  // namespace blaster::xmlblaster
