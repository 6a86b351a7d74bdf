#include "broker/replica/leader.hpp"

#include <cassert>
#include <list>

namespace blaster::replica {
namespace {

// How long followers wait for the leader to recover its domains: a timeout for so many bytes.
constexpr std::uint64_t kRecoveredBytesPerTimeout = 16 << 20;

}  // namespace

Leader::Leader(Member& member)
    : member_{member},
      log_{member.log},
      common_{log_.record().id, log_.record().term},
      in_sync_{member, common_, log_.last().index + 1} {
  in_sync_.refresh();
  append({}, {});
  in_sync_.heartbeat();
}

void Leader::receive(const std::string& name, const AppendReply& reply) {
  if (reply.term != term()) return;
  in_sync_.receive(name, reply);
  wake();
}

void Leader::reconsider() {
  in_sync_.refresh();
  planned_ = false;
  wake();
}

void Leader::tick(Duration step) {
  in_sync_.tick(step);
  unable_for_ = in_sync_.able() ? Duration{} : unable_for_ + step;
  waited_ = waiters_.empty() ? Duration{} : waited_ + step;
  retiring_for_ = retiring_ ? retiring_for_ + step : Duration{};
  common_.leader_status.problem = problem().value_or("");
  if (serving() && (unable_for_ > 4 * member_.timeout() ||
                    waited_ > 8 * member_.timeout() + member_.sync_limit(log_.unapplied_bytes()))) {
    stop_serving();
  }
  in_sync_.heartbeat();
}

void Leader::step() {
  if (member_.damage || successor_) return;
  in_sync_.refresh();
  log_.commit(in_sync_.committable(synced_));
  common_.floor = in_sync_.slowest(false);
  log_.set_floor(in_sync_.slowest(log_.disk().full()));
  import_domains();
  report_commits();
  if (refusing_) stop_serving();

  if (retiring_ && (waiters_.empty() || retiring_for_ > member_.timeout() / 2)) {
    if (auto name = in_sync_.successor()) return pass_to(std::move(*name));
  }
  const bool imported = planned_ && domain_import_.step == DomainImport::Step::none &&
                        domain_import_.obstacle.empty() && has_heard_all();
  in_sync_.update_record(in_sync_.forming() && !imported);
  if (!serving() && !successor_) prepare_to_serve();
  in_sync_.pump();
}

void Leader::report_commits() {
  while (!waiters_.empty() && waiters_.front().index <= log_.committed() &&
         in_sync_.confirmed(waiters_.front().round)) {
    const auto done = std::move(waiters_.front().done);
    waiters_.pop_front();
    waited_ = {};
    done();
  }
  while (!unapplied_.empty() && unapplied_.front().index <= log_.applied()) unapplied_.pop_front();
}

void Leader::commit(std::shared_ptr<const WriteBatch> batch, std::function<void()> done) {
  if (!serving() || refusing_ || member_.damage) return;
  if (batch->empty()) {
    waiters_.push_back({0, ++common_.round, std::move(done)});
    in_sync_.heartbeat();
    return wake();
  }
  EntryHead head;
  if (!claim_domains(*batch, head.claims)) {
    refusing_ = true;
    return reconsider();
  }
  append(std::move(head), *batch);
  waiters_.push_back({log_.last().index, 0, std::move(done)});
  unapplied_.push_back({log_.last().index, std::move(batch)});
}

// Followers get the entry before the leader's own disk does, so that they sync side by side.
void Leader::append(EntryHead head, const WriteBatch& changes) {
  head.term = term();
  log_.append(term(), encode_entry(head, changes));
  in_sync_.pump();
  log_.after_sync(lifetime_.guard([this, index = log_.last().index] {
    synced_ = index;
    wake();
  }));
}

// False if the batch touches a domain whose earlier records are not in the group yet.
bool Leader::claim_domains(const WriteBatch& batch, Claims& claims) {
  std::string_view last;
  const auto admit = [&](std::string_view key) {
    if (!last.empty() && key.starts_with(last)) return true;
    assert(key.starts_with('d'));
    last = prefix_of(key);
    if (const auto* known = find_or_null(log_.claims(), last)) return !known->importing;
    const auto& claim = claims.emplace_back(Claim{std::string{last}});
    auto& offered = member_.domain_diff.offered;
    if (log_.clashes(claim) && !holds(offered, last)) offered.push_back(claim.prefix);
    return !is_held(member_, claim.prefix);
  };
  return std::ranges::all_of(batch.cleared(), admit, &KeyRange::from) &&
         std::ranges::all_of(batch.records(), admit, &WriteBatch::Changes::value_type::first);
}

void Leader::read(const std::function<void(const RecordSource&)>& reader) const try {
  std::list<Overlay> layers;
  const RecordSource* top = &log_.records();
  for (const auto& entry : unapplied_) {
    if (entry.index > log_.applied() && entry.index <= log_.committed()) {
      top = &layers.emplace_back(*top, *entry.batch);
    }
  }
  reader(*top);
} catch (const Damaged& error) {
  member_.found_damage(error.what());
  throw;
}

std::optional<std::string> Leader::get(std::string_view key) const {
  std::optional<std::string> value;
  read([&](const RecordSource& records) { value = records.get(key); });
  return value;
}

void Leader::scan(const KeyRange& range, const Visitor& visit) const {
  read([&](const RecordSource& records) { records.scan(range, visit); });
}

void Leader::fetch(Fetch wanted) {
  for (const auto& entry : unapplied_) wanted.leave_out(*entry.batch);
  wanted.done = lifetime_.guard(std::move(wanted.done));
  log_.fetch(std::move(wanted));
}

// Takes one step at a time, each once the one before is committed.
void Leader::import_domains() {
  if (log_.committed() < import_step_at_ || (!serving() && log_.committed() < log_.last().index)) {
    planned_ = false;
    return;
  }
  if (import_) return continue_import(*import_);
  if (planned_) return;
  if (!serving() || log_.applied() < import_step_at_) log_.apply();
  domain_import_ = plan_domain_import(member_);
  planned_ = true;
  if (!domain_import_.obstacle.empty()) stop_serving();

  if (domain_import_.step == DomainImport::Step::pass) {
    if (auto name = in_sync_.successor(domain_import_.source)) pass_to(std::move(*name));
    return;
  }
  if (domain_import_.step == DomainImport::Step::release) {
    append({.released = {domain_import_.prefix}}, {});
  } else if (domain_import_.step == DomainImport::Step::import && import_failure_.empty()) {
    member_.log_line(Severity::info, fmt::format("bringing in this node's records of domain '{}'",
                                                 domain_of(domain_import_.prefix).name));
    auto& import = import_.emplace(Import{{domain_import_.prefix, log_.disk().identity(), true}});
    import.scanner.add(domain_import_.prefix);
    append({.claims = {import.claim}}, {});
  } else {
    return;
  }
  import_step_at_ = log_.last().index;
  planned_ = false;
}

void Leader::continue_import(Import& import) try {
  const auto piece = import.scanner.next(log_.records(), member_.settings.piece_bytes);
  import.claim.importing = !import.scanner.done();
  append({.claims = {import.claim}}, piece);
  import_step_at_ = log_.last().index;
  if (!import.claim.importing) import_.reset();
} catch (const Damaged& error) {
  import_failure_ = fmt::format("{} cannot bring in domain '{}': {}", member_.self(),
                                domain_of(import.claim.prefix).name, error.what());
  import_.reset();
}

void Leader::prepare_to_serve() {
  // An entry between two runs of serving shows that commits move again, and tells their starts()
  // apart.
  if (started_at_ == log_.last().index) append({}, {});
  if (!planned_ || !domain_import_.obstacle.empty() || in_sync_.forming() || !in_sync_.able() ||
      log_.committed() < log_.last().index) {
    opening_round_.reset();
    common_.leader_status.grace_millis = 0;
    return;
  }
  if (!opening_round_) {
    const auto timeouts = static_cast<std::int64_t>(2 + size_bytes() / kRecoveredBytesPerTimeout);
    common_.leader_status.grace_millis = member_.settings.election_timeout.count() * timeouts;
    opening_round_ = ++common_.round;
    in_sync_.heartbeat();
  }
  if (!in_sync_.confirmed(*opening_round_)) return;

  log_.apply();
  opening_round_.reset();
  common_.leader_status.serving_id = started_at_ = log_.last().index;
  member_.review.soon();
  try {
    member_.host.start_leading(*this);
  } catch (const Damaged& error) {
    return member_.found_damage(error.what());
  }
  common_.leader_status.grace_millis = 0;
  common_.leader_status.problem = problem().value_or("");
  in_sync_.heartbeat();
}

void Leader::stop_serving() {
  if (!serving()) return;
  common_.leader_status.serving_id = 0;
  waiters_.clear();
  refusing_ = false;
  planned_ = false;
  member_.host.stop_leading();
  member_.review.soon();
}

void Leader::pass_to(std::string name) {
  stop_serving();
  in_sync_.heartbeat();
  successor_ = std::move(name);
  member_.review.soon();
}

std::optional<std::string> Leader::problem() const {
  if (!import_failure_.empty()) return import_failure_;
  auto problem = in_sync_.problem();
  if (serving() || (problem && !in_sync_.able())) return problem;
  if (!domain_import_.obstacle.empty()) return domain_import_.obstacle;
  return problem.value_or("waiting for " + member_.self() + " to commit the log");
}

}  // namespace blaster::replica
