#pragma once

#include <map>

#include "broker/cluster/context.hpp"
#include "broker/domain/mastery.hpp"
#include "broker/replica/group.hpp"

namespace blaster {

// Ties one replica group to the node: its frames to the links, and its leadership to a Mastery.
class Membership final : GroupHost {
 public:
  Membership(NodeContext& node, Disk& disk, Coordinator& coordinator, const Hop& hop);

  Mastery* mastery() const { return mastery_.get(); }
  const std::string& leader() const { return group_.leader(); }
  GroupStatus status() const { return group_.status(); }

 private:
  friend class Memberships;
  void send(const std::string& member, std::string_view frame) override;
  bool congested(const std::string& member) const override;
  Instant last_heard(const std::string& member) const override;
  void start_leading(Disk& records) override;
  void stop_leading() override;
  void leader_changed() override;
  bool owns(const DomainId& domain) const;

  NodeContext& node_;
  std::string name_;
  Names members_;
  Group group_;
  std::unique_ptr<Mastery> mastery_;
};

// The groups that this node is a member of. Which they are, and what they own, is fixed at start.
class Memberships {
 public:
  Memberships(NodeContext& node, Disk& disk, Coordinator* coordinator);

  const Membership* find(const std::string& group) const;
  std::vector<const Membership*> all() const;

  // Frames from anyone but the group's members are dropped.
  void receive(const std::string& group, const std::string& peer, std::string_view frame);
  void link_changed(const std::string& peer, bool up);
  void link_drained(const std::string& peer);

  // Refuses routes that would move records between the node and its groups.
  Fault check_reload(const Router& next) const;
  void reloaded();
  void hand_over(const std::function<void()>& done);

 private:
  NodeContext& node_;
  std::map<std::string, Membership> groups_;
};

// The group of node `self` that owns the domain; empty if none does.
std::string_view own_group_of(const Router& router, const std::string& self,
                              const DomainId& domain);

}  // namespace blaster
