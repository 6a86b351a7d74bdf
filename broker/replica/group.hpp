#pragma once

#include <functional>
#include <memory>
#include <string>

#include "broker/base/keys.hpp"
#include "broker/base/loop.hpp"
#include "broker/replica/coordinator.hpp"
#include "client/wire/status.hpp"

namespace blaster {

struct GroupSettings {
  std::string name;
  std::string self;
  Names members;
  Millis election_timeout{};
  std::function<bool(const DomainId&)> owns;         // Which domains' records the group replicates.
  std::size_t log_bytes = std::size_t{128} << 20;    // Kept for a member that is away.
  std::size_t piece_bytes = std::size_t{512} << 10;  // Of a snapshot.
};

// What a group needs from the node around it.
class GroupHost {
 public:
  virtual ~GroupHost() = default;

  // Frames arrive whole and in order, or are lost while the link is down; Group::link_changed
  // marks every point where some may have been lost.
  virtual void send(const std::string& member, std::string_view frame) = 0;
  virtual bool congested(const std::string& member) const = 0;
  // When any bytes last came from the member, which shows life behind a long frame.
  virtual Instant last_heard(const std::string& member) const = 0;
  // The member is busy loading, and its link should outlast this much more silence than usual.
  virtual void expect_silence(const std::string& /*member*/, Duration /*grace*/) {}

  // This node leads, and has committed its inherited log. It may use `records` until
  // stop_leading, and recovers the group's domains from them as it would after a restart. It may
  // throw Damaged; stop_leading follows.
  virtual void start_leading(Disk& records) = 0;
  // Commits that have not reported never will; they may still take effect. Neither call is made
  // from inside a call of `records` or one of its callbacks.
  virtual void stop_leading() = 0;
  // Group::leader has changed, or the same leader has started afresh.
  virtual void leader_changed() = 0;
};

// This node's membership of one replica group. It replicates batches of records and knows nothing
// of what they mean. It calls its host only on turns after its construction.
class Group {
 public:
  // `disk` is the node's own, which others write to as well.
  Group(Loop& loop, Disk& disk, Coordinator& coordinator, GroupHost& host, GroupSettings settings);
  ~Group();

  void receive(const std::string& member, std::string_view frame);
  void link_changed(const std::string& member);
  void link_drained();

  // To be called after every reload: who belongs to the group, or what it owns, may have changed.
  void set_members(Names members);

  // If this node leads, passes that on to an in-sync member. It then never stands again.
  void hand_over(std::function<void()> done);

  // The member between start_leading and stop_leading. While it is empty, status() says why.
  const std::string& leader() const;
  GroupStatus status() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace blaster
