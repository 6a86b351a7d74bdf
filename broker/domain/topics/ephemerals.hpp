#pragma once

#include <absl/container/btree_set.h>

#include <deque>

#include "broker/base/lookup.hpp"
#include "broker/domain/leasing/node_liveness.hpp"
#include "broker/log/topic.hpp"

namespace blaster {

class MasterLog;

// What a node tells a master of the sessions that have published ephemeral values through it, in
// an Op::keep_values. It numbers these owners in rising order. The reply's `seq` is new whenever
// the master may have lost their values. A report that has `wait` and the present `seq` is left
// unanswered for that long, and the node counts as alive meanwhile.
struct PresenceReport {
  std::uint64_t through = 0;  // If not 0, the owners up to here that `alive` lacks have ended.
  std::vector<std::uint64_t> alive;  // Sorted.
  std::vector<std::uint64_t> ended;
  Names values;  // In the stored form: to be published again where the topic has none.

  static void fields(auto& self, auto&& visit) {
    visit(1, "through", self.through);
    visit(2, "alive", self.alive);
    visit(3, "ended", self.ended);
    visit(4, "values", self.values);
  }
};

// The `body` of the answer to a report with `through`: values of that node which others have
// replaced or erased, and which it must not put back.
struct ReplacedValues {
  struct Entry {
    std::uint64_t owner = 0;
    std::string topic;
    std::uint64_t serial = 0;

    static void fields(auto& self, auto&& visit) {
      visit(1, "owner", self.owner);
      visit(2, "topic", self.topic);
      visit(3, "serial", self.serial);
    }
  };
  std::vector<Entry> entries;

  static void fields(auto& self, auto&& visit) { visit(1, "entries", self.entries); }
};

// Erases a domain's ephemeral values when their owners end, or their nodes fall silent.
//
// Nothing is stored for this: a value's envelope names its owner. The lists here only say where to
// look, and a topic is erased if its value is then still that owner's.
class Ephemerals {
 public:
  Ephemerals(const DomainContext& context, MasterLog& log) : context_{context}, log_{log} {}

  // An ephemeral value has been staged for the topic.
  void note(Topic& topic, const Envelope& envelope);
  // The topic's ephemeral value is about to be followed by an entry with that envelope.
  void note_replaced(Topic& topic, const Envelope& next);
  Reply hear(const Command& command);
  // With what hear() has returned.
  void answer(const Command& command, Responder respond, Reply reply);
  bool empty() const { return nodes_.empty() && doomed_.empty(); }

 private:
  struct Source {
    std::map<std::uint64_t, absl::btree_set<std::string>> owners;  // With their topics.
    ReplacedValues replaced;                                       // The node has yet to be told.
    // A write may come after its owner's end has been reported, since it takes another way.
    PresenceReport last;
    absl::btree_set<std::uint64_t> ended;  // Since then.

    bool has_ended(std::uint64_t owner) const {
      return ended.contains(owner) ||
             (owner <= last.through && !std::ranges::binary_search(last.alive, owner));
    }
  };
  struct Doomed {
    std::uint64_t incarnation = 0;
    std::uint64_t owner = 0;
    std::string topic;
  };

  bool owns(std::uint64_t incarnation, std::uint64_t owner, std::string_view topic) const;
  bool is_missing(const Message& value) const;
  Fault restore(const Names& values, const Caller& caller);
  void doom(std::uint64_t incarnation, std::uint64_t owner);
  void lose(std::uint64_t incarnation);
  void erase_some();

  const DomainContext& context_;
  MasterLog& log_;
  std::map<std::uint64_t, Source> nodes_;  // By incarnation.
  std::deque<Doomed> doomed_;
  work::NodeLiveness liveness_{context_,
                               [this](auto incarnation, const auto&) { lose(incarnation); }};
  Timer erase_timer_{context_.loop, [this] { erase_some(); }};
};

}  // namespace blaster
