#pragma once

#include <list>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "broker/gateway/xmlblaster/delivery_queue.hpp"
#include "broker/gateway/xmlblaster/duplicate_filter.hpp"
#include "broker/gateway/xmlblaster/fetch.hpp"
#include "broker/gateway/xmlblaster/subscription.hpp"

namespace blaster::xmlblaster {

// A session's subscriptions. Each is one subscription at the core, whose events it turns into
// updates. The calls are in subscriptions.cpp, and the events in subscription_events.cpp.
class SocketSubscriptions {
 public:
  SocketSubscriptions(SocketContext& context, CoreClient& core, Checkpointer& checkpointer,
                      DeliveryQueue& deliveries, const SessionName& name,
                      const SessionOptions& options);
  ~SocketSubscriptions();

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
  using QueryEntry = std::tuple<Query::Kind, std::string, std::uint64_t>;

  SocketSubscription* find(std::uint64_t number);
  SocketSubscription* find(std::string_view core_name);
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

  void defer(std::function<void()> work);
  void take_deferred();
  void take(const Delivery& delivery);
  void take(const Event& event);
  bool passes_filters(SocketSubscription& subscription, const Message& message);
  void advance_position(SocketSubscription& subscription, const Message& message,
                        std::string_view log);
  bool wants(SocketSubscription& subscription, const Message& message, std::string_view log);
  void push(SocketSubscription& subscription, const MessagePtr& message, bool initial);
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
  std::list<std::function<void()>> deferred_;  // Events that wait for FilterTime, in order.
  DuplicateFilter duplicates_;
  Lifetime lifetime_;
};

}  // namespace blaster::xmlblaster
