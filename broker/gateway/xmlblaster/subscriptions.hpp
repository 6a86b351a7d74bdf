#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "broker/gateway/xmlblaster/callback.hpp"
#include "broker/gateway/xmlblaster/consumer.hpp"
#include "broker/session/dirty_marks.hpp"
#include "broker/session/duplicate_filter.hpp"

namespace blaster::xmlblaster {

// What a subscription keeps in its feed.
struct SubscriptionRecord {
  std::string id;
  std::string key;
  std::string qos;
  std::int64_t repeats = 0;  // Further calls that it stands for, each with an unSubscribe to come.
  // Set for one that a restart has ended. It still brings the persistent messages before that time.
  std::int64_t ended_millis = 0;
  DirtyMarks dirty_reads;

  // The feed that serves it, under that number.
  FeedOptions feed_options(std::uint64_t number, const Query& query) const;

  static void fields(auto& self, auto&& visit) {
    visit(1, "id", self.id);
    visit(2, "key", self.key);
    visit(3, "qos", self.qos);
    visit(6, "repeats", self.repeats);
    visit(7, "endedMillis", self.ended_millis);
    visit(8, "dirtyReads", self.dirty_reads);
  }
};

struct SocketSubscription {
  std::uint64_t number = 0;  // Its feed's name.
  SubscriptionRecord record;
  Query query;
  // By log and topic: the newest message that it got as history, and so must not get again.
  std::map<std::pair<std::string, std::string>, Seq> history_end;
  std::map<TopicName, std::uint64_t> last_queued;  // For `__newestOnly`: numbers in the queue.
  std::map<TopicName, Consumer> consumers;
  DirtyMarks had_before_restart;
  bool after_gap = false;
  bool revived = false;  // And its client has not been back since.
};

// A session's subscriptions. Each is a feed of the core's session, whose messages it screens. The
// calls are in subscriptions.cpp, and the events in subscription_events.cpp.
class SocketSubscriptions {
 public:
  using Screening = SessionClient::Screening;

  SocketSubscriptions(SocketContext& context, Session& core, const SessionName& name,
                      const SessionOptions& options, std::function<void()> make_persistent)
      : context_{context},
        core_{core},
        name_{name},
        options_{options},
        make_persistent_{std::move(make_persistent)} {}

  // These throw XmlBlasterError.
  void subscribe(const MsgUnit& unit, const SocketCallPtr& call);
  void unsubscribe(const MsgUnit& unit, const SocketCallPtr& call);

  // Takes over the feeds that the core's session has from before a restart.
  void revive(bool persistent);
  void client_connected();
  void clear();  // Before it is destroyed, while the context lasts.
  Names ids() const;
  std::size_t count_for(std::string_view oid) const;  // Of those that name that topic.

  // The core calls these from inside its own work.
  Screening screen(const Feed& feed, std::string_view log, Pending& update);
  void notify(const Event& event);
  // While history is being read, newer messages wait so as to follow it.
  bool busy() const { return history_reads_ > 0; }

 private:
  using Numbers = std::vector<std::uint64_t>;
  using QueryEntry = std::tuple<Query::Kind, std::string, std::uint64_t>;
  enum class Repeat { no, same_id, same_query, counted };

  SocketSubscription* find(std::uint64_t number) { return find_or_null(by_number_, number); }
  SocketSubscription* find(std::string_view feed) {
    return find(text::number<std::uint64_t>(feed).value_or(0));
  }
  Numbers with_key(const Query& query) const;
  Numbers with_id(const std::string& id) const;
  std::pair<SocketSubscription*, Repeat> repeated_by(const Query& query);
  void check(const Query& query) const;

  SocketSubscription& add(std::uint64_t number, SubscriptionRecord record, Query query);
  void revive(const Feed& feed);
  void drop_ended();
  void amend(const SocketSubscription& subscription);
  void repeat(SocketSubscription& earlier, Repeat how, const MsgUnit& unit, Query query,
              const SocketCallPtr& call);
  void start(SocketSubscription& subscription, const SocketCallPtr& call);
  // `reply` is the answer to the call, unless it fails.
  void send_history(std::uint64_t number, bool is_new, const SocketCallPtr& call,
                    std::string reply);
  void push_history(SocketSubscription& subscription, const FoundValue& value, bool is_new);
  void end_history_read();
  void answer_when_saved(const SocketCallPtr& call, std::string reply);
  void remove(std::uint64_t number);
  void remove_all(const Numbers& numbers, const SocketCallPtr& call);

  void look_for_queues(const SocketSubscription& subscription);
  void consume_from(SocketSubscription& subscription, const Message& message);
  bool wants(SocketSubscription& subscription, const Pending& update, std::string_view log);
  void note_dirty_read(SocketSubscription& subscription, const Message& message);
  bool is_kept_from_node(const Message& message);
  bool wants_erasure(const SocketSubscription& subscription, Pending& update, std::string_view log);
  Screening apply_filters(SocketSubscription& subscription, const Slice& message);
  void replace_queued(SocketSubscription& subscription, const Message& message,
                      std::uint64_t number);
  void report(const SocketSubscription& subscription, const std::string& problem);

  SocketContext& context_;
  Session& core_;
  const SessionName& name_;
  const SessionOptions& options_;
  std::function<void()> make_persistent_;

  std::map<std::uint64_t, SocketSubscription> by_number_;
  std::set<std::pair<std::string, std::uint64_t>> by_id_;  // These two lack those that have ended.
  std::set<QueryEntry> by_query_;
  std::uint64_t last_number_ = 0;
  std::size_t history_reads_ = 0;
  bool was_cut_off_ = false;  // One that has ended had no link to its master at the last look.
  bool awaits_filters_ = false;
  // From the filters' thread, on the next message of the subscription with that number.
  std::optional<std::pair<std::uint64_t, Result<bool>>> verdict_;
  DuplicateFilter duplicates_;
  Timer ending_{context_.loop, [this] { drop_ended(); }};
  Lifetime lifetime_;
};

}  // namespace blaster::xmlblaster
