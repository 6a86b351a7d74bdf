#include "test/simulation/sim/sim_node.hpp"

#include <algorithm>
#include <iostream>

#include "test/simulation/sim/sim_cluster.hpp"

namespace blaster::test {
namespace {

constexpr std::int64_t kWallStartMillis = 1'800'000'000'000;
constexpr Duration kTurnTime{20};

}  // namespace

SimNode::SimNode(SimCluster& cluster, std::string machine, std::string text, Names logins)
    : name{std::move(machine)},
      properties{std::move(text)},
      users{std::move(logins)},
      disk{std::make_unique<MemoryDisk>(cluster.below(~0ULL) | 1)},
      cluster_{cluster} {}

Result<std::pair<Config, Policy>> SimNode::read_settings(const std::string& text) const {
  Names flags{"-cluster.node.id", id};
  if (text.find("group=") != std::string::npos) {
    flags.insert(flags.end(), {"-cluster/etcd", "http://127.0.0.1:2379"});
  }
  if (!users.empty()) flags.insert(flags.end(), {"-security/htpasswd", "users"});
  auto config = parse_config(text, name + ".properties", flags);
  if (!config) return config.error();
  return std::pair{*config, Policy{config->security, {users.begin(), users.end()}}};
}

void SimNode::start() {
  if (!running()) boot(cluster_.below(~0ULL));
}

void SimNode::boot(std::uint64_t seed) {
  random_.seed(run_seed_ = seed);
  auto settings = read_settings(properties);
  if (!settings) throw std::invalid_argument{settings.error().message};
  clock_offset_ = cluster_.up_to(1000s);
  loop_ = std::make_unique<Loop>(static_cast<Host&>(*this));
  if (settings->first.etcd.empty()) {
    coordinator_.reset();
  } else {
    clock_offset_ = {};  // The coordinator goes by the clocks of those who call it.
    coordinator_ = std::make_unique<SimCoordinator::Client>(cluster_.coordinator, *loop_);
  }
  set_time();
  broker_ = std::make_unique<Broker>(*loop_, *disk, coordinator_.get(), std::move(settings->first),
                                     std::move(settings->second));
  turn([this] { cluster_.network.start_dialling(*this); });
}

void SimNode::crash() { end(false); }
void SimNode::kill() { end(true); }

void SimNode::end(bool closes_connections) {
  if (!running()) return;
  ++run_;
  // Taking the node apart makes it write and send; a dead node does neither.
  const auto reached = cluster_.below(disk->unsynced() + 1);
  for (auto& client : clients_) client.mute();
  cluster_.network.drop_ends(*this, closes_connections);
  for (auto& client : clients_) client.drop();
  guests_.clear();
  broker_.reset();
  coordinator_.reset();
  loop_.reset();
  disk->restart(reached);
  frozen_until_ = {};
  waiting_.clear();
  wake_at_.reset();
  syncing_ = false;
}

void SimNode::stop() {
  const auto drained = std::make_shared<bool>(false);
  turn([this, drained] { broker_->drain([drained] { *drained = true; }); });
  cluster_.run_until([&] { return *drained; });
  kill();
}

void SimNode::restart_gracefully(Duration downtime) {
  const auto exit = [this, downtime, run = run_] {
    if (run != run_) return;
    kill();
    cluster_.after(downtime, [this] { start(); });
  };
  turn([this, exit] { broker_->drain([this, exit] { cluster_.after({}, exit); }); });
}

void SimNode::wipe() {
  kill();
  disk = std::make_unique<MemoryDisk>(cluster_.below(~0ULL) | 1);
}

SimNode::Snapshot SimNode::snapshot() const {
  Snapshot copy{*disk, run_seed_};
  copy.disk.is_full = false;
  copy.disk.restart();
  return copy;
}

void SimNode::roll_back(const Snapshot& snapshot) {
  kill();
  *disk = snapshot.disk;
  start();
}

void SimNode::resume(const Snapshot& snapshot) {
  kill();
  *disk = snapshot.disk;
  boot(snapshot.run_seed);
}

Fault SimNode::reload(std::string text) {
  auto settings = read_settings(text);
  if (!settings) return settings.error();
  Fault fault;
  while (cluster_.now() < frozen_until_) cluster_.run_for(frozen_until_ - cluster_.now());
  turn([&] { fault = broker_->reload(std::move(settings->first), std::move(settings->second)); });
  if (!fault) properties = std::move(text);
  return fault;
}

void SimNode::freeze(Duration time) {
  frozen_until_ = std::max(frozen_until_, cluster_.now() + time);
  turn_after(time, [] {});
}

SimClient& SimNode::connect(const std::string& user, bool lasting) {
  return clients_.emplace_back(cluster_, *this, Login{user, lasting});
}

Reply SimNode::status() {
  auto& client = connect("", false);
  auto reply = client.call("status");
  client.close();
  return reply;
}

bool SimNode::logged(std::string_view text) const {
  return std::any_of(log_lines.begin(), log_lines.end(),
                     [&](const std::string& line) { return line.find(text) != std::string::npos; });
}

void SimNode::set_time() {
  const auto now = cluster_.now();
  const auto wall = std::chrono::duration_cast<Millis>(now.time_since_epoch()) + wall_offset;
  loop_->set_time(now + clock_offset_, kWallStartMillis + wall.count());
}

void SimNode::turn(std::function<void()> action) {
  if (!running()) return;
  waiting_.push_back(std::move(action));
  if (cluster_.now() < frozen_until_) return;
  set_time();
  for (const auto& waited : std::exchange(waiting_, {})) waited();
  loop_->run();
  watch_timers();
  if (disk->unsynced() == 0 || std::exchange(syncing_, true)) return;
  turn_after(kTurnTime + cluster_.up_to(sync_time), [this] {
    syncing_ = false;
    disk->sync_one();
  });
}

void SimNode::turn_after(Duration delay, std::function<void()> action) {
  cluster_.after(delay, [this, run = run_, action = std::move(action)]() mutable {
    if (run == run_) turn(std::move(action));
  });
}

void SimNode::watch_timers() {
  const auto next = running() ? loop_->next() : std::nullopt;
  if (!next) return;
  const auto when = std::max(*next - clock_offset_, cluster_.now() + kTurnTime);
  if (wake_at_ && *wake_at_ <= when) return;
  wake_at_ = when;
  cluster_.after(when - cluster_.now(), [this, run = run_, when] {
    if (run == run_ && wake_at_ == when) turn([this] { wake_at_.reset(); });
  });
}

std::uint64_t SimNode::random() { return random_(); }

void SimNode::log(Severity /*severity*/, std::string_view text) {
  log_lines.emplace_back(text);
  if (!cluster_.verbose) return;
  std::cout << cluster_.now().time_since_epoch().count() << ' ' << name << ": " << text << '\n';
}

}  // namespace blaster::test
