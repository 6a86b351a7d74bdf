#include "broker/replica/group.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "broker/replica/election.hpp"
#include "broker/replica/follower.hpp"
#include "broker/replica/leader.hpp"
#include "broker/replica/rules.hpp"
#include "broker/replica/scrubber.hpp"

namespace blaster {

using replica::AppendReply;
using replica::AppendRequest;
using replica::GroupFrameKind;
using replica::GroupRecord;
using replica::MemberStatus;

// Gives a member its role. Roles change only in review(), which never runs inside a call that the
// host makes to the group's Disk.
struct Group::Parts {
  static constexpr int kTicksPerReport = 16;
  using Reign = std::pair<std::string, std::uint64_t>;

  Parts(Loop& loop, Disk& disk, Coordinator& coordinator, GroupHost& host, GroupSettings settings)
      : member{loop, disk, coordinator, host, std::move(settings), [this] { review(); }},
        tick_timer{loop, [this] { tick(); }},
        left_timer{loop, [this] {
                     // Any of these may destroy the group.
                     for (auto& done : std::exchange(after_hand_over, {})) done();
                   }} {
    match_peers();
    // Whoever wrote these records last may still have commits on their way.
    disk.commit(std::make_shared<const WriteBatch>(), lifetime.guard([this] { load(); }));
  }

  void load();
  void match_peers();
  void tick();
  void watch_peers(Duration step);
  void watch_disk(Duration step);

  void receive(const std::string& name, std::string_view frame);
  void take_report(const std::string& name, MemberStatus report);
  void take_lead(const std::string& name, const AppendRequest& lead, std::string_view entry);

  void review();
  void learn(const GroupRecord& record);
  void take_lead_if_elected();
  void end_roles();
  void send_report(const std::string& name, MemberStatus report);
  void announce(const MemberStatus& own);
  void log_problem();
  void finish_hand_over();

  bool fit() const;
  bool hears_leader() const;
  std::uint64_t reign() const;
  MemberStatus own_report() const;
  std::optional<std::string> problem() const;

  replica::Member member;
  replica::ReplicaLog& log = member.log;
  replica::Election election{member};
  replica::Scrubber scrubber{member};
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

  std::string reported;
  Reign announced_reign;
  std::optional<std::string> seen_problem;
  std::optional<std::string> logged_problem;

  bool leaving = false;
  Instant leave_by{};
  std::vector<std::function<void()>> after_hand_over;

