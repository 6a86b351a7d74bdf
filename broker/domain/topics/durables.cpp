#include "broker/domain/topics/durables.hpp"

#include <utility>

#include "broker/base/names.hpp"
#include "broker/domain/leasing/checks.hpp"

namespace blaster {
namespace {

// One that has had no `ack` for so long counts as abandoned, and gets no publisher refused.
constexpr std::chrono::hours kLapseAfter{1};

struct DurableRecord {
  std::string name;
  std::string user;
  SelectorText selector;
  Seq acknowledged = 0;
  Seq passed = 0;
  bool missed = false;
  bool lapsed = false;
  bool yields = false;

  static void fields(auto& self, auto&& visit) {
    visit(1, "name", self.name);
    visit(2, "user", self.user);
    visit(3, "selector", self.selector);
    visit(4, "acknowledged", self.acknowledged);
    visit(5, "passed", self.passed);
    visit(6, "missed", self.missed);
    visit(7, "lapsed", self.lapsed);
    visit(8, "yields", self.yields);
  }
};

bool is_a_groups(const std::pair<std::string, std::string>& name) {
  return name.second.starts_with('\0');
}

std::string describe_durable(const std::pair<std::string, std::string>& name) {
  return is_a_groups(name)
             ? "the durable group '" + name.first + "'"
             : "the durable subscription '" + name.first + "' of user '" + name.second + "'";
}

}  // namespace

Durables::Durables(const DomainContext& context, StoredLog& stored_log, CountLag count_lag)
    : context_{context}, stored_log_{stored_log}, count_lag_{std::move(count_lag)} {
  const auto prefix = context.prefix + section::kDurables;
  const auto take = [&](std::string_view /*key*/, std::string_view value) {
    const auto record = binary::decode<DurableRecord>(value);
    auto selector = Selector::compile(record.selector);
    // One whose query is no longer accepted must still lose nothing.
    place({record.name, record.user}, {selector ? *selector : Selector{}, record.acknowledged,
                                       std::max(record.passed, stored_log.trimmed()), record.missed,
                                       record.lapsed, record.yields});
    return true;
  };
  // Nor must one whose record is damaged: it gets again all that the log holds.
  context.journal.scan_intact(starting_with(prefix), take, [&](std::string_view key) {
    key.remove_prefix(prefix.size());
    const std::string name{take_until(key, '\0')};
    place({name, std::string{key}}, {{}, stored_log.trimmed(), stored_log.trimmed()});
  });
}

Durables::Entry& Durables::place(const Name& name, Durable durable) {
  const auto [at, added] = durables_.try_emplace(name);
  if (!added) index_.remove(at->second);
  at->second = std::move(durable);
  at->second.moved_at = context_.loop.now();
  index_.add(at->second);
  forget_those_over_limit();
  return *at;
}

std::optional<Seq> Durables::resume(const std::string& user, const std::string& name,
                                    Selector selector) {
  const auto found = durables_.find({name, user});
  if (found == durables_.end()) return std::nullopt;
  const auto& durable = found->second;
  const auto acknowledged = durable.acknowledged;
  const auto trimmed = stored_log_.trimmed();
  if (durable.selector().text() != selector.text()) {
    save(place(found->first, {std::move(selector), acknowledged, acknowledged,
                              acknowledged < trimmed, false, durable.yields}));
  }
  // Starting in the trimmed part would look like a loss.
  return durable.missed ? acknowledged : std::max(acknowledged, std::min(durable.passed, trimmed));
}

Fault Durables::create(const std::string& user, const std::string& name, Selector selector,
                       Seq position, std::uint64_t quota) {
  if (auto fault = context_.journal.check_free_space()) return fault;
  if (durables_.size() >= context_.limits.durables) {
    return Error{Code::full, describe_domain(context_.id.name) + " has " +
                                 std::to_string(durables_.size()) +
                                 " durable subscriptions; drop some, or raise limits/durables"};
  }
  stored_log_.establish();
  position = stored_log_.fork_of(position, position);
  save(place({name, user}, {std::move(selector), position, position,
                            position < stored_log_.trimmed(), false, quota != 0}));
  return std::nullopt;
}

Fault Durables::acknowledge(const std::string& user, const std::string& name, Seq seq) {
  const auto found = durables_.find({name, user});
  if (found == durables_.end()) {
    return Error{Code::not_found,
                 "the durable subscription '" + name + "' has been dropped; subscribe again"};
  }
  auto& durable = found->second;
  if (stored_log_.fork_of(seq, seq) != seq) {
    return Error{Code::bad_request,
                 "the master has lost the message with this `seq`, as its store went back in time; "
                 "acknowledge only messages that came after the `gap`"};
  }
  if (seq <= durable.acknowledged) return std::nullopt;
  durable.acknowledged = seq;
  durable.passed = std::max(durable.passed, seq);
  durable.missed = durable.missed && seq < stored_log_.trimmed();
  durable.waiting = durable.lapsed = false;
  durable.moved_at = context_.loop.now();
  if (std::exchange(durable.over, false)) forget_those_over_limit();
  save(*found);
  return std::nullopt;
}

void Durables::drop(const std::string& user, const std::string& name) {
  const auto found = durables_.find({name, user});
  if (found == durables_.end()) return;
  context_.journal.erase(key(found->first));
  forget_those_over_limit();
  index_.remove(found->second);
  durables_.erase(found);
}

Fault Durables::check_quota(const Caller& caller) const {
  const auto is_own = [&](const Entry& entry) { return entry.first.second == caller.user; };
  if (caller.quota == 0 || std::cmp_less(std::ranges::count_if(durables_, is_own), caller.quota)) {
    return std::nullopt;
  }
  return Error{Code::full, "this user has " + std::to_string(caller.quota) +
                               " durable subscriptions in the domain; drop some, or raise "
                               "limits/userConnections"};
}

void Durables::list(const Command& command, Reply& reply) const {
  const auto& request = command.request;
  const bool own_only = !command.names().all();
  const auto limit = static_cast<std::size_t>(request.limit.value_or(work::kDefaultLimit));
  const auto split = request.page.find('\0');
  Name from{request.page.substr(0, split), {}};
  if (split != std::string::npos) from.second = request.page.substr(split + 1);
  auto& items = reply.items.emplace();
  for (auto at = durables_.lower_bound(from); at != durables_.end(); ++at) {
    const auto& [name, durable] = *at;
    if (is_a_groups(name) || (own_only && name.second != command.caller.user)) continue;
    if (items.size() >= limit) {
      reply.next = name.first + '\0' + name.second;
      return;
    }
    auto& item = items.emplace_back();
    item.name = name.first;
    item.user = name.second;
    item.log = stored_log_.log();
    item.seq = durable.acknowledged;
    item.bytes = backlog_bytes(durable);
    item.lag = count_lag_(durable.selector(), durable.passed);
  }
}

std::int64_t Durables::backlog_bytes(const std::string& user, const std::string& name) const {
  const auto found = durables_.find({name, user});
  return found == durables_.end() ? 0 : backlog_bytes(found->second);
}

// To spare the store, it goes by what is known once a turn's time is up. That may be too much.
std::int64_t Durables::backlog_bytes(const Durable& durable) const {
  const auto end = stored_log_.end_offset();
  auto offset = durable.offset;
  if (context_.loop.has_time()) {
    context_.loop.spend(kPageSteps / 4);
    offset = end;
    stored_log_.walk(durable.passed, ~Seq{0} - 1, [&](const StoredLog::Stored& stored) {
      offset = stored.offset;
      return false;
    });
  }
  return static_cast<std::int64_t>(end - std::min(end, offset));
}

Fault Durables::admit_by_backlog(const Message& message, Seq head) {
  if (stored_log_.end_offset() - lowest_offset_ > context_.limits.durable_bytes) {
    find_those_over_limit(head);
  }
  for (auto* entry : over_limit_) {
    const auto& [name, durable] = *entry;
    if (durable.yields || context_.loop.now() >= durable.moved_at + kLapseAfter) lapse(*entry);
    // A reload may have raised the limit.
    if (durable.lapsed ||
        stored_log_.end_offset() - durable.offset <= context_.limits.durable_bytes ||
        !durable.selector().matches(message)) {
      continue;
    }
    return Error{Code::full, describe_durable(name) +
                                 " has more than limits/durableBytes unacknowledged; let it "
                                 "catch up, drop it, or raise the limit"};
  }
  return std::nullopt;
}

void Durables::find_those_over_limit(Seq head) {
  if (!context_.loop.has_time()) return;
  skip_unmatched(head);
  const auto end = lowest_offset_ = stored_log_.end_offset();
  over_limit_.clear();
  for (auto& entry : durables_) {
    auto& durable = entry.second;
    if (durable.lapsed) continue;
    durable.over = durable.waiting && end - durable.offset > context_.limits.durable_bytes;
    if (durable.over) {
      over_limit_.push_back(&entry);
    } else {
      lowest_offset_ = std::min(lowest_offset_, durable.offset);
    }
  }
}

void Durables::lapse(Entry& entry) {
  auto& [name, durable] = entry;
  if (std::exchange(durable.lapsed, true)) return;
  durable.missed = true;
  save(entry);
  if (durable.yields) return;  // Or any of a site's users could fill the node's log.
  context_.loop.log(Severity::warning,
                    describe_durable(name) + " in " + describe_domain(context_.id.name) +
                        " is over limits/durableBytes, and has had no ack for an hour; from now "
                        "on it loses its oldest messages");
}

void Durables::forget_those_over_limit() {
  over_limit_.clear();
  lowest_offset_ = 0;
}

bool Durables::make_way(Seq head) {
  if (slowest_unmatched(head) >= std::min(head, stored_log_.next_trim())) return false;
  skip_unmatched(head);
  return true;
}

Seq Durables::trim_limit(Seq head) const {
  const auto lapsed_from = stored_log_.leaving(context_.limits.durable_bytes);
  for (const auto& [name, durable] : durables_) {
    head = std::min(head, std::max(durable.passed, durable.lapsed ? lapsed_from : 0));
  }
  return head;
}

Seq Durables::slowest_unmatched(Seq head) const {
  context_.loop.spend(durables_.size());
  for (const auto& [name, durable] : durables_) {
    if (!durable.waiting) head = std::min(head, durable.passed);
  }
  return head;
}

void Durables::skip_unmatched(Seq head) {
  auto& loop = context_.loop;
  walked_ = slowest_unmatched(head);
  walked_offset_ = 0;
  walk_until_ = loop.spent() + 4 * kPageSteps;
  for (auto& [name, durable] : durables_) durable.walking = !durable.waiting;
  const auto halt_matching = [this](const auto& matching, const Slice& entry) {
    context_.loop.spend(matching.size() / 16);
    for (auto* durable : matching) {
      if (!durable->walking || durable->passed >= entry.seq) continue;
      halt(*durable);
      durable->waiting = true;
    }
  };
  bool reached_head = true;
  stored_log_.walk(walked_, head, [&](StoredLog::Stored stored) {
    for (; !stored.entries.empty(); stored.drop_through(walked_)) {
      if (loop.spent() >= walk_until_) return reached_head = false;
      walked_ = stored.entries.seq - 1;
      walked_offset_ = stored.offset;
      index_.match(stored.entries.sub(0, 1), {}, halt_matching);
      walked_ = stored.entries.seq;
      loop.spend(2 + stored.entries.front().payload.size() / kKiB);
    }
    walked_offset_ = stored.end;
    return true;
  });
  if (reached_head) walked_ = head;
  if (reached_head && walked_offset_ == 0) walked_offset_ = stored_log_.end_offset();
  for (auto& [name, durable] : durables_) {
    if (durable.walking) halt(durable);
  }
}

// One whose query there is no time for stays where it is, and the next piece starts there.
bool Durables::may_try(Durable& durable, std::size_t steps) {
  if (!durable.walking || durable.passed > walked_) return false;
  if (context_.loop.spent() >= walk_until_ + kPageSteps) {
    halt(durable);
    return false;
  }
  context_.loop.spend(steps);
  return true;
}

void Durables::halt(Durable& durable) const {
  durable.walking = false;
  if (durable.passed > walked_) return;
  durable.passed = walked_;
  durable.offset = std::min(std::max(durable.offset, walked_offset_), stored_log_.end_offset());
}

void Durables::save(const Entry& entry) {
  const auto& [name, durable] = entry;
  const DurableRecord record{name.first,           name.second,    durable.selector().text(),
                             durable.acknowledged, durable.passed, durable.missed,
                             durable.lapsed,       durable.yields};
  context_.journal.put(key(name), binary::encode(record));
}

std::string Durables::key(const Name& name) const {
  return context_.prefix + section::kDurables + name.first + '\0' + name.second;
}

}  // namespace blaster
