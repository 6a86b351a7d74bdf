#pragma once

#include <map>

#include "broker/domain/master_domains.hpp"
#include "broker/link/links.hpp"
#include "broker/routing/routing_context.hpp"

namespace blaster {

// A hop as it stands now: this node itself, one of its links, or for the moment nothing. The rules
// fix where an upstream leads; links and leaders only decide which of its equal paths is used.
class Upstream {
 public:
  class User {
   public:
    virtual ~User() = default;
    // The link or MasterDomains is another. Whatever ran over the old one must be given up now.
    virtual void upstream_changed() = 0;
  };

  // Keeps a user told.
  class Use {
   public:
    Use(Upstream& upstream, User& user) : upstream_{upstream}, id_{++upstream.last_user_} {
      upstream.users_[id_] = &user;
    }
    ~Use() { upstream_.users_.erase(id_); }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    Upstream& upstream() const { return upstream_; }

   private:
    Upstream& upstream_;
    std::uint64_t id_;
  };

  Upstream(RoutingContext& node, DomainId key, Hop hop)
      : node_{node}, key_{std::move(key)}, hop_{std::move(hop)} {}

  const Hop& hop() const { return hop_; }
  MasterDomains* master_domains() const { return master_domains_; }
  Link* link() const { return link_; }
  // This node alone is the master, whatever happens.
  bool fixed() const { return hop_.local(); }
  bool member() const { return hop_.has_member(node_.self()); }
  // The neighbour that is, or was last, in use.
  const std::string& via() const { return via_; }

  bool dirty_read(const std::string& domain) const;
  // Refuses what has already passed the next node.
  Fault check_loop(const Names& route) const;
  bool down() const { return master_domains_ == nullptr && link_ == nullptr; }
  // For when it is down.
  Error unavailable(std::string_view domain) const;
  // What this node tells others of the domain.
  Advert advert(const std::string& domain) const;

 private:
  friend class Upstreams;
  // Returns whether the link or MasterDomains has changed.
  bool choose();
  void choose_neighbour();
  void choose_towards(std::string_view node);
  void notify();
  const Advert* advert_of(std::string_view peer, const std::string& domain) const;

  RoutingContext& node_;
  DomainId key_;  // See Router::rule_name.
  Hop hop_;
  MasterDomains* master_domains_ = nullptr;
  Link* link_ = nullptr;
  std::string via_;
  std::map<std::uint64_t, User*> users_;
  std::uint64_t last_user_ = 0;
  std::shared_ptr<const void> pin_ = std::make_shared<char>();  // Shared with its branches.
};

// An upstream with the part of a subscription or `get` that goes over it.
struct Branch {
  Upstream* upstream = nullptr;
  DomainScope scope;
  bool by_content = false;
  std::shared_ptr<const void> pin;  // Keeps the upstream.
};

// All of a node's upstreams. Anyone can name a node, so an upstream to one that is out of reach
// goes in a later turn, unless a Use or a Branch holds it. That raises the node's `generation`. All
// others last as long as the node.
class Upstreams {
 public:
  explicit Upstreams(RoutingContext& node) : node_{node} {}

  Upstream& to(const std::string& domain, std::uint32_t partition = 0);
  // For a publish, or with no content for another op on one topic.
  Upstream& to(const KeyView& key, std::string_view content);
  // `plain` leaves out the domains of other masters that only a rule of their own name leads to.
  std::vector<Branch> branches(const DomainScope& scope, std::optional<std::string_view> topic,
                               bool plain);
  // A consumer group reads one log, so it is refused what several masters share.
  Fault check_one_master(const std::string& domain, const SelectorText& selection) const;

  // Links, adverts or leaders have changed.
  void reconsider();
  Adverts adverts();
  std::vector<RouteStatus> routes();

 private:
  using Key = std::tuple<DomainId, Names, std::string, int, bool, bool>;

  Upstream& find(const std::string& domain, std::uint32_t partition, const Hop& hop);
  bool repeats_last(std::string_view domain, std::uint32_t partition, const Hop& hop) const {
    return last_.generation == node_.generation && last_.hop == &hop &&
           last_.partition == partition && last_.domain == domain;
  }
  const Hop& within_one_store(const std::string& domain, const Hop& hop) const;
  void pass_on_adverts(const std::string& pattern, Adverts& adverts);
  void advertise_nodes(Adverts& adverts) const;
  void log_problems();
  void sweep();

  RoutingContext& node_;
  std::map<Key, Upstream> upstreams_;
  std::map<DomainId, std::string> logged_problems_;
  // The last look-up, which the next message usually repeats.
  struct {
    std::uint64_t generation = 0;
    const Hop* hop = nullptr;
    std::string domain;
    std::uint32_t partition = 0;
    Upstream* upstream = nullptr;
  } last_;
  Timer sweep_timer_{node_.loop, [this] { sweep(); }};
};

}  // namespace blaster
