#pragma once

#include "broker/subscribe/interest.hpp"

namespace blaster {

// All of a node's interests: who can share which, and which of them a dirty read concerns.
class Interests {
 public:
  // Holds dirty reads that are not confirmed yet, which an interest made later has to know of.
  class DirtySource {
   public:
    explicit DirtySource(Interests& interests)
        : interests_{interests}, id_{++interests.last_source_} {
      interests.sources_[id_] = this;
    }
    virtual ~DirtySource() { interests_.sources_.erase(id_); }
    DirtySource(const DirtySource&) = delete;
    DirtySource& operator=(const DirtySource&) = delete;
    virtual void offer_dirty(Interest& interest) const = 0;

   private:
    Interests& interests_;
    std::uint64_t id_;
  };

  explicit Interests(SubscribeContext& node) : node_{node} {}

  // The interest ends with its last holder. `route` names the nodes below that ask, if any do. They
  // share only a proven interest: one that is still being placed may be waiting for them, in a
  // loop. The key's selector is filled in here.
  std::shared_ptr<Interest> acquire(InterestKey key, const Selector& selector, const Names& route);
  // For `cluster/mirror`. Later interests start with what it has.
  std::shared_ptr<Interest> make_stored(Upstream& upstream, const DomainScope& scope,
                                        Interest::Fill fill);
  // Those of them on this upstream that have a domain of the scope.
  std::vector<std::shared_ptr<Interest>> stored_within(const Upstream& upstream,
                                                       const DomainScope& scope) const;
  const Mirror* stored_mirror_of(const std::string& log) const;
  // A holder is leaving. During an outage an interest of dirty reads costs its link nothing, and is
  // kept so that a subscriber who comes back can go on with them.
  void linger(const std::shared_ptr<Interest>& interest);
  // The interests on this upstream that select all that the query does.
  std::vector<std::shared_ptr<Interest>> covering(Upstream& upstream, const DomainScope& scope,
                                                  const Selector& selector) const;

  const Mirror* mirror_of(const std::string& log) const;
  void note_mirror(const Mirror& mirror) { mirrors_[mirror.log()].push_back(&mirror); }
  void forget_mirror(const Mirror& mirror);

  // These go to the interests that select the writes.
  void add_dirty(const DirtyLog::Entry& entry);
  void confirm_dirty(const Slice& writes);
  void orphan_dirty(const Slice& writes);
  // Visits all that have the domain in their scope.
  void for_each(const std::string& domain, absl::FunctionRef<void(Interest&)> visit) const;
  DirtyLogs& dirty_logs() { return dirty_logs_; }

 private:
  void end_lingering();
  bool may_try(Interest& interest, std::size_t steps);
  void for_each_match(const Slice& writes, auto&& visit, auto&& in_doubt);
  std::shared_ptr<Interest> make(const InterestKey& key, const Selector& selector,
                                 const Names& route, Interest::Fill fill);
  void fill_from_stored(Interest& interest) const;

  SubscribeContext& node_;
  std::multimap<InterestKey, std::weak_ptr<Interest>> by_key_;
  std::list<std::weak_ptr<Interest>> broad_;  // Those with values of more than one topic.
  std::vector<std::weak_ptr<Interest>> stored_;
  SelectorIndex<Interest> index_{
      [this](Interest& interest, std::size_t steps) { return may_try(interest, steps); }};
  std::vector<Interest*> untried_;                             // In the present match.
  std::map<std::string, std::vector<const Mirror*>> mirrors_;  // By log.
  std::map<std::uint64_t, const DirtySource*> sources_;
  std::uint64_t last_source_ = 0;
  DirtyLogs dirty_logs_;
  std::vector<std::shared_ptr<Interest>> lingering_;
  Timer linger_timer_{node_.loop, [this] { end_lingering(); }};
};

}  // namespace blaster
