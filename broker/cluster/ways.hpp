#pragma once

#include <map>

#include "broker/cluster/link/links.hpp"
#include "broker/domain/mastery.hpp"

namespace blaster {

// A hop as it stands now: this node itself, one of its links, or for the moment nothing. The rules
// fix where a way leads; links and leaders only decide which of its equal paths is used.
class Way {
 public:
  class User {
   public:
    virtual ~User() = default;
    // The link or mastery is another. Whatever ran over the old one must be given up now.
    virtual void way_changed() = 0;
  };

  // Keeps a user told.
  class Use {
   public:
    Use(Way& way, User& user) : way_{way}, id_{++way.last_user_} { way.users_[id_] = &user; }
    ~Use() { way_.users_.erase(id_); }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    Way& way() const { return way_; }

   private:
    Way& way_;
    std::uint64_t id_;
  };

  Way(NodeContext& node, DomainId key, Hop hop)
      : node_{node}, key_{std::move(key)}, hop_{std::move(hop)} {}

  const Hop& hop() const { return hop_; }
  Mastery* mastery() const { return mastery_; }
  Link* link() const { return link_; }
  // This node alone is the master, whatever happens.
  bool fixed() const { return hop_.local(); }
  bool member() const;
  // The neighbour that is, or was last, in use.
  const std::string& via() const { return via_; }

  bool dirty_read(const std::string& domain) const;
  // Refuses what has already passed the next node.
  Fault check_loop(const Names& route) const;
  // For when it has neither a mastery nor a link.
  Error unavailable(std::string_view domain) const;
  // What this node tells others of the domain.
  Advert advert(const std::string& domain) const;

 private:
  friend class Ways;
  // Returns whether the link or mastery has changed.
  bool choose();
  void choose_neighbour();
  void choose_towards(std::string_view node);
  void notify();
  const Advert* advert_of(std::string_view peer, const std::string& domain) const;

  NodeContext& node_;
  DomainId key_;  // The domain that the rule names, or `*`.
  Hop hop_;
  Mastery* mastery_ = nullptr;
  Link* link_ = nullptr;
  std::string via_;
  std::map<std::uint64_t, User*> users_;
  std::uint64_t last_user_ = 0;
};

// A way with the part of a subscription or `get` that goes over it.
struct Branch {
  Way* way = nullptr;
  DomainScope scope;
  bool by_content = false;
};

// All of a node's ways. One that has been handed out lasts as long as the node.
class Ways {
 public:
  explicit Ways(NodeContext& node) : node_{node} {}

  Way& to(const std::string& domain, std::uint32_t partition = 0);
  // For a publish, or with no content for another op on one topic.
  Way& to(const KeyView& key, std::string_view content);
  // `plain` leaves out the domains of other masters that only a rule of their own name leads to.
  std::vector<Branch> branches(const DomainScope& scope, std::optional<std::string_view> topic,
                               bool plain);
  // Refuses a node's domain if ways to too many nodes exist already.
  Fault check_room(const std::string& domain) const;

  // Links, adverts or leaders have changed.
  void reconsider();
  Adverts adverts();
  std::vector<RouteStatus> routes();

 private:
  using Key = std::tuple<DomainId, Names, std::string, int, bool, bool>;

  Way& find(const std::string& domain, std::uint32_t partition, const Hop& hop);
  const Hop& within_one_store(const std::string& domain, const Hop& hop) const;
  void advertise_nodes(Adverts& adverts) const;
  void log_problems();

  NodeContext& node_;
  std::map<Key, Way> ways_;
  std::map<DomainId, std::string> logged_problems_;
  // The last look-up, which the next message usually repeats.
  struct {
    std::uint64_t generation = 0;
    const Hop* hop = nullptr;
    std::string domain;
    std::uint32_t partition = 0;
    Way* way = nullptr;
  } last_;
};

}  // namespace blaster
