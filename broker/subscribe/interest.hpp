#pragma once

#include <absl/functional/function_ref.h>

#include <list>

#include "broker/routing/upstreams.hpp"
#include "broker/subscribe/dirty_log.hpp"
#include "broker/subscribe/mirror.hpp"

namespace blaster {

class Interests;
class Subscriptions;

struct SubscribeContext : RoutingContext {
  Interests* interests = nullptr;
  Subscriptions* subscriptions = nullptr;
};

// What an interest asks for. Subscriptions that agree on it share one.
struct InterestKey {
  Upstream* upstream = nullptr;  // Null: it asks nobody, and hears only this node's dirty reads.
  DomainScope scope;
  SelectorText selector;
  bool values = false;
  bool latest = false;  // Its mirrors may lack entries that later ones have replaced.
  bool stored = false;  // For `cluster/mirror`; no subscription shares it.

  auto operator<=>(const InterestKey&) const = default;
};

// A subscription of this node at the next one up, for as long as some here need it. It is placed
// again, from where its mirrors stand, whenever its upstream changes.
class Interest final : Upstream::User {
 public:
  class Watcher : public LogWatcher {
   public:
    virtual void interest_changed() = 0;
    virtual void dirty_added() = 0;
    // The node lets go of a dirty read, which is from now on only in its master's log.
    virtual void dirty_confirmed() {}
  };
  using Watchers = std::list<Watcher*>;

  // `route`: the nodes below on whose behalf it is made. `fill` may give it mirrors to start with.
  using Fill = absl::FunctionRef<void(Interest&)>;
  Interest(SubscribeContext& node, InterestKey key, Selector selector, Names route, Fill fill);
  ~Interest() override;

  Watchers::iterator watch(Watcher& watcher) { return watchers_.insert(watchers_.end(), &watcher); }
  void unwatch(Watchers::iterator place) { watchers_.erase(place); }
  void place_again();

  Upstream* upstream() const { return key_.upstream; }
  const DomainScope& scope() const { return key_.scope; }
  const Selector& selector() const { return selector_; }
  bool has_values() const { return key_.values; }
  bool stored() const { return key_.stored; }
  Instant made() const { return made_; }
  const std::map<std::string, std::unique_ptr<Mirror>>& mirrors() const { return mirrors_; }
  const DirtyLog& dirty() const { return dirty_; }

  // It has been sent, and the answer is not yet overdue.
  bool placing() const { return placing_; }
  bool reachable() const { return reachable_; }
  // Its mirrors hold all that the node above had committed when it last said anything.
  bool current() const { return current_; }
  // It has reached its masters at least once, so its route is no loop.
  bool proven() const { return proven_; }
  // Its route starts here, so no node below can make it a loop.
  bool own() const { return route_.size() == 1; }
  const Fault& error() const { return error_; }
  // A reader has been given newer values than its mirrors have; cleared when it is current again.
  bool overtaken() const { return overtaken_; }
  void overtake() { overtaken_ = overtaken_ || !current_; }

  // From the link.
  void hear(const InterestState& state);
  Mirror& open_mirror(const std::string& domain, const std::string& log);
  void close_mirror(const std::string& log);
  void receive_dirty(const Slice& writes, bool inherited);

  // These are as in DirtyLog. An offer is added as far as the interest selects it.
  void offer_dirty(DirtyLog::Entry entry);
  void add_dirty(DirtyLog::Entry entry);
  void miss_dirty(const WriteId& through, bool inherited = false) {
    dirty_.miss(through, inherited);
  }
  void decide_dirty(const WriteId& through) { dirty_.decide(through); }
  void confirm_dirty(const WriteId& through);
  void confirm_earlier_dirty(const WriteId& through) { dirty_.confirm_earlier(through); }
  void doubt_dirty() { dirty_.doubt_decisions(); }
  void give_up_dirty(const WriteId& through) { dirty_.give_up(through); }
  void orphan_dirty(const WriteId& write_id);

  void fetch(const Mirror& mirror, const Selector& selector, const LogQuery& query,
             const TopicLog::Answer& answer);

 private:
  void upstream_changed() override;
  void withdraw();
  void lose_place();
  void place(Link& link);
  void overdue();
  void watch_orphans();
  void reached_master();
  void sync();
  void changed() {
    for (auto* watcher : watchers_) watcher->interest_changed();
  }

  SubscribeContext& node_;
  InterestKey key_;
  Selector selector_;
  Names route_;
  Instant made_;
  std::optional<Upstream::Use> use_;
  Link* link_ = nullptr;
  std::uint64_t id_ = 0;  // On that link.
  bool fresh_ = true;
  bool placing_ = false;
  bool reachable_ = false;
  bool current_ = false;
  bool proven_ = false;
  bool overtaken_ = false;
  Fault error_;
  std::map<std::string, std::unique_ptr<Mirror>> mirrors_;
  DirtyLog dirty_;
  Watchers watchers_;
  // For an answer that is overdue or, with none to wait for, for the next try.
  Timer answer_timer_{node_.loop, [this] { overdue(); }};
  Timer orphan_timer_{node_.loop, [this] {
                        if (current_) dirty_.give_up_orphans();
                      }};
  Lifetime lifetime_;
  std::size_t unsynced_ = 0;  // Mirrors whose master has yet to answer; see sync().
  std::uint64_t sync_round_ = 0;
  Timer sync_timer_{node_.loop, [this] { sync(); }};
};

}  // namespace blaster
