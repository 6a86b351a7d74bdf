#pragma once

#include <map>

#include "broker/domain/foreign_log.hpp"
#include "broker/gateway/xmlblaster/foreign/caller.hpp"
#include "broker/gateway/xmlblaster/foreign/records.hpp"

namespace blaster::xmlblaster {

// One of this node's subscriptions at an xmlBlaster node.
struct ForeignSubscription {
  std::string id;
  Seq from = 0;            // The log has all its updates after this position.
  bool erased = false;     // It has ended with its topic, and is to be made again.
  bool confirmed = false;  // The other node has said so in this run. Not stored.

  static void fields(auto& self, auto&& visit) {
    visit(1, "id", self.id);
    visit(2, "from", self.from);
    visit(3, "erased", self.erased);
  }
};

// How far a stream of writes has been published at an xmlBlaster node, which notices no repeats.
struct ForeignStream {
  struct Refused {
    std::uint64_t number = 0;
    Error error;

    static void fields(auto& self, auto&& visit) {
      visit(1, "number", self.number);
      visit(2, "error", self.error);
    }
  };
  // A write that may have arrived. If it has, its topic's history shows its timestamp in a route.
  struct Unanswered {
    std::uint64_t number = 0;
    std::string key;
    std::int64_t nanos = 0;

    static void fields(auto& self, auto&& visit) {
      visit(1, "number", self.number);
      visit(2, "key", self.key);
      visit(3, "nanos", self.nanos);
    }
  };

  std::uint64_t through = 0;  // All up to here are published or refused.
  std::uint64_t echoed = 0;   // The dirty reads among those up to here are in the log.
  std::vector<Refused> refusals;
  std::vector<Unanswered> unanswered;
  std::int64_t stored_millis = 0;  // 0 until it has a persistent write.

  static void fields(auto& self, auto&& visit) {
    visit(1, "through", self.through);
    visit(2, "echoed", self.echoed);
    visit(3, "refusals", self.refusals);
    visit(4, "unanswered", self.unanswered);
    visit(5, "storedMillis", self.stored_millis);
  }
};

// The latest updates from an xmlBlaster node, which sends one again if it has missed the answer.
class RecentUpdates {
 public:
  RecentUpdates(Journal& journal, std::string key);

  // False if it is one of them. A persistent one is stored by the commit that stores the update.
  bool add(const Message& update, std::int64_t nanos);

 private:
  struct Record {
    std::vector<std::uint64_t> fingerprints;  // Oldest first.

    static void fields(auto& self, auto&& visit) { visit(1, "fingerprints", self.fingerprints); }
  };

  Journal& journal_;
  std::string key_;
  Record record_;
  bool saving_ = false;
  Lifetime lifetime_;
};

// What this node knows of an xmlBlaster node. It outlasts connections, and is stored.
struct ForeignState {
  ForeignState(SocketContext& context, const SocketPeer& peer);

  // Each stores that entry, or removes its record if there is no entry.
  void save_subscription(const std::string& key);
  void save_stream(std::uint64_t stream);
  // `nanos` is its rcvTimestamp at that node, or 0 if it has not come from there.
  void add_to_log(Slice entry, std::int64_t nanos);

  SocketContext& context;
  SocketPeer peer;
  Journal& journal;
  const ForeignKeys keys{peer.id};
  ForeignLog log{context.loop, journal, context.broker.log_memory(), keys.log()};
  RecentUpdates recent{journal, keys.recent()};
  std::function<void(const Slice& entry, std::int64_t nanos)> on_entry;  // As the log shows it.
  std::map<std::string, ForeignSubscription> subscriptions;              // By key.
  std::map<std::uint64_t, ForeignStream> streams;
  ForeignCaller* caller = nullptr;  // While it is logged in.
};

}  // namespace blaster::xmlblaster
