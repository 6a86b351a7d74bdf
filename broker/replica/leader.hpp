#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "broker/replica/domain_import.hpp"
#include "broker/replica/in_sync_set.hpp"

namespace blaster::replica {

// Leads for one term, which must be synced, and is the group's Disk while it serves.
//
// It serves from when its whole log is committed until commits stop moving; it goes on replicating
// to its followers meanwhile, and serves again once they are back.
class Leader final : public Disk {
 public:
  explicit Leader(Member& member);

  void receive(const std::string& name, const AppendReply& reply);
  void tick(Duration step);
  // Something other than a follower's progress has changed.
  void reconsider();
  void wake() { step_timer_.soon(); }

  // Passes the lead on as soon as a member can take it, after a moment for the commits under way.
  void retire(bool retiring) { retiring_ = retiring; }
  bool has_successor() const { return in_sync_.successor().has_value(); }
  // Once there is one, this leader has done.
  const std::optional<std::string>& successor() const { return successor_; }
  void stop_serving();

  Term term() const { return common_.term; }
  const LeaderStatus& leader_status() const { return common_.leader_status; }
  Index lag() const { return log_.committed() - in_sync_.slowest(false); }
  std::optional<std::string> problem() const;

  std::optional<std::string> get(std::string_view key) const override;
  void scan(const KeyRange& range, const Visitor& visit) const override;
  void commit(std::shared_ptr<const WriteBatch> batch, std::function<void()> done) override;
  void fetch(Fetch wanted) override;
  bool full() const override { return log_.disk().full() || in_sync_.full(); }
  std::uint64_t size_bytes() const override { return log_.disk().size_bytes(); }
  std::uint64_t capacity_bytes() const override { return log_.disk().capacity_bytes(); }
  std::uint64_t identity() const override { return 0; }
  std::uint64_t lineage() const override { return log_.record().id ^ log_.record().recovered; }
  // Grows with every start_leading at any member.
  std::uint64_t starts() const override { return started_at_; }
  bool shared() const override { return true; }

 private:
  struct Waiter {
    Index index = 0;
    std::uint64_t round = 0;
    std::function<void()> done;
  };
  struct Unapplied {
    Index index = 0;
    std::shared_ptr<const WriteBatch> batch;
  };
  struct Import {
    Claim claim;
    DomainScanner scanner;
  };

  bool serving() const { return common_.leader_status.serving_id != 0; }
  void step();
  void report_commits();
  void append(EntryHead head, const WriteBatch& changes);
  bool claim_domains(const WriteBatch& batch, Claims& claims);
  void read(const std::function<void(const RecordSource&)>& reader) const;
  void pass_to(std::string name);
  void import_domains();
  void continue_import(Import& import);

  bool has_heard_all() const {
    return std::ranges::all_of(member_.peers,
                               [](const auto& peer) { return peer.second.status.has_value(); });
  }

  void prepare_to_serve();

  Member& member_;
  ReplicaLog& log_;
  AppendRequest common_;
  InSyncSet in_sync_;
  Index synced_ = 0;
  std::deque<Waiter> waiters_;
  std::deque<Unapplied> unapplied_;

  Index started_at_ = 0;
  std::optional<std::uint64_t> opening_round_;
  bool refusing_ = false;  // A commit was held back, so none after it may go ahead.
  Duration unable_for_{};
  Duration waited_{};

  DomainImport domain_import_;
  bool planned_ = false;
  Index import_step_at_ = 0;  // The entry that took the last step.
  std::optional<Import> import_;
  std::string import_failure_;

  bool retiring_ = false;
  Duration retiring_for_{};
  std::optional<std::string> successor_;
  Timer step_timer_{member_.loop, [this] { step(); }};
  Lifetime lifetime_;
};

}  // namespace blaster::replica
