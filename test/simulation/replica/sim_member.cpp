#include "test/simulation/replica/sim_member.hpp"

#include <limits>

#include "broker/base/keys.hpp"
#include "test/simulation/replica/sim_group.hpp"

namespace blaster::test {

SimMember::Process::Process(SimMember& member)
    : loop{member},
      etcd{member.world_.etcd, loop},
      work{loop, [&member] { member.work(); }},
      group{loop, *member.disk, etcd, member, member.settings()} {}

SimMember::SimMember(SimGroup& world, std::string name, Names members)
    : name{std::move(name)},
      members{std::move(members)},
      disk{std::make_unique<FrailDisk>(world.random())},
      world_{world} {}

SimMember::~SimMember() = default;

GroupSettings SimMember::settings() {
  return {kGroupName,
          name,
          members,
          kElectionTimeout,
          [this](const DomainId& domain) { return domains.contains(domain.name); },
          world_.log_bytes,
          world_.piece_bytes};
}

void SimMember::start() {
  if (running()) return;
  process_ = std::make_unique<Process>(*this);
  turn();
  world_.relink();
}

void SimMember::kill() { end_process(Millis{2}); }
void SimMember::lose_power() { end_process(Millis{10'000}); }

void SimMember::end_process(Duration noticed_within) {
  if (!running()) return;
  world_.note(name + " dies");
  process_.reset();
  disk->memory.restart(world_.random() % 2);
  paused = false;
  sync_at_.reset();
  world_.network.forget(name, noticed_within);
}

void SimMember::restore(Contents backup) {
  kill();
  world_.note(name + " gets another store");
  disk = std::make_unique<FrailDisk>(world_.random());
  store() = std::move(backup);
}

void SimMember::roll_back(Contents copy) {
  kill();
  world_.note(name + " is rolled back");
  store() = std::move(copy);
}

void SimMember::reload(Names new_members) {
  members = std::move(new_members);
  if (running()) group().set_members(members);
}

std::optional<Instant> SimMember::next() const {
  if (!running() || paused) return std::nullopt;
  auto when = earlier(process_->loop.next(), world_.network.next(name));
  if (disk_stuck || disk->memory.unsynced() == 0) return when;
  return earlier(when, sync_at_.value_or(world_.now()));
}

void SimMember::turn() {
  auto& process = *process_;
  process.loop.set_time(world_.now(), 0);
  // A process that wakes may run its timers before it has read its sockets.
  if (world_.random() % 4 == 0) process.loop.run();
  while (auto arrival = world_.network.take(name)) {
    if (arrival->frame) {
      process.heard[arrival->from] = world_.now();
      process.group.receive(arrival->from, *arrival->frame);
      process.group.link_drained();
    } else {
      process.group.link_changed(arrival->from);
    }
  }
  if (!disk_stuck && sync_at_ && *sync_at_ <= world_.now()) {
    sync_at_.reset();
    ++syncs;
    disk->memory.sync_one();
  }
  process.loop.run();
  if (!sync_at_ && disk->memory.unsynced() > 0) sync_at_ = world_.now() + world_.up_to(sync_time);
  if (!process.loop.next() || *process.loop.next() > world_.now()) {
    if (process.known_leader != process.group.leader()) {
      throw BrokenPromise{name + " was not told that the leader changed"};
    }
  }
}

void SimMember::send(const std::string& member, std::string_view frame) {
  world_.network.send(name, member, frame);
}

bool SimMember::congested(const std::string& member) const {
  return world_.network.backlog(name, member) > 4 * world_.piece_bytes;
}

Instant SimMember::last_heard(const std::string& member) const {
  return world_.network.trickles(member, name) ? world_.now() : process_->heard[member];
}

void SimMember::start_leading(Disk& records) {
  world_.note(name + " serves");
  ++reigns;
  process_->records = &records;
  process_->head = world_.history.recognise(records);
  process_->work.soon();
}

void SimMember::stop_leading() {
  if (!serving()) throw BrokenPromise{name + " was stopped without having started"};
  world_.note(name + " stops serving");
  process_->records = nullptr;
  process_->work.cancel();
}

void SimMember::leader_changed() { process_->known_leader = group().leader(); }

std::uint64_t SimMember::random() { return world_.random(); }

void SimMember::log(Severity /*severity*/, std::string_view text) {
  if (text.find("installing a snapshot from") != std::string_view::npos) ++snapshots;
  world_.note(name + ": " + std::string{text});
}

void SimMember::work() {
  auto& process = *process_;
  if (!world_.working) return process.work.after(Millis{20});
  const auto batch = std::make_shared<WriteBatch>();
  const bool reading = reads_only || world_.random() % 3 == 0;
  const auto head = reading ? process.head : world_.history.begin_write(process.head, *batch);
  const auto term = group().status().term;
  records().commit(batch, [=, this, before = world_.history.last_committed(), reign = reigns] {
    if (!serving() || reign != reigns) throw BrokenPromise{name + " reported after its reign"};
    if (!reading) world_.committed(*this, term, head);
    finished(head, before);
  });
}

void SimMember::check_records(History::Write head) {
  if (world_.history.recognise(records()) != head) {
    throw BrokenPromise{name + " does not read what it has committed"};
  }
  Contents present;
  std::vector<std::string> keys;
  records().scan(starting_with(key_in("A", "")), [&](std::string_view key, std::string_view value) {
    keys.emplace_back(key);
    return present.emplace(key, value).second;
  });
  const auto check = [this, present = std::move(present)](Fetched&& found) {
    for (const auto& [key, value] : found) {
      if (present.at(key) != value) throw BrokenPromise{name + " fetched an outdated record"};
    }
  };
  records().fetch({std::move(keys), std::numeric_limits<std::size_t>::max(), check});
}

void SimMember::finished(History::Write head, History::Write committed_before) {
  if (!world_.history.includes(head, committed_before)) {
    throw BrokenPromise{name + " answered from records that lack an earlier commit"};
  }
  process_->head = head;
  try {
    if (world_.random() % 8 == 0) check_records(head);
  } catch (const Damaged&) {
    world_.note(name + " reads damage");
  }
  if (world_.think_time == Duration{}) return process_->work.soon();
  process_->work.after(world_.up_to(world_.think_time));
}

}  // namespace blaster::test
