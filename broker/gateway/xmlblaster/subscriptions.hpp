#pragma once

#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "broker/gateway/xmlblaster/delivery_queue.hpp"
#include "broker/gateway/xmlblaster/duplicate_filter.hpp"
#include "broker/gateway/xmlblaster/fetch.hpp"

namespace blaster::xmlblaster {

// How far a subscription has read one log.
struct ReadPosition {
  std::string domain;
  std::string log;
  Seq seq = 0;
  bool doubted = false;  // Its domain has had a gap since, so the log may be gone.

  static void fields(auto& self, auto&& visit) {
    visit(1, "domain", self.domain);
    visit(2, "log", self.log);
    visit(3, "seq", self.seq);
    visit(4, "doubted", self.doubted);
  }
};

// What a persistent subscription needs in order to go on after a restart.
struct SubscriptionRecord {
  std::string id;
  std::string key;
  std::string qos;
  std::int64_t created_millis = 0;  // Logs that `positions` does not name are read from here.
  std::vector<ReadPosition> positions;

  void advance(std::string_view domain, std::string_view log, Seq seq);
  void mark_gap(std::string_view domain);
  void forget(std::string_view log);

  static void fields(auto& self, auto&& visit) {
    visit(1, "id", self.id);
    visit(2, "key", self.key);
    visit(3, "qos", self.qos);
    visit(4, "createdMillis", self.created_millis);
    visit(5, "places", self.positions);
  }
};

struct SocketSubscription {
  std::uint64_t number = 0;  // Its name at the core, and in the session's records.
  std::shared_ptr<const std::string> id;
  Query query;
  std::unique_ptr<SubscriptionRecord> record;  // Null unless it is persistent.
  // By log and topic: the newest message that it got as history, and so must not get again.
  std::map<std::pair<std::string, std::string>, Seq> history_end;
  bool after_gap = false;
};

// A session's subscriptions. Each is one subscription at the core, whose events it turns into
// updates. The calls are in subscriptions.cpp, and the events in subscription_events.cpp.
class SocketSubscriptions {
 public:
  SocketSubscriptions(SocketContext& context, CoreClient& core, Checkpointer& checkpointer,
                      DeliveryQueue& deliveries, const SessionName& name,
                      const SessionOptions& options)
      : context_{context},
        core_{core},
        checkpointer_{checkpointer},
        deliveries_{deliveries},
        name_{name},
        options_{options} {}
  ~SocketSubscriptions() { clear(); }

  // These throw XmlBlasterError.
  void subscribe(const MsgUnit& unit, const SocketCallPtr& call);
  void unsubscribe(const MsgUnit& unit, const SocketCallPtr& call);
  void revive(const StoredRecord& record);

  // The core calls these from inside its own work.
  void deliver(const Delivery& delivery);
  void notify(const Event& event);
  // While history is being read or events wait for filters, newer ones wait so as to follow them.
  bool busy() const { return history_reads_ > 0 || !deferred_.empty(); }

  void checkpoint();
  void clear();  // When the session ends.

 private:
  using Numbers = std::vector<std::uint64_t>;
  // An event that waits for time to filter it, or behind one that does.
  struct Deferred {
    std::string sub;
    Slice message;  // Empty if filters do not see it.
    std::function<void()> take;
  };
  using QueryEntry = std::tuple<Query::Kind, std::string, std::uint64_t>;

  SocketSubscription* find(std::uint64_t number) { return find_or_null(by_number_, number); }
  SocketSubscription* find(std::string_view core_name) {
    return find(text::number<std::uint64_t>(core_name).value_or(0));
  }
  Numbers with_key(const Query& query) const;
  SocketSubscription* repeated_by(const Query& query);
  void check(const Query& query) const;

  SocketSubscription& add(std::uint64_t number, std::string id, Query query);
  void set_record(SocketSubscription& subscription, const MsgUnit& unit);
  void start(SocketSubscription& subscription, const SocketCallPtr& call);
  void send_history(std::uint64_t number, bool repeat, const SocketCallPtr& call);
  void end_history_read();
  void confirm(std::uint64_t number, bool repeat, const SocketCallPtr& call);
  void remove(std::uint64_t number);
  void remove_all(const Numbers& numbers, const SocketCallPtr& call);

  bool must_defer(std::string_view sub, std::size_t payload_bytes);
  void defer(Deferred deferred);
  void take_deferred();
  void take(const Delivery& delivery);
  void take(const Event& event);
  bool passes_filters(SocketSubscription& subscription, const Slice& message);
  void advance_position(SocketSubscription& subscription, const Message& message,
                        std::string_view log);
  bool wants(SocketSubscription& subscription, const Slice& one, std::string_view log);
  void push(SocketSubscription& subscription, const Slice& message, bool initial);
  void take_erasure(SocketSubscription& subscription, const Event& event);
  void report(const SocketSubscription& subscription, const std::string& problem);

  SocketContext& context_;
  CoreClient& core_;
  Checkpointer& checkpointer_;
  DeliveryQueue& deliveries_;
  const SessionName& name_;
  const SessionOptions& options_;

  std::unordered_map<std::uint64_t, SocketSubscription> by_number_;
  std::map<std::string, std::uint64_t> by_id_;
  std::set<QueryEntry> by_query_;
  std::uint64_t last_number_ = 0;
  std::set<std::uint64_t> unsaved_;
  std::size_t history_reads_ = 0;
  std::list<Deferred> deferred_;
  std::optional<Result<bool>> verdict_;  // On the first of them, from the filters' thread.
  DuplicateFilter duplicates_;
  Lifetime lifetime_;
};

}  // namespace blaster::xmlblaster
