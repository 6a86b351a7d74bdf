#include "broker/replica/group.hpp"

#include <fmt/format.h>

#include "broker/replica/election.hpp"
#include "broker/replica/follower.hpp"
#include "broker/replica/leader.hpp"
#include "broker/replica/rules.hpp"

namespace blaster {

using replica::AppendReply;
using replica::AppendRequest;
using replica::GroupFrameKind;
using replica::GroupRecord;
using replica::MemberStatus;

// Gives a member its role. Roles change only in review(), which never runs inside a call that the
// host makes to the group's Disk.
struct Group::Parts {
  static constexpr int kTicksPerStatus = 16;
  using Serving = std::pair<std::string, std::uint64_t>;  // A leader and its serving_id.

  Parts(Loop& loop, Disk& disk, Coordinator& coordinator, GroupHost& host, GroupSettings settings)
      : member{loop, disk, coordinator, host, std::move(settings), [this] { review(); }} {
    match_peers();
    // Whoever wrote these records last may still have commits on their way.
    disk.commit(std::make_shared<const WriteBatch>(), lifetime.guard([this] { load(); }));
  }

  void load() {
    try {
      log.load();
      // A salvage marks its holes where domains begin. They must count before anything hides them.
      for (const auto& [prefix, claim] : log.claims()) {
        if (log.whole() && !claim.importing) log.records().first_key(starting_with(prefix));
      }
    } catch (const Damaged& error) {
      member.damage = error.what();
    }
    loaded = true;
    ticked_at = member.loop.now();
    tick();
  }

  void match_peers() {
    std::erase_if(member.peers, [&](const auto& peer) { return !member.belongs(peer.first); });
    for (const auto& name : member.settings.members) {
      if (name != member.self()) member.peers.try_emplace(name);
    }
  }

  void tick() {
    // Time in which this loop did not run counts against nobody.
    const auto step = std::min(member.loop.now() - ticked_at, 2 * member.tick());
    ticked_at = member.loop.now();
    tick_timer.after(member.tick());
    if (ticks++ % kTicksPerStatus == 0) {
      update_domain_diff(member);
      log_problem();
      last_status.clear();
    }
    watch_peers(step);
    watch_disk(step);
    election.tick(step);
    if (leader) leader->tick(step);
    review();
  }

  void watch_peers(Duration step) {
    for (auto& [name, peer] : member.peers) {
      const auto heard = member.host.last_heard(name);
      peer.quiet = heard > peer.heard ? Duration{} : peer.quiet + step;
      peer.heard = heard;
      peer.mute += step;
      // Followers have nothing else to say to each other, and must not look dead at an election.
      if (peer.linked) member.host.send(name, replica::kKeepAlive);
    }
  }

  void watch_disk(Duration step) {
    const bool moved = std::exchange(syncs, log.syncs()) != log.syncs();
    disk_busy_for = moved || log.idle() ? Duration{} : disk_busy_for + step;
    if (member.damage) return;
    if (!moved && log.idle()) log.flush();
    scrub();
  }

  // Reads all of the group's records, a little each tick, at start and then every hour. A follower
  // reads nothing otherwise, and would find its damage only when its copy was needed.
  void scrub() try {
    if (!log.whole()) {
      scrubbing = {};
      return;
    }
    if (scrubbing.done() && member.loop.now() >= next_scrub) {
      next_scrub = member.loop.now() + std::chrono::hours{1};
      for (const auto& [prefix, claim] : log.claims()) {
        if (!claim.importing) scrubbing.add(prefix);
      }
    }
    scrubbing.next(log.records(), member.settings.piece_bytes / 2);
  } catch (const Damaged& error) {
    member.found_damage(error.what());
  }

  void receive(const std::string& name, std::string_view frame) try {
    const auto found = member.peers.find(name);
    if (!loaded || found == member.peers.end()) return;
    auto& peer = found->second;
    peer.quiet = peer.mute = {};
    if (frame == replica::kKeepAlive) return;

    binary::Input input{frame};
    const auto kind = static_cast<GroupFrameKind>(input.varint());
    const auto head = input.bytes();
    if (kind == GroupFrameKind::status) {
      take_status(name, binary::decode<MemberStatus>(head));
    } else if (kind == GroupFrameKind::append && peer.linked) {
      take_append(name, binary::decode<AppendRequest>(head), input.rest());
    } else if (kind == GroupFrameKind::reply && peer.linked && leader) {
      leader->receive(name, binary::decode<AppendReply>(head));
    }
  } catch (const binary::Malformed& error) {
    member.log_line(Severity::warning,
                    fmt::format("dropped a frame from {}: {}", name, error.what()));
  }

