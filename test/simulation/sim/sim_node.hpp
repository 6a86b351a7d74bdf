#pragma once

#include <list>
#include <memory>
#include <random>

#include "broker/core/broker.hpp"
#include "test/simulation/sim/sim_client.hpp"
#include "test/support/memory_disk.hpp"
#include "test/support/sim_coordinator.hpp"

namespace blaster::test {

class SimCluster;

// A machine with a disk, on which a node runs or does not. Each run has a clock of its own.
class SimNode final : Host {
 public:
  // A plain copy of the disk, identity and all, which cannot know that it is one.
  struct Snapshot {
    MemoryDisk disk;
    std::uint64_t run_seed = 0;
  };

  SimNode(SimCluster& cluster, std::string machine, std::string text, Names logins);

  void start();  // Unless it runs.
  // The power fails: commits that were not synced may be lost, and no connection is closed.
  void crash();
  // kill -9: the same, but the other ends see their connections close.
  void kill();
  void restart() {
    kill();
    start();
  }
  // SIGTERM. Runs the cluster until the node has ended.
  void stop();
  // SIGTERM, and a start `downtime` after the node has ended. Returns at once.
  void restart_gracefully(Duration downtime = {});
  // Kills the node and gives it an empty disk.
  void wipe();
  // What is synced now, whether the node runs or not.
  Snapshot snapshot() const;
  // Kills the node and starts it on a copy of that disk, which may be another node's.
  void roll_back(const Snapshot& snapshot);
  // The same for a machine that was saved with its memory, as its run began: it draws the same
  // random numbers again, and so keeps its incarnation.
  void resume(const Snapshot& snapshot);
  // Steps the wall clock alone, now and for later runs.
  void step_clock(Millis step) { wall_offset += step; }
  // SIGHUP, with this text in place of its properties.
  Fault reload(std::string text);
  // SIGSTOP for a while: what arrives meanwhile waits.
  void freeze(Duration time);

  bool running() const { return broker_ != nullptr; }
  // A new connection. It stays valid after the node has gone, but closed.
  SimClient& connect(const std::string& user = "anonymous", bool lasting = true);
  Reply status();
  bool logged(std::string_view text) const;

  // Runs one turn of the node, now or when it thaws, unless this run has ended by then.
  void turn(std::function<void()> action);
  // The same after a delay.
  void turn_after(Duration delay, std::function<void()> action);
  void watch_timers();
  Broker& broker() { return *broker_; }
  Loop& loop() { return *loop_; }
  // Keeps something that uses the broker, such as a gateway, until this run ends.
  void host(std::shared_ptr<void> guest) { guests_.push_back(std::move(guest)); }

  const std::string name;
  std::string id = name;  // Its cluster.node.id, from the next start.
  std::string properties;
  Names users;  // With any, logins and rights apply.
  std::unique_ptr<MemoryDisk> disk;
  Duration sync_time = Millis{2};  // The longest.
  Millis wall_offset{0};
  Names log_lines;

 private:
  std::uint64_t random() override;
  void log(Severity severity, std::string_view text) override;
  Result<std::pair<Config, Policy>> read_settings(const std::string& text) const;
  void boot(std::uint64_t seed);
  void end(bool closes_connections);
  void set_time();

  SimCluster& cluster_;
  std::unique_ptr<Loop> loop_;
  std::unique_ptr<SimCoordinator::Client> coordinator_;
  std::unique_ptr<Broker> broker_;
  std::list<SimClient> clients_;
  std::vector<std::shared_ptr<void>> guests_;
  std::uint64_t run_ = 0;
  std::uint64_t run_seed_ = 0;
  std::mt19937_64 random_;
  Duration clock_offset_{};
  Instant frozen_until_{};
  std::vector<std::function<void()>> waiting_;
  std::optional<Instant> wake_at_;
  bool syncing_ = false;
};

}  // namespace blaster::test
