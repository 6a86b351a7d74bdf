#include "test/simulation/replica/sim_group.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

namespace blaster::test {

SimGroup::SimGroup(std::uint64_t seed, std::size_t size)
    : random_{seed},
      etcd{random_()},
      network{random_(), now_},
      history{random_()},
      verbose_{std::getenv("BLASTER_SEED") != nullptr} {
  Names names;
  while (names.size() < size) names.emplace_back(1, static_cast<char>('a' + names.size()));
  for (const auto& name : names) add(name, names);
}

SimMember& SimGroup::operator[](const std::string& name) {
  return *std::find_if(members.begin(), members.end(), [&](auto& m) { return m.name == name; });
}

SimMember& SimGroup::add(const std::string& name, Names names) {
  return members.emplace_back(*this, name, std::move(names));
}

void SimGroup::start_all() {
  for (auto& member : members) member.start();
}

SimMember& SimGroup::form() {
  start_all();
  settle();
  return leader();
}

// Moves on to the next event, if there is one by `until`.
bool SimGroup::step(Instant until) {
  auto when = etcd.next();
  SimMember* due = nullptr;
  for (auto& member : members) {
    const auto next = member.next();
    if (earlier(next, when) == when) continue;
    when = next;
    due = &member;
  }
  now_ = std::clamp(when.value_or(until), now_, until);
  if (!when || *when > until) return false;
  if (due != nullptr) {
    due->turn();
  } else {
    etcd.run(now_);
    const auto revision = etcd.get(kGroupName).revision;
    if (std::exchange(checked_revision_, revision) != revision) check_in_sync_members();
  }
  return true;
}

void SimGroup::run_for(Duration duration) {
  for (const auto until = now_ + duration; step(until);) {
  }
}

Duration SimGroup::run_until(const std::string& what, const std::function<bool()>& condition,
                             Duration limit) {
  const auto start = now_;
  while (!condition()) {
    if (step(start + limit)) continue;
    auto text = "waited in vain for " + what;
    for (auto& member : members) {
      if (member.running()) text += fmt::format("\n  {}: {}", member.name, member.problem());
    }
    throw BrokenPromise{text};
  }
  return now_ - start;
}

Duration SimGroup::await_commit() {
  return run_until("a commit",
                   [&, before = history.commits()] { return history.commits() > before; });
}

void SimGroup::settle() {
  const auto start = now_;
  for (;; run_for(kElectionTimeout / 2)) {
    await_commit();
    if (leader().problem().empty()) break;
    if (now_ - start > std::chrono::minutes{1}) throw BrokenPromise{leader().problem()};
  }
  working = false;
  run_for(kElectionTimeout);
  for (const auto& name : leader().members) {
    auto& member = (*this)[name];
    run_until(name + " to have the last commit", [&] {
      return member.disk->memory.unsynced() == 0 &&
             history.recognise(member.disk->memory) == history.recognise(leader().disk->memory);
    });
    if (!history.includes(history.recognise(member.disk->memory), history.last_committed())) {
      throw BrokenPromise{name + " lacks a committed write"};
    }
  }
  working = true;
}

SimMember* SimGroup::serving() {
  const auto term = static_cast<std::int64_t>(record().term);
  for (auto& member : members) {
    if (member.serving() && !member.paused && member.group().status().term >= term) return &member;
  }
  return nullptr;
}

SimMember& SimGroup::leader() {
  run_until("a leader", [&] { return serving() != nullptr; });
  return *serving();
}

std::vector<SimMember*> SimGroup::followers() {
  const auto* leading = &leader();
  std::vector<SimMember*> others;
  for (auto& member : members) {
    if (&member != leading) others.push_back(&member);
  }
  return others;
}

replica::GroupRecord SimGroup::record() const {
  const auto stored = etcd.get(kGroupName);
  if (!stored.value.starts_with('{')) return {};
  return replica::parse_record(stored.value).value_or(replica::GroupRecord{});
}

void SimGroup::cut(const std::string& a, const std::string& b) {
  note(fmt::format("{} is cut from {}", a, b));
  cuts_.insert(std::minmax(a, b));
  network.close(a, b, Millis{50});
}

void SimGroup::isolate(const std::string& name) {
  note(name + " is isolated");
  for (const auto& other : members) {
    network.hold(name, other.name);
    network.hold(other.name, name);
  }
}

void SimGroup::heal_links() {
  note("the links heal");
  cuts_.clear();
  network.release_all();
  relink();
}

void SimGroup::relink() {
  for (const auto& a : members) {
    for (const auto& b : members) {
      if (a.name < b.name && a.running() && b.running() && !cuts_.contains({a.name, b.name})) {
        network.open(a.name, b.name);
      }
    }
  }
}

void SimGroup::committed(const SimMember& by, std::int64_t term, History::Write write) {
  if (committers_.try_emplace(term, by.name).first->second != by.name) {
    throw BrokenPromise{fmt::format("two leaders commit in term {}", term)};
  }
  history.committed(write);
  const auto copies = std::count_if(members.begin(), members.end(), [&](auto& member) {
    return injured.contains(member.name) || history.is_stored(write, member.store());
  });
  if (2 * static_cast<std::size_t>(copies) <= by.members.size()) {
    throw BrokenPromise{"a write is committed that no majority has synced"};
  }
  check_in_sync_members();
}

void SimGroup::check_in_sync_members() {
  for (const auto& replica : record().in_sync) {
    if (injured.contains(replica.member)) continue;
    if (!history.is_stored(history.last_committed(), (*this)[replica.member].store())) {
      throw BrokenPromise{replica.member +
                          " could be elected, and has not synced a committed write"};
    }
  }
}

void SimGroup::note(const std::string& text) const {
  if (!verbose_) return;
  const std::chrono::duration<double> time = now_.time_since_epoch() - std::chrono::hours{1};
  fmt::print("{:8.3f} {}\n", time.count(), text);
}

Duration SimGroup::up_to(Duration limit) {
  return Duration{1 + random_() % static_cast<std::uint64_t>(limit.count())};
}

}  // namespace blaster::test
