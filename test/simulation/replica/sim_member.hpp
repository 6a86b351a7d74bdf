#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "broker/replica/group.hpp"
#include "test/simulation/replica/frail_disk.hpp"
#include "test/simulation/replica/history.hpp"
#include "test/support/sim_coordinator.hpp"

namespace blaster::test {

class SimGroup;

// A machine with a store and, while it runs, a Group. When it leads it writes and reads without
// end, and checks each result against the history.
class SimMember final : private GroupHost, private Host {
 public:
  SimMember(SimGroup& world, std::string name, Names members);
  ~SimMember() override;

  void start();
  void kill();        // Its links close.
  void lose_power();  // Its links fall silent.
  void wipe() { restore({}); }
  void restore(Contents backup);
  // As restore(), but the store keeps its identity, as a plain copy does.
  void roll_back(Contents copy);
  void reload(Names new_members);

  bool running() const { return process_ != nullptr; }
  bool serving() const { return running() && process_->records != nullptr; }
  Group& group() { return process_->group; }
  Disk& records() { return *process_->records; }
  SimCoordinator::Client& etcd() { return process_->etcd; }
  Contents& store() { return disk->memory.records; }
  std::string problem() { return group().status().problem.value_or(""); }

  std::optional<Instant> next() const;
  void turn();

  const std::string name;
  Names members;
  std::set<std::string> domains{"A", "B"};  // That its settings put in the group.
  std::unique_ptr<FrailDisk> disk;
  Duration sync_time = Millis{3};  // At most.
  bool disk_stuck = false;
  bool paused = false;
  bool reads_only = false;
  int reigns = 0;
  int snapshots = 0;
  std::size_t syncs = 0;

 private:
  struct Process {
    explicit Process(SimMember& member);

    Loop loop;
    SimCoordinator::Client etcd;
    Timer work;
    Disk* records = nullptr;
    History::Write head = 0;
    std::string known_leader;
    std::map<std::string, Instant> heard;
    Group group;
  };

  void send(const std::string& member, std::string_view frame) override;
  bool congested(const std::string& member) const override;
  Instant last_heard(const std::string& member) const override;
  void start_leading(Disk& records) override;
  void stop_leading() override;
  void leader_changed() override;
  std::uint64_t random() override;
  void log(Severity severity, std::string_view text) override;

  GroupSettings settings();
  void end_process(Duration noticed_within);
  void work();
  void check_records(History::Write head);
  void finished(History::Write head, History::Write committed_before);

  SimGroup& world_;
  std::unique_ptr<Process> process_;
  std::optional<Instant> sync_at_;
};

}  // namespace blaster::test
