#pragma once

#include <list>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "broker/gateway/socket/callback.hpp"
#include "broker/gateway/socket/fetch.hpp"
#include "broker/gateway/socket/seen.hpp"
#include "broker/gateway/socket/subscription.hpp"

namespace blaster::xmlblaster {

// A session's subscriptions. Each is one subscription at the core, whose events it turns into
// updates. The calls are in subscriptions.cpp, and the events in subscription_events.cpp.
class Subscriptions {
 public:
  Subscriptions(Context& context, CoreClient& core, Keeper& keeper, Callback& callback,
                const SessionName& name, const SessionOptions& options);
  ~Subscriptions();

  // These throw Refusal.
  void subscribe(const Unit& unit, const CallPtr& call);
  void unsubscribe(const Unit& unit, const CallPtr& call);
  void revive(const Record& record);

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

  Subscription* find(std::uint64_t number);
  Subscription* find(std::string_view core_name);
  Numbers with_key(const Query& query) const;
  Subscription* repeated_by(const Query& query);
  void check(const Query& query) const;

  Subscription& add(std::uint64_t number, std::string id, Query query);
  void set_record(Subscription& subscription, const Unit& unit);
  void start(Subscription& subscription, const CallPtr& call);
  void send_history(std::uint64_t number, bool repeat, const CallPtr& call);
  void end_history_read();
  void confirm(std::uint64_t number, bool repeat, const CallPtr& call);
  void remove(std::uint64_t number);
  void remove_all(const Numbers& numbers, const CallPtr& call);

  void defer(std::function<void()> work);
  void take_deferred();
  void take(const Delivery& delivery);
  void take(const Event& event);
  bool passes_filters(Subscription& subscription, const Message& message);
  void note_place(Subscription& subscription, const Message& message, std::string_view log);
  bool wants(Subscription& subscription, const Message& message, std::string_view log);
  void push(Subscription& subscription, const MessagePtr& message, bool initial);
  void take_erasure(Subscription& subscription, const Event& event);
  void report(const Subscription& subscription, const std::string& problem);

  Context& context_;
  CoreClient& core_;
  Keeper& keeper_;
  Callback& callback_;
  const SessionName& name_;
  const SessionOptions& options_;

  std::unordered_map<std::uint64_t, Subscription> by_number_;
  std::map<std::string, std::uint64_t> by_id_;
  std::set<QueryEntry> by_query_;
  std::uint64_t last_number_ = 0;
  std::set<std::uint64_t> unsaved_;
  std::size_t history_reads_ = 0;
  std::list<std::function<void()>> deferred_;  // Events that wait for FilterTime, in order.
  Seen seen_;
  Lifetime lifetime_;
};

}  // namespace blaster::xmlblaster
