#pragma once

#include <absl/functional/function_ref.h>

#include <list>
#include <map>
#include <set>

#include "broker/log/log_reader.hpp"
#include "broker/subscribe/dirty_view.hpp"
#include "broker/subscribe/interests.hpp"
#include "broker/subscribe/subscriptions.hpp"

namespace blaster {

// Reads every log that can hold what it selects: this node's own, and the mirrors of its interests.
// As logs move between the two it carries its place along; when one is gone for good, that is a
// gap.
//
// New readers start only once its interests have answered, or are overdue, so that the subscriber
// hears of success and of gaps before any message.
class Subscription : protected LogReader::Sink, protected DirtyView::Sink {
 public:
  struct Options {
    std::string login;  // Whose rights bound it.
    DomainScope scope;
    Selector selector;
    bool values = false;  // A log starts with its current values, and again after a reset.
    bool latest = false;
    bool dirty_reads = true;
    bool fresh = false;                // It does not resume an earlier one.
    bool plain = false;                // See Upstreams::branches.
    bool member = false;               // Of a consumer group, which reads the log for it.
    Instant since{};                   // Where logs start that it has no place in.
    Names route;                       // The nodes below, if it is one of theirs.
    ClaimsPtr claims;                  // Those of the login's token.
    std::shared_ptr<const void> hold;  // Its place in the client's quotas.
    // Whether the subscriber is owed a dirty read that this node no longer holds. A restarted node
    // cannot know that, so a subscriber that outlives it stores what on_behind() says, and gives it
    // back here. While it is behind, it waits for the master: dirty reads would overtake.
    std::optional<bool> behind;
  };

  struct State {
    bool reachable = false;
    bool current = false;
    bool operator==(const State&) const = default;
  };

  ~Subscription() override;

  // Finds its logs by the present routes and rights.
  virtual void place();
  // Its client has other rights now.
  void renew(ClaimsPtr claims);
  const Options& options() const { return options_; }

 protected:
  Subscription(SubscribeContext& node, SendScheduler& scheduler, Options options);

  // Before place(): where to start in one log.
  void start_at(const std::string& log, LogCursor cursor) {
    parked_[log] = {cursor, options_.scope.domain};
  }
  // The same for a log whose reader may_start() has held back. place() must follow.
  void restart_at(const std::string& log, LogCursor cursor);
  // It sends nothing more, and lets go of its logs at the end of the turn.
  void end(const Error& error);
  bool ended() const { return ended_; }
  // It has room again.
  void resume();
  // The subscriber has been told to drop the domain's values.
  void forget_dirty_values(std::string_view domain);
  // Cuts committed entries into runs by what is to be done with them.
  void judge(const Slice& entries, bool initial,
             absl::FunctionRef<void(const Slice&, DirtyView::Verdict)> act);

  LogReader* reader_of(const std::string& log) const;
  Actor actor() const { return {options_.login, options_.claims.get()}; }
  NameFilter readable(const std::string& domain) const {
    return node_.names(actor(), Right::read, domain);
  }
  bool may_read(const std::string& domain) const { return !readable(domain).none(); }
  // Whether its rights leave the selector as it is.
  bool may_read_all(const std::string& domain) const {
    return options_.selector.lies_within(readable(domain));
  }
  // Refuses one for a domain in which it may read nothing that it selects.
  Fault check_rights() const;

  virtual void on_placed() {}
  virtual void on_state(const State& /*state*/) {}
  virtual void on_opened(LogReader& /*reader*/) {}
  virtual bool may_start(LogReader& /*reader*/) { return true; }
  virtual void on_behind(bool /*behind*/) {}  // Only if Options::behind is given.
  // No master has this log any more. `domain` is unknown if the log was never read here.
  virtual void on_log_gone(const std::string& log, const std::optional<std::string>& domain,
                           Seq position) = 0;
  virtual void on_ended(const Error& error) = 0;

  bool caught_up() const override {
    return placed_ && !placing_ && behind_ == 0 && !awaits_master_;
  }
  bool has_room() const override { return true; }

  SubscribeContext& node_;

 private:
  friend class Subscriptions;
  class Local;
  class Remote;
  struct Parked {
    LogCursor cursor;
    std::optional<std::string> domain;
  };

  struct Doubt {
    Doubt(Loop& loop, std::function<void()> look_again) : timer{loop, std::move(look_again)} {}
    Timer timer;
    std::set<std::string> verified;  // Logs.
    std::set<std::string> gone;      // Reported so, after something had been read in them.
    Lifetime lifetime;
  };

  bool is_entitled(const LogReader& reader) const final;
  void on_pace(LogReader& reader) final;
  void on_failure(const Error& error) final { end(error); }

  void add_remote(Upstream* upstream, const DomainScope& scope, bool by_content,
                  std::list<Remote>& former);
  void place_anew(Instant rights_changed);
  void leave_former_masters();
  void follow_branches(std::list<Remote>& former);
  std::vector<TopicLog*> find_logs();
  bool is_narrowed_rightly(const LogReader& reader) const;
  void add_dirty_only(std::list<Remote>& former);
  void open(TopicLog& topic_log);
  LogCursor take_cursor(const std::string& log);
  void park(TopicLog& topic_log);
  void park_all_but(const std::vector<TopicLog*>& topic_logs);
  void settle();
  bool parked_may_live(bool reachable);
  bool awaits_twin(const LogReader& reader) const;
  bool may_be_lost_history(LogReader& reader);
  Doubt& doubt();
  bool verify(TopicLog& topic_log);
  void drop_parked();
  void report_state();
  void report_behind();
  int report_progress();  // Returns for how many logs.
  void release();

  SendScheduler& scheduler_;
  Options options_;
  std::uint64_t id_;
  std::list<Local> locals_;
  std::list<Remote> remotes_;
  std::map<std::string, std::unique_ptr<LogReader>> readers_;  // By log.
  std::map<std::string, Parked> parked_;
  std::unique_ptr<Doubt> doubt_;  // Few ever need it.
  std::size_t behind_ = 0;        // Readers that are not live.

  bool placed_ = false;
  bool placing_ = false;  // It lacks some of its logs, and place() will find them.
  bool ended_ = false;
  bool awaits_master_ = options_.behind == true;  // It began behind, and has not been current yet.
  std::optional<State> reported_;
  Timer release_timer_{node_.loop, [this] { release(); }};
};

}  // namespace blaster