  void take_status(const std::string& name, MemberStatus status) {
    auto& peer = member.peers.at(name);
    peer.linked = true;
    if (!status.leading) set_grace(name, {});
    const auto& theirs = peer.status.emplace(std::move(status));
    learn(theirs.record);
    review();
    if (theirs.ask) send_status(name, own_status());
  }

  void take_append(const std::string& name, const AppendRequest& request, std::string_view entry) {
    const auto& record = log.record();
    if (request.group != record.id || request.term > record.term || member.damage ||
        member.coordinator.halted() || replica::rules::superseded(request.term, record.term)) {
      return;
    }
    if (!follower || follower->term() != request.term) {
      end_roles();
      follower.emplace(member, name, request.term);
    }
    set_grace(name, Millis{request.leader_status.grace_millis});
    follower->receive(request, entry);
  }

  void set_grace(const std::string& name, Duration grace) {
    if (std::exchange(member.peers.at(name).grace, grace) != grace) {
      member.host.expect_silence(name, grace);
    }
  }

  void review() {
    if (!loaded) return;
    if (new_members) {
      member.settings.members = *std::exchange(new_members, std::nullopt);
      match_peers();
      update_domain_diff(member);
      if (follower && !follower->objection().empty()) follower.reset();
    }
    if (member.damage) {
      end_roles();
      member.log_line(
          Severity::error,
          *member.damage + "; this member will not lead until a snapshot has replaced its copy");
      member.damage.reset();
      log.invalidate();
    }
    if (member.first_term == 0) member.first_term = member.coordinator.record().term;
    learn(member.coordinator.record());
    if (leader && leader->successor()) {
      successor = *leader->successor();
      member.log_line(Severity::info, "handing over to " + successor);
    }
    if (member.coordinator.halted() || (leader && leader->successor()) || (elected && !fit())) {
      end_roles();
    }
    if (leader) {
      leader->retire(!fit());
      leader->reconsider();
    }
    const auto own = own_status();
    election.consider(own);
    member.coordinator.poll();
    announce(own);
    finish_hand_over();
  }

  void learn(const GroupRecord& record) {
    const auto& known = log.record();
    if (record.version <= known.version || !record.follows(known)) return;
    const bool new_term = record.term > known.term;
    if (new_term || record.in_sync != known.in_sync) {
      member.log_line(Severity::info, fmt::format("term {}, leader {}, in sync: {}", record.term,
                                                  record.leader, join_names(record.members())));
    }
    log.set_record(record);
    if (!new_term) return;

    elected = false;
    successor.clear();
    election.reset();
    if ((leader && replica::rules::superseded(leader->term(), record.term)) ||
        (follower && replica::rules::superseded(follower->term(), record.term))) {
      end_roles();
    }
    take_lead_if_elected();
  }

  // Only a term that it has stood for since it started can be its own to lead. It may have led an
  // earlier one, even if its store knows nothing of that.
  void take_lead_if_elected() {
    const auto& record = log.record();
    if (record.leader != member.self() || record.term != member.stood_for ||
        !record.is_in_sync(member.id()) || !fit()) {
      return;
    }
    end_roles();
    member.checked_in = record.term;
    elected = true;
    log.after_sync(lifetime.guard([this, term = record.term] {
      if (!elected || log.record().term != term) return;
      elected = false;
      leader.emplace(member);
      member.review.soon();
    }));
  }

  void end_roles() {
    if (leader) leader->stop_serving();
    leader.reset();
    follower.reset();
    elected = false;
  }

  void send_status(const std::string& name, MemberStatus status) {
    status.ask = !member.peers.at(name).linked;
    member.host.send(name, replica::encode_frame(status));
  }

  void announce(const MemberStatus& own) {
    if (auto bytes = binary::encode(own); bytes != last_status) {
      last_status = std::move(bytes);
      for (const auto& [name, peer] : member.peers) send_status(name, own);
    }
    const auto current = serving_id() != 0 ? Serving{log.record().leader, serving_id()} : Serving{};
    if (std::exchange(announced_serving, current) != current) member.host.leader_changed();
  }

  // Only what lasts from one look to the next is worth a line.
  void log_problem() {
    const auto now = problem();
    if (std::exchange(seen_problem, now) != now || std::exchange(logged_problem, now) == now) {
      return;
    }
    member.log_line(now ? Severity::warning : Severity::info, now.value_or("all is well again"));
  }

  void finish_hand_over() {
    if (after_hand_over.empty()) return;
    const bool under_way = leader ? leader->has_successor() : !successor.empty();
    if (under_way && member.loop.now() < leave_by) return;
    log.flush();
    log.after_sync([this] { left_timer.soon(); });
  }

  // Any of these may destroy the group.
  void report_hand_over() {
    for (auto& done : std::exchange(after_hand_over, {})) done();
  }

