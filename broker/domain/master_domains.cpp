#include "broker/domain/master_domains.hpp"

#include "broker/base/names.hpp"

namespace blaster {

namespace {

constexpr Millis kDeferredPause{20};
constexpr std::size_t kLeastRemains = 100;

// All that it has left on disk is what keeps retries from being applied twice.
bool was_reclaimed(const Disk& disk, const DomainId& id) try {
  constexpr std::array kLeft{section::kDedupe, section::kProducers, section::kHighWaterMarks,
                             section::kRefusals};
  const auto prefix = domain_prefix(id);
  for (auto rest = starting_with(prefix); const auto key = disk.first_key(rest);) {
    if (key->size() == prefix.size() || !holds(kLeft, (*key)[prefix.size()])) return false;
    rest.from = starting_with(key->substr(0, prefix.size() + 1)).to;
  }
  return true;
} catch (const Damaged&) {
  return false;  // Loading it deals with that.
}

}  // namespace

MasterDomains::MasterDomains(Loop& loop, Disk& disk, LogMemory& memory, const Millis& grace,
                             const std::function<bool(const DomainId&)>& owns,
                             std::function<bool(const std::string&)> expected,
                             std::function<void()> loaded)
    : loop_{loop},
      memory_{memory},
      grace_{grace},
      expected_{std::move(expected)},
      loaded_{std::move(loaded)},
      journal_{loop, disk},
      unloaded_{stored_domains(disk)} {
  renew_log_salt();
  if (!disk.shared()) suspension_watch_.emplace(loop, [this] { begin_epochs(); });
  std::erase_if(unloaded_, [&](const DomainId& id) {
    if (!owns(id)) return true;
    if (was_reclaimed(disk, id)) keep_remains(id);
    return remains_by_id_.contains(id);
  });
  std::ranges::reverse(unloaded_);
  if (!unloaded_.empty()) sweep_timer_.after(std::chrono::minutes{1});
  if (loaded_) {
    load_timer_.soon();
  } else {
    while (load_some()) {
    }
  }
}

// Returns whether there is more. After a while, logs that can serve are left to load the rest by
// themselves. That is shorter in a group, whose writers are waiting.
bool MasterDomains::load_some() {
  const std::size_t patient_steps = loaded_ ? 500'000 : 2'000'000;
  const auto before = loop_.spent();
  if (loading_ != nullptr &&
      (load_steps_ < patient_steps ? loading_->loading() : !loading_->serving())) {
    loading_->load_some();
  } else if (unloaded_.empty()) {
    return false;
  } else {
    loading_ = &add(unloaded_.back()).log();
    if (loading_->loading()) unfinished_.try_emplace(unloaded_.back());
    unloaded_.pop_back();
    loop_.spend(kPageSteps);
  }
  load_steps_ += loop_.spent() - before;
  return true;
}

void MasterDomains::load_in_turn() {
  try {
    while (load_some()) {
      if (!loop_.has_time()) return load_timer_.in_turn();
    }
  } catch (const Damaged& damage) {
    return loop_.log(Severity::error, damage.what());  // The group has seen it, and steps down.
  }
  limits_changed();  // Nobody could say so while it was loading.
  std::exchange(loaded_, {})();
}

Error MasterDomains::still_loading() {
  return {Code::unavailable, "the master is loading the domain's topics; try again"};
}

bool MasterDomains::awaits_table(const Slice& writes) {
  const DomainId id{writes.envelope->domain, writes.envelope->partition};
  if (writes.envelope->op != Op::publish || finish_if_loaded(id)) return false;
  const auto& topics = unfinished_.at(id).topics;
  for (std::uint32_t index = 0; index < writes.count && !topics.empty(); ++index) {
    if (topics.contains(writes[index].topic)) return true;
  }
  return domains_.at(id).domain->log().awaits_table(writes);
}

bool MasterDomains::awaits_loading(const Request& request, std::uint32_t partition) {
  return (request.op == Op::erase || request.op == Op::describe_topic) &&
         !finish_if_loaded({request.domain.value_or(""), partition});
}

void MasterDomains::defer(const Slice& writes) {
  auto& deferred = unfinished_.at({writes.envelope->domain, writes.envelope->partition});
  deferred_bytes_ += deferred.writes.emplace_back(writes.compacted()).bytes();
  for (std::uint32_t index = 0; index < writes.count; ++index) {
    deferred.topics.emplace(writes[index].topic);
  }
  deferred_timer_.by(loop_.now() + kDeferredPause);
}

// Returns whether the domain is whole, with all that was deferred for it.
bool MasterDomains::finish_if_loaded(const DomainId& id) {
  constexpr std::size_t kWriteSteps = 16;
  const auto found = unfinished_.find(id);
  if (found == unfinished_.end()) return true;
  auto& held = domains_.at(id);
  if (held.domain->log().loading()) return false;
  for (auto& waiting = found->second.writes; !waiting.empty();) {
    if (!loop_.has_time()) return false;
    auto writes = std::move(waiting.front());
    waiting.pop_front();
    held.used_at = journal_.commits();
    deferred_bytes_ -= writes.bytes();
    loop_.spend(kWriteSteps * writes.count + writes.bytes() / kKiB);
    while (!writes.empty()) writes.drop(held.domain->write(writes).count);
  }
  unfinished_.erase(found);
  return true;
}

void MasterDomains::finish_all_loaded() {
  for (auto at = unfinished_.begin(); at != unfinished_.end();) finish_if_loaded((at++)->first);
  if (deferred_bytes_ == 0) return;
  loop_.has_time() ? deferred_timer_.after(kDeferredPause) : deferred_timer_.in_turn();
}

// A machine that is resumed twice from one snapshot draws the same random numbers, at other times.
void MasterDomains::renew_log_salt() { log_salt_ = loop_.random() + loop_.wall_millis(); }

void MasterDomains::begin_epochs() {
  renew_log_salt();
  for (const auto& [id, held] : domains_) held.domain->log().begin_epoch();
}

Result<Domain*> MasterDomains::open(const std::string& name, std::uint32_t partition) {
  if (suspension_watch_) suspension_watch_->look();
  if (last_opened_ == domains_.end() || last_opened_->first.partition != partition ||
      last_opened_->first.name != name) {
    last_opened_ = domains_.find({name, partition});
  }
  if (last_opened_ != domains_.end()) {
    last_opened_->second.used_at = journal_.commits();
    return last_opened_->second.domain.get();
  }
  if (auto fault = check_domain(name)) return *fault;
  if (!is_below(memory_.limits().domains) && !expected_(name)) {
    return Error{Code::full, "this node is the master of " + std::to_string(domains_.size()) +
                                 " domains; use one that exists, or raise limits/domains"};
  }
  sweep_timer_.by(loop_.now() + std::chrono::minutes{1});
  auto& domain = add({name, partition});
  while (domain.log().loading()) domain.log().load_some();
  if (partition == 0) {
    for (auto* watcher : watchers_) watcher->log_opened(domain.log());
  }
  return &domain;
}

Fault MasterDomains::check_room_for_reader(const std::string& name) {
  const auto limit = memory_.limits().domains;
  if (domains_.contains({name, 0}) || is_below(limit - limit / 4) || expected_(name)) {
    return std::nullopt;
  }
  return Error{Code::full, describe_domain(name) +
                               " does not exist, and the room for more is kept for writers; write "
                               "to it first, or raise limits/domains"};
}

// Domains that can go do not count, though they cannot go in this turn.
bool MasterDomains::is_below(std::size_t limit) {
  if (domains_.size() < limit) return true;
  sweep_timer_.by(loop_.now() + Millis{100});
  if (domains_.size() >= limit + spare_ && counted_at_ + Millis{10} <= loop_.now()) {
    counted_at_ = loop_.now();
    spare_ = std::ranges::count_if(domains_, [this](auto& entry) { return is_spare(entry); });
  }
  return domains_.size() < limit + spare_;
}

Domain& MasterDomains::add(const DomainId& id) {
  if (const auto remains = remains_by_id_.extract(id)) remains_.erase(remains.mapped());
  auto limits = std::make_unique<Limits>(memory_.limits().of(id.name));
  auto made = std::make_unique<Domain>(
      DomainContext{id, domain_prefix(id), loop_, journal_, *limits, grace_, log_salt_, &headroom_},
      memory_);
  return *domains_.emplace(id, Held{std::move(limits), std::move(made), journal_.commits()})
              .first->second.domain;
}

void MasterDomains::limits_changed() {
  for (const auto& [id, held] : domains_) {
    *held.limits = memory_.limits().of(id.name);
    held.domain->log().limits_changed();
  }
}

// Callbacks that wait for a commit may refer to a domain, so it stays until those have run. Its
// high-water marks and `dedupe` keys stay on disk for a while, in case its name is used again.
bool MasterDomains::is_spare(const Domains::value_type& entry) const {
  const auto& [limits, domain, used_at] = entry.second;
  return (journal_.idle() || journal_.commits() > used_at + 2) && domain->log().emptied() &&
         !pinned_.contains(entry.first.name) && !unfinished_.contains(entry.first) &&
         domain->work().emptied();
}

void MasterDomains::sweep() {
  if (loaded_) return sweep_timer_.after(std::chrono::minutes{1});
  finish_all_loaded();
  const auto limit = memory_.limits().domains;
  std::vector<Domains::iterator> spare;
  for (auto at = domains_.begin(); at != domains_.end(); ++at) {
    if (is_spare(*at)) spare.push_back(at);
  }
  std::ranges::stable_sort(spare, {}, [](auto at) {
    return std::pair{!at->second.domain->unused(), at->second.used_at};
  });
  last_opened_ = domains_.end();
  spare_ = 0;
  counted_at_ = Instant::min();
  for (const auto at : spare) {
    auto& domain = *at->second.domain;
    if (!domain.unused() && domains_.size() + limit / 16 < limit) break;
    if (!domain.unused()) {
      renew_log_salt();
      keep_remains(at->first);
    }
    for (auto* watcher : watchers_) watcher->log_closing(domain.log());
    domain.work().dismiss_nodes();
    domain.log().remove_records();
    scheduled_in_swept_ += domain.work().scheduled();
    domains_.erase(at);
  }
  // A retry that comes after so many other domains have gone may be applied twice.
  for (; remains_.size() > std::max(limit, kLeastRemains); remains_.pop_front()) {
    journal_.clear(starting_with(domain_prefix(remains_.front())));
    remains_by_id_.erase(remains_.front());
  }
}

void MasterDomains::keep_remains(const DomainId& id) {
  remains_by_id_[id] = remains_.insert(remains_.end(), id);
}

MasterLog* MasterDomains::log_from(const std::string& name) {
  for (auto at = domains_.lower_bound({name, 0}); at != domains_.end(); ++at) {
    if (at->first.partition == 0) return &at->second.domain->log();
  }
  return nullptr;
}

std::vector<MasterLog*> MasterDomains::logs() {
  std::vector<MasterLog*> logs;
  for (const auto& [id, held] : domains_) {
    if (id.partition == 0) logs.push_back(&held.domain->log());
  }
  return logs;
}

std::int64_t MasterDomains::scheduled() const {
  auto jobs = scheduled_in_swept_;
  for (const auto& [id, held] : domains_) jobs += held.domain->work().scheduled();
  return jobs;
}

void MasterDomains::handle(Command&& command, Responder respond) {
  const auto name = command.request.domain.value_or("");
  if (command.caller.quota != 0 && command.request.op == Op::open_durable) {
    if (auto fault = check_room_for_reader(name)) return respond(refusal(std::move(*fault)));
  }
  // Where room is short, a keep-alive must not bring back what has been reclaimed.
  const auto limit = memory_.limits().domains;
  if (domains_.size() >= limit - limit / 4 && !domains_.contains({name, command.partition})) {
    auto reply = QueueEngine::answer_without_domain(command.request, loop_);
    if (reply) return respond(std::move(*reply));
  }
  auto domain = open(name, command.partition);
  if (!domain) return respond(refusal(domain.error()));
  if (awaits_loading(command.request, command.partition)) return respond(refusal(still_loading()));
  (*domain)->handle(std::move(command), std::move(respond));
}

}  // namespace blaster
