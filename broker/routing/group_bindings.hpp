#pragma once

#include <map>

#include "broker/domain/master_domains.hpp"
#include "broker/replica/group.hpp"
#include "broker/routing/routing_context.hpp"

namespace blaster {

// Ties one replica group to the node: its frames to the links, and its leadership to a
// MasterDomains.
class GroupBinding final : GroupHost {
 public:
  GroupBinding(RoutingContext& node, Disk& disk, Coordinator& coordinator, const Hop& hop);

  MasterDomains* master_domains() const { return master_domains_.get(); }
  const std::string& leader() const { return group_.leader(); }
  GroupStatus status() const { return group_.status(); }

 private:
  friend class GroupBindings;
  void send(const std::string& member, std::string_view frame) override;
  bool congested(const std::string& member) const override;
  Instant last_heard(const std::string& member) const override;
  void expect_silence(const std::string& member, Duration grace) override;
  void start_leading(Disk& records) override;
  void stop_leading() override;
  void leader_changed() override;
  bool owns(const DomainId& domain) const;

  RoutingContext& node_;
  std::string name_;
  Names members_;
  Group group_;
  std::unique_ptr<MasterDomains> master_domains_;
  std::unique_ptr<MasterDomains> loading_;  // Until it can serve.
};

// The groups that this node is a member of. Which they are, and what they own, is fixed at start.
class GroupBindings {
 public:
  GroupBindings(RoutingContext& node, Disk& disk, Coordinator* coordinator);

  const GroupBinding* find(const std::string& group) const { return find_or_null(groups_, group); }
  const std::map<std::string, GroupBinding>& all() const { return groups_; }

  // Frames from anyone but the group's members are dropped.
  void receive(const std::string& group, const std::string& peer, std::string_view frame);
  void link_changed(const std::string& peer);
  void link_drained(const std::string& peer);

  // Refuses routes that would move records between the node and its groups.
  Fault check_reload(const Router& next) const;
  void reloaded();
  void hand_over(const std::function<void()>& done);

  std::function<void()> masters_changed;  // This node has begun or ceased to lead a group.

 private:
  RoutingContext& node_;
  std::map<std::string, GroupBinding> groups_;
};

// The group of node `self` that owns the domain; empty if none does.
std::string_view own_group_of(const Router& router, const std::string& self,
                              const DomainId& domain);

}  // namespace blaster