  Timer tick_timer;
  Timer left_timer;
  Lifetime lifetime;
};

void Group::Parts::load() {
  try {
    log.load();
  } catch (const Damaged& error) {
    member.damage = error.what();
  }
  loaded = true;
  ticked_at = member.loop.now();
  tick();
}

void Group::Parts::match_peers() {
  std::erase_if(member.peers, [&](const auto& peer) { return !member.belongs(peer.first); });
  for (const auto& name : member.settings.members) {
    if (name != member.self()) member.peers.try_emplace(name);
  }
}

void Group::Parts::tick() {
  // Time in which this loop did not run counts against nobody.
  const auto step = std::min(member.loop.now() - ticked_at, 2 * member.tick());
  ticked_at = member.loop.now();
  tick_timer.after(member.tick());
  if (ticks++ % kTicksPerReport == 0) {
    survey(member);
    log_problem();
    reported.clear();
  }
  watch_peers(step);
  watch_disk(step);
  election.tick(step);
  if (leader) leader->tick(step);
  review();
}

void Group::Parts::watch_peers(Duration step) {
  for (auto& [name, peer] : member.peers) {
    const auto heard = member.host.last_heard(name);
    peer.quiet = heard > peer.heard ? Duration{} : peer.quiet + step;
    peer.heard = heard;
    peer.mute += step;
    // Followers have nothing else to say to each other, and must not look dead at an election.
    if (peer.linked) member.host.send(name, replica::kPulse);
  }
}

void Group::Parts::watch_disk(Duration step) {
  const bool moved = std::exchange(syncs, log.syncs()) != log.syncs();
  disk_busy_for = moved || log.idle() ? Duration{} : disk_busy_for + step;
  if (member.damage) return;
  if (!moved && log.idle()) log.flush();
  scrubber.tick();
}

void Group::Parts::receive(const std::string& name, std::string_view frame) try {
  const auto found = member.peers.find(name);
  if (!loaded || found == member.peers.end()) return;
  auto& peer = found->second;
  peer.quiet = peer.mute = {};
  if (frame == replica::kPulse) return;

  binary::Input input{frame};
  const auto kind = static_cast<GroupFrameKind>(input.varint());
  const auto head = input.bytes();
  if (kind == GroupFrameKind::report) {
    take_report(name, binary::decode<MemberStatus>(head));
  } else if (kind == GroupFrameKind::lead && peer.linked) {
    take_lead(name, binary::decode<AppendRequest>(head), input.rest());
  } else if (kind == GroupFrameKind::ack && peer.linked && leader) {
    leader->receive(name, binary::decode<AppendReply>(head));
  }
} catch (const binary::Malformed& error) {
  member.say(Severity::warning, fmt::format("dropped a frame from {}: {}", name, error.what()));
}

void Group::Parts::take_report(const std::string& name, MemberStatus report) {
  auto& peer = member.peers.at(name);
  peer.linked = true;
  if (!report.leading) peer.patience = {};
  const auto& theirs = peer.report.emplace(std::move(report));
  learn(theirs.record);
  review();
  if (theirs.ask) send_report(name, own_report());
}

void Group::Parts::take_lead(const std::string& name, const AppendRequest& lead,
                             std::string_view entry) {
  const auto& record = log.record();
  if (lead.group != record.id || lead.term > record.term || member.damage ||
      member.coordinator_client.halted() || replica::rules::superseded(lead.term, record.term)) {
    return;
  }
  if (!follower || follower->term() != lead.term) {
    end_roles();
    follower.emplace(member, name, lead.term);
  }
  member.peers.at(name).patience = Millis{lead.leader_status.patience_millis};
  follower->receive(lead, entry);
}

void Group::Parts::review() {
  if (!loaded) return;
  if (new_members) {
    member.settings.members = *std::exchange(new_members, std::nullopt);
    match_peers();
    survey(member);
    if (follower && !follower->objection().empty()) follower.reset();
  }
  if (member.damage) {
    end_roles();
    member.say(
        Severity::error,
        *member.damage + "; this member will not lead until a snapshot has replaced its copy");
    member.damage.reset();
    log.invalidate();
  }
  learn(member.coordinator_client.record());
  if (leader && leader->successor()) {
    successor = *leader->successor();
    member.say(Severity::info, "handing over to " + successor);
  }
  if (member.coordinator_client.halted() || (leader && leader->successor()) ||
      (elected && !fit())) {
    end_roles();
  }
  if (leader) {
    leader->retire(!fit());
    leader->reconsider();
  }
  const auto own = own_report();
  election.consider(own);
  member.coordinator_client.poll();
  announce(own);
  finish_hand_over();
}

void Group::Parts::learn(const GroupRecord& record) {
  const auto& known = log.record();
  if (record.version <= known.version || !record.follows(known)) return;
  const bool new_term = record.term > known.term;
  if (new_term || record.in_sync != known.in_sync) {
    member.say(Severity::info, fmt::format("term {}, leader {}, in sync: {}", record.term,
                                           record.leader, replica::listed(record.members())));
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

// Only a term that is new to this member can be its own to lead: it has done nothing in it.
void Group::Parts::take_lead_if_elected() {
  const auto& record = log.record();
  if (record.leader != member.self() || !record.replicas(member.replica()) || !fit()) return;
  end_roles();
  elected = true;
  log.after_sync(lifetime.guard([this, term = record.term] {
    if (!elected || log.record().term != term) return;
    elected = false;
    leader.emplace(member);
    member.review.soon();
  }));
}

void Group::Parts::end_roles() {
  if (leader) leader->stop_serving();
  leader.reset();
  follower.reset();
  elected = false;
}

void Group::Parts::send_report(const std::string& name, MemberStatus report) {
  report.ask = !member.peers.at(name).linked;
  member.host.send(name, replica::encode_frame(report));
}

void Group::Parts::announce(const MemberStatus& own) {
  if (auto bytes = binary::encode(own); bytes != reported) {
    reported = std::move(bytes);
    for (const auto& [name, peer] : member.peers) send_report(name, own);
  }
  const auto current = reign() != 0 ? Reign{log.record().leader, reign()} : Reign{};
  if (std::exchange(announced_reign, current) != current) member.host.leader_changed();
}

// Only what lasts from one look to the next is worth a line.
void Group::Parts::log_problem() {
  const auto now = problem();
  if (std::exchange(seen_problem, now) != now || std::exchange(logged_problem, now) == now) return;
  member.say(now ? Severity::warning : Severity::info, now.value_or("all is well again"));
}

void Group::Parts::finish_hand_over() {
  if (after_hand_over.empty()) return;
  const bool under_way = leader ? leader->has_successor() : !successor.empty();
  if (under_way && member.loop.now() < leave_by) return;
  log.flush();
  log.after_sync([this] { left_timer.soon(); });
}

bool Group::Parts::fit() const {
  return log.whole() && !member.damage && !leaving && member.belongs(member.self()) &&
         disk_busy_for < member.timeout() + member.sync_limit(log.unapplied_bytes());
}

bool Group::Parts::hears_leader() const {
  if (leader || elected) return true;
  const auto* report = member.present(log.record().leader);
  if (member.coordinator_client.halted() || report == nullptr ||
      report->record.id != log.record().id) {
    return false;
  }
  // One that has yet to hear of its election is about to.
  return report->leading || (report->record.term < log.record().term && report->willing);
}

std::uint64_t Group::Parts::reign() const {
  if (leader) return leader->leader_status().reign;
  return follower && hears_leader() ? follower->leader_status().reign : 0;
}

MemberStatus Group::Parts::own_report() const {
  MemberStatus report{log.record(), log.disk().identity(), log.token(), log.whole()};
  report.willing = fit() && member.coordinator_client.outage().empty();
  report.leading = leader || elected;
  report.leaderless = !hears_leader();
  report.leaving = leaving;
  report.successor = successor;
  report.domain_diff = member.domain_diff;
  if (follower) report.objection = follower->objection();
  if (member.coordinator_client.halted())
    report.objection = member.self() + " has stopped for an operator";
  if (member.coordinator_client.finding() == replica::CoordinatorClient::Finding::order) {
    report.order = member.coordinator_client.revision();
    report.last = log.last();
  }
  return report;
}

std::optional<std::string> Group::Parts::problem() const {
  if (!loaded) return "reading the store";
  if (member.coordinator_client.halted() || !hears_leader()) return election.problem(own_report());
  if (leader && leader->term() == log.record().term) return leader->problem();
  if (follower && !follower->objection().empty()) return follower->objection();
  const bool announced = announced_reign.second == reign();
  if (follower && announced && !follower->leader_status().problem.empty())
    return follower->leader_status().problem;
  if (leader || announced_reign.first.empty())
    return "waiting for " + log.record().leader + " to commit the log";
  if (!member.coordinator_client.outage().empty()) return member.coordinator_client.outage();
  return std::nullopt;
}

Group::Group(Loop& loop, Disk& disk, Coordinator& coordinator, GroupHost& host,
             GroupSettings settings)
    : parts_{std::make_unique<Parts>(loop, disk, coordinator, host, std::move(settings))} {}

Group::~Group() = default;

void Group::receive(const std::string& member, std::string_view frame) {
  parts_->receive(member, frame);
}

void Group::link_changed(const std::string& member, bool /*up*/) {
  const auto found = parts_->member.peers.find(member);
  if (found == parts_->member.peers.end()) return;
  found->second.linked = false;
  parts_->reported.clear();
  parts_->member.review.soon();
}

void Group::link_drained(const std::string& /*member*/) {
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

void Group::report_damage(std::string_view what) { parts_->member.found_damage(what); }

const std::string& Group::leader() const {
  static const std::string nobody;
  if (!parts_->leader) return parts_->announced_reign.first;
  return parts_->reign() != 0 ? parts_->member.self() : nobody;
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
