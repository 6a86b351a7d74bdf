#pragma once

#include <list>
#include <map>

#include "broker/cluster/subscribe/dirty_view.hpp"
#include "broker/cluster/subscribe/wants.hpp"
#include "broker/domain/topics/reader.hpp"

namespace blaster {

class Subscription;

// All of a node's subscriptions, its clients' and other nodes'.
class Subscriptions {
 public:
  explicit Subscriptions(NodeContext& node);

  // Refuses one more, past the node's limits.
  Fault check_room(const Selector& selector) const;
  // Rights, routes or leaders have changed.
  void place_all();
  void reloaded();

 private:
  friend class Subscription;
  void report_progress();

  NodeContext& node_;
  std::map<std::uint64_t, Subscription*> all_;
  std::uint64_t last_id_ = 0;
  std::size_t with_xpath_ = 0;
  std::size_t readers_ = 0;  // One without a domain has one for each log, and they count as many.
  std::uint64_t last_reported_ = 0;
  Timer progress_timer_;
};

// Reads every log that can hold what it selects: this node's own, and the mirrors of its wants. As
// logs move between the two it carries its place along; when one is gone for good, that is a gap.
//
// New readers start only once its wants have answered, or are overdue, so that the subscriber hears
// of success and of gaps before any message.
class Subscription : protected Reader::Sink, protected DirtyView::Sink {
 public:
  struct Terms {
    std::string login;  // Whose rights bound it.
    DomainScope scope;
    Selector selector;
    bool values = false;  // A log starts with its current values, and again after a reset.
    bool latest = false;
    bool dirty_reads = true;
    bool fresh = false;  // It does not resume an earlier one.
    bool plain = false;  // See Ways::branches.
    Instant since{};     // Where logs start that it has no place in.
    Names route;         // The nodes below, if it is one of theirs.
  };

  struct State {
    bool reachable = false;
    bool current = false;
    bool operator==(const State&) const = default;
  };

  ~Subscription() override;
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;

  // Finds its logs by the present routes and rights.
  virtual void place();
  const Terms& terms() const { return terms_; }

 protected:
  Subscription(NodeContext& node, Outlet& outlet, Terms terms);

  // Before place(): where to start in one log.
  void start_at(const std::string& log, Bookmark bookmark);
  // It sends nothing more, and lets go of its logs at the end of the turn.
  void end(const Error& error);
  bool ended() const { return ended_; }
  DirtyView::Verdict judge(const Message& entry, bool initial);
  bool reads_dirty() const { return views_ > 0; }
  Reader* reader_of(const std::string& log) const;
  bool may_read(const std::string& domain) const;

  virtual void on_placed() {}
  virtual void on_state(const State& /*state*/) {}
  virtual void on_opened(Reader& /*reader*/) {}
  // No master has this log any more. `domain` is unknown if the log was never read here.
  virtual void on_log_gone(const std::string& log, const std::optional<std::string>& domain,
                           Seq position) = 0;
  virtual void on_ended(const Error& error) = 0;

  bool caught_up() const override { return placed_ && behind_ == 0; }

  NodeContext& node_;

 private:
  friend class Subscriptions;
  class Local;
  class Remote;
  struct Parked {
    Bookmark bookmark;
    std::optional<std::string> domain;
  };

  void on_pace(Reader& reader) final;
  void on_failure(const Error& error) final { end(error); }

  void add_remote(Way* way, const DomainScope& scope, bool by_content, std::list<Remote>& former);
  void add_dirty_only(std::list<Remote>& former);
  void open(Feed& feed);
  void park(Feed& feed);
  void park_all_but(const std::vector<Feed*>& feeds);
  void settle();
  void drop_parked();
  void report_state();
  void release();

  Outlet& outlet_;
  Terms terms_;
  std::uint64_t id_;
  std::list<Local> locals_;
  std::list<Remote> remotes_;
  std::map<std::string, std::unique_ptr<Reader>> readers_;  // By log.
  std::map<std::string, Parked> parked_;
  std::size_t behind_ = 0;  // Readers that are not live.
  std::size_t views_ = 0;
  bool placed_ = false;
  bool placing_ = false;
  bool ended_ = false;
  std::optional<State> reported_;
  Timer release_timer_;
};

}  // namespace blaster
