#pragma once

#include <functional>
#include <optional>
#include <string>

#include "broker/replica/coordinator.hpp"
#include "broker/replica/replica_log.hpp"

namespace blaster::replica {

// A member's dealings with the coordinator, one call at a time, and what the last answer means.
class CoordinatorClient {
 public:
  enum class Finding {
    none,       // No answer yet.
    unfounded,  // There is no record, and this member knows of none.
    record,
    order,  // An operator asks for recovery.
    lost    // The record is missing, older than this member's, or not a record of this group.
  };

  // `answered` is called after each answer.
  CoordinatorClient(Loop& loop, Coordinator& coordinator, const GroupSettings& settings,
                    const ReplicaLog& log, std::function<void()> answered);

  // Reads the record when that is due.
  void poll();
  // A swap may be sent, and would replace what this member takes to be there.
  bool ready() const;
  void swap(const GroupRecord& record);

  Finding finding() const { return finding_; }
  const GroupRecord& record() const { return record_; }
  const Names& consulted() const { return consulted_; }  // By the order; empty for all members.
  std::int64_t revision() const { return revision_; }
  bool halted() const { return finding_ == Finding::order || finding_ == Finding::lost; }
  const std::string& loss() const { return loss_; }      // What is wrong with a lost record.
  const std::string& outage() const { return outage_; }  // Why the last call failed, if it did.

 private:
  Coordinator::Answer expect();
  void judge(const Versioned& stored, const GroupRecord& known);
  std::string describe_loss(const Versioned& stored, const GroupRecord& known) const;
  bool behind() const;

  Loop& loop_;
  Coordinator& coordinator_;
  const GroupSettings& settings_;
  const ReplicaLog& log_;
  std::function<void()> answered_;
  bool busy_ = false;
  std::optional<Instant> answered_at_;
  Finding finding_ = Finding::none;
  GroupRecord record_;
  std::uint64_t known_version_ = 0;  // What the last answer was judged against.
  Names consulted_;
  std::int64_t revision_ = 0;
  std::string loss_;
  std::string outage_;
  Lifetime lifetime_;
};

}  // namespace blaster::replica