  bool fit() const {
    return log.whole() && !member.damage && !leaving && member.belongs(member.self()) &&
           disk_busy_for < member.timeout() + member.sync_limit(log.unapplied_bytes());
  }

  bool hears_leader() const {
    if (leader || elected) return true;
    const auto* status = member.present(log.record().leader);
    if (member.coordinator.halted() || status == nullptr || status->record.id != log.record().id) {
      return false;
    }
    // One that has yet to hear of its election is about to.
    return status->leading || (status->record.term < log.record().term && status->willing);
  }

  std::uint64_t serving_id() const {
    if (leader) return leader->leader_status().serving_id;
    return follower && hears_leader() ? follower->leader_status().serving_id : 0;
  }

  MemberStatus own_status() const {
    MemberStatus status{log.record(), log.disk().identity(), log.token(), log.whole()};
    status.willing = fit() && member.coordinator.outage().empty();
    status.leading = leader || elected;
    status.leaderless = !hears_leader();
    status.leaving = leaving;
    status.successor = successor;
    status.domain_diff = member.domain_diff;
    if (follower) status.objection = follower->objection();
    if (member.coordinator.halted()) {
      status.objection = member.self() + " has stopped for an operator";
    }
    if (member.coordinator.finding() == replica::CoordinatorClient::Finding::order) {
      status.order = member.coordinator.revision();
    }
    if (status.leaderless || status.order != 0) status.last = log.last();
    status.checked = member.checked();
    return status;
  }

  std::optional<std::string> problem() const {
    if (!loaded) return "reading the store";
    if (member.coordinator.halted() || !hears_leader()) return election.problem(own_status());
    if (leader && leader->term() == log.record().term) return leader->problem();
    if (follower && !follower->objection().empty()) return follower->objection();
    const bool announced = announced_serving.second == serving_id();
    if (follower && announced && !follower->leader_status().problem.empty()) {
      return follower->leader_status().problem;
    }
    if (leader || announced_serving.first.empty()) {
      return "waiting for " + log.record().leader + " to commit the log";
    }
    if (!member.coordinator.problem().empty()) return member.coordinator.problem();
    return std::nullopt;
  }

  replica::Member member;
  replica::ReplicaLog& log = member.log;
  replica::Election election{member};
  std::optional<replica::Follower> follower;
  std::optional<replica::Leader> leader;
  bool loaded = false;
  bool elected = false;  // It leads as soon as the term is synced.
  std::string successor;
  std::optional<Names> new_members;

  Instant ticked_at{};
  int ticks = 0;
  std::int64_t syncs = 0;
  Duration disk_busy_for{};
  replica::DomainScanner scrubbing;
  Instant next_scrub = member.loop.now();

  std::string last_status;
  Serving announced_serving;
  std::optional<std::string> seen_problem;
  std::optional<std::string> logged_problem;

  bool leaving = false;
  Instant leave_by{};
  std::vector<std::function<void()>> after_hand_over;

  Timer tick_timer{member.loop, [this] { tick(); }};
  Timer left_timer{member.loop, [this] { report_hand_over(); }};
  Lifetime lifetime;
};

Group::Group(Loop& loop, Disk& disk, Coordinator& coordinator, GroupHost& host,
             GroupSettings settings)
    : parts_{std::make_unique<Parts>(loop, disk, coordinator, host, std::move(settings))} {}

Group::~Group() = default;

void Group::receive(const std::string& member, std::string_view frame) {
  parts_->receive(member, frame);
}

void Group::link_changed(const std::string& member) {
  const auto found = parts_->member.peers.find(member);
  if (found == parts_->member.peers.end()) return;
  found->second.linked = false;
  parts_->last_status.clear();
  parts_->member.review.soon();
}

void Group::link_drained() {
  if (parts_->leader) parts_->leader->wake();
}

void Group::set_members(Names members) {
  parts_->new_members = std::move(members);
  parts_->member.review.soon();
}

void Group::hand_over(std::function<void()> done) {
  parts_->leaving = true;
  parts_->leave_by = parts_->member.loop.now() + 3 * parts_->member.timeout();
  parts_->after_hand_over.push_back(std::move(done));
  parts_->member.review.soon();
}

const std::string& Group::leader() const {
  static const std::string nobody;
  if (!parts_->leader) return parts_->announced_serving.first;
  return parts_->serving_id() != 0 ? parts_->member.self() : nobody;
}

GroupStatus Group::status() const {
  const auto& settings = parts_->member.settings;
  const auto& record = parts_->log.record();
  GroupStatus status{settings.name, leader(), static_cast<std::int64_t>(record.term),
                     settings.members};
  status.in_sync = record.members();
  if (parts_->leader) status.lag = static_cast<std::int64_t>(parts_->leader->lag());
  status.problem = parts_->problem();
  return status;
}

}  // namespace blaster
