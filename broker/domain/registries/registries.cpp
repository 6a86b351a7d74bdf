#include "broker/domain/registries/registries.hpp"

#include <fmt/core.h>

#include "broker/base/damage.hpp"
#include "broker/domain/leasing/checks.hpp"
#include "broker/domain/leasing/item_page.hpp"
#include "client/wire/binary.hpp"

namespace blaster::work {
namespace {

constexpr std::size_t kReleasedPerTurn = 512;
constexpr std::size_t kMaxUnregistered = 50'000;  // Memberships, which all go in one turn.
constexpr std::size_t kMaxRunningQueries = 256;
constexpr Millis kPageTime{2000};
constexpr Millis kCountTime{5000};  // Less than an entry node waits for an answer.

struct Totals {
  std::int64_t sets = 0;
  std::int64_t ids = 0;
  std::int64_t memberships = 0;

  static void fields(auto& self, auto&& visit) {
    visit(1, "sets", self.sets);
    visit(2, "ids", self.ids);
    visit(3, "memberships", self.memberships);
  }
};

template <class T>
T stored_or_default(const RecordSource& records, std::string_view key) {
  const auto record = records.get(key);
  return record ? binary::decode<T>(*record) : T{};
}

// What follows `prefix` in the first keys that start with it.
Names suffixes(const RecordSource& records, const std::string& prefix, std::size_t limit) {
  Names found;
  records.scan(starting_with(prefix), [&](std::string_view key, std::string_view /*value*/) {
    found.emplace_back(key.substr(prefix.size()));
    return found.size() < limit;
  });
  return found;
}

}  // namespace

// Changes of memberships, with the counts that follow from them. The journal sees none of them
// before apply(), so one that meets damage or a limit leaves no trace.
class Registries::Edit {
 public:
  explicit Edit(Registries& owner) : owner_{owner}, view_{owner.context_.journal, batch_} {}

  std::optional<RegistryMember> find(const SetMembership& membership) const {
    const auto record = view_.get(keys().member(membership));
    if (!record) return std::nullopt;
    return binary::decode<RegistryMember>(*record);
  }
  Names sets_of(std::string_view registry, std::string_view id, std::size_t limit) const {
    return suffixes(view_, keys().sets_of(registry, id), limit);
  }

  // `was` is what find() gave; an empty `member` ends the membership.
  void set(const SetMembership& membership, const std::optional<RegistryMember>& was,
           const std::optional<RegistryMember>& member) {
    if (was && was->owner.tied()) batch_.erase(keys().held(was->owner, membership));
    if (member) {
      if (!was) count(membership, 1);
      if (!was) batch_.put(keys().by_id(membership), "");
      batch_.put(keys().member(membership), binary::encode(*member));
      if (member->owner.tied()) batch_.put(keys().held(member->owner, membership), "");
    } else {
      batch_.erase(keys().member(membership));
      batch_.erase(keys().by_id(membership));
      count(membership, -1);
    }
  }

  std::int64_t growth() const { return growth_; }

  void apply() {
    auto& journal = owner_.context_.journal;
    for (const auto& [key, totals] : totals_) {
      totals.memberships == 0 ? batch_.erase(key) : batch_.put(key, binary::encode(totals));
    }
    for (const auto& [key, value] : batch_.records()) {
      value ? journal.put(key, *value) : journal.erase(key);
    }
    owner_.memberships_ += growth_;
  }

 private:
  const RegistryKeys& keys() const { return owner_.keys_; }

  Totals& totals(const std::string& key) {
    if (auto* known = find_or_null(totals_, key)) return *known;
    return totals_[key] = stored_or_default<Totals>(view_, key);
  }

  // An id leaves its sets in ascending order, and a scan has to step over each that it has left.
  // Looking at the later sets first keeps that from being done once for every set.
  bool was_last(const SetMembership& membership) const {
    const auto all = starting_with(keys().sets_of(membership.registry, membership.id));
    const auto own = keys().by_id(membership);
    return !view_.first_key({own, all.to}) && !view_.first_key({all.from, own});
  }

  // Called while the membership is absent.
  void count(const SetMembership& membership, int step) {
    auto& registry = totals(keys().totals(membership.registry));
    auto& set = totals(keys().set_size(membership.registry, membership.set));
    const bool alone =
        step > 0 ? sets_of(membership.registry, membership.id, 1).empty() : was_last(membership);
    if (alone) registry.ids += step;
    if (set.memberships == 0 || set.memberships + step == 0) registry.sets += step;
    set.memberships += step;
    registry.memberships += step;
    growth_ += step;
  }

  Registries& owner_;
  WriteBatch batch_;
  Overlay view_;
  std::map<std::string, Totals> totals_;
  std::int64_t growth_ = 0;
};

Registries::Registries(const DomainContext& context) : context_{context}, keys_{context.prefix} {
  for_each_sound(context, starting_with(keys_.totals("")), [this](auto /*key*/, auto value) {
    memberships_ += binary::decode<Totals>(value).memberships;
  });
  for_each_sound(context, starting_with(keys_.ephemeral_owners()), [this](auto key, auto value) {
    const auto incarnation = number_of(key.substr(0, key.size() - sizeof(LeaseOwner::connection)));
    terms_[{incarnation, number_of(key)}] = number_of(value);
  });
}

Reply Registries::register_ids(const Command& command, bool only_missing) {
  const auto& request = command.request;
  const auto owner = request.ephemeral ? LeaseOwner::of(command.caller) : LeaseOwner{};
  if (request.ephemeral && !owner.tied()) {
    return refusal({Code::bad_request,
                    "`ephemeral` ids last as long as a connection; register them over WebSocket"});
  }
  if (auto fault = context_.journal.check_free_space()) return refusal(std::move(*fault));
  Edit edit{*this};
  for (const auto& id : request.ids) {
    const SetMembership membership{request.registry, request.set, id};
    const auto was = edit.find(membership);
    if (was && only_missing) continue;
    edit.set(membership, was,
             RegistryMember{request.value || !was ? request.value : was->value, owner});
  }
  const auto allowed = static_cast<std::int64_t>(context_.limits.registry_ids);
  if (edit.growth() > 0 && memberships_ + edit.growth() > allowed) {
    return refusal({Code::full, fmt::format("the registries of domain '{}' hold {} ids; unregister "
                                            "some, or raise limits/registryIds",
                                            context_.id.name, memberships_)});
  }
  edit.apply();
  Reply reply;
  reply.added = edit.growth();
  if (owner.tied()) reply.body = binary::encode(EphemeralOwner{owner.connection, term_of(owner)});
  return reply;
}

std::uint64_t Registries::term_of(const LeaseOwner& owner) {
  auto& term = terms_[owner];
  if (term == 0) {
    term = context_.loop.random() | 1;
    context_.journal.put(keys_.ephemeral_owner(owner), numbered("", term));
  }
  return term;
}

Reply Registries::unregister_ids(const Request& request) {
  Edit edit{*this};
  std::map<std::string_view, Names> leaving;  // The sets, by id.
  std::size_t total = 0;
  for (const auto& id : request.ids) {
    const auto [place, fresh] = leaving.try_emplace(id);
    if (!fresh) continue;
    place->second = request.set.empty() ? edit.sets_of(request.registry, id, kMaxUnregistered + 1)
                                        : Names{request.set};
    total += place->second.size();
    if (total > kMaxUnregistered) {
      return refusal({Code::too_large, fmt::format("these ids have more than {} memberships; "
                                                   "unregister fewer at a time, or name a `set`",
                                                   kMaxUnregistered)});
    }
  }
  Reply reply;
  reply.removed = 0;
  for (const auto& [id, sets] : leaving) {
    const auto before = edit.growth();
    for (const auto& set : sets) {
      const SetMembership membership{request.registry, set, id};
      if (const auto was = edit.find(membership)) edit.set(membership, was, std::nullopt);
    }
    if (edit.growth() != before) ++*reply.removed;
  }
  edit.apply();
  return reply;
}

Fault Registries::remove(const Request& request) {
  const auto key = keys_.totals(request.registry);
  Totals totals;  // A damaged one was not counted at the start.
  try {
    totals = stored_or_default<Totals>(context_.journal, key);
    if (totals.memberships == 0) return std::nullopt;
  } catch (const Damaged&) {
    if (!request.force) throw;
  }
  if (!request.force) {
    return Error{
        Code::conflict,
        fmt::format("registry '{}' still holds {} ids; pass `force` to delete them with it",
                    request.registry, totals.ids)};
  }
  for (auto& range : keys_.contents(request.registry)) context_.journal.clear(std::move(range));
  context_.journal.erase(key);
  memberships_ -= totals.memberships;
  return std::nullopt;
}

Reply Registries::list(const Command& command) const {
  const auto head = keys_.totals("").size();
  const auto names = command.names();
  ItemPage page{command.request};
  for (const auto prefix : names.prefixes()) {
    auto rest = starting_with(keys_.totals(prefix));
    rest.from = std::max(rest.from, keys_.totals(command.request.page) + '\0');
    if (rest.from >= rest.to) continue;
    context_.journal.scan(rest, [&](std::string_view key, std::string_view value) {
      if (!names.admits(key.substr(head))) return true;
      auto* item = page.add(key.substr(head));
      if (item == nullptr) return false;
      const auto totals = binary::decode<Totals>(value);
      item->sets = totals.sets;
      item->ids = totals.ids;
      return true;
    });
  }
  return page.take();
}

void Registries::query(const Request& request, Responder respond) {
  if (queries_.size() >= kMaxRunningQueries) {
    return respond(refusal(
        {Code::unavailable, fmt::format("{} long queries are running in domain '{}'; try again",
                                        queries_.size(), context_.id.name)}));
  }
  advance({std::make_unique<Search>(context_.journal, keys_, request), std::move(respond),
           context_.loop.now()});
}

void Registries::query_turn() {
  auto query = std::move(queries_.front());
  queries_.pop_front();
  if (!queries_.empty()) query_timer_.soon();
  if (!query.respond.abandoned()) advance(std::move(query));
}

void Registries::advance(Query query) {
  auto& search = *query.search;
  const auto taken = context_.loop.now() - query.started;
  Reply reply;
  try {
    if (search.run_turn() || (!search.counts() && taken > kPageTime)) {
      reply = std::move(search).reply();
    } else if (taken > kCountTime) {
      reply = refusal({Code::too_large,
                       "counting this query takes too long; narrow it, or page through its ids"});
    } else {
      queries_.push_back(std::move(query));
      return query_timer_.soon();
    }
  } catch (const Damaged& damage) {
    reply = refusal(report_damage(context_, damage));
  }
  context_.answer(std::move(query.respond), std::move(reply));
}

void Registries::release(const LeaseOwnerRange& owners) {
  const bool idle = releasing_.empty();
  for (auto at = terms_.lower_bound(owners.first); at != terms_.end() && owners.contains(at->first);
       ++at) {
    releasing_.insert(at->first);
  }
  if (idle && !releasing_.empty()) release_turn();
}

void Registries::release_turn() {
  const auto owner = *releasing_.begin();
  bool finished = true;
  try {
    finished = release_some(owner);
  } catch (const Damaged& damage) {
    report_damage(context_, damage);
  }
  if (finished) {
    context_.journal.erase(keys_.ephemeral_owner(owner));
    terms_.erase(owner);
    releasing_.erase(owner);
  }
  if (!releasing_.empty()) release_timer_.soon();
}

// Deleting a registry leaves the owners' lists as they were, so each entry is checked.
bool Registries::release_some(const LeaseOwner& owner) {
  const auto prefix = keys_.held_by(owner);
  const auto held = suffixes(context_.journal, prefix, kReleasedPerTurn);
  Edit edit{*this};
  for (const std::string_view names : held) {
    const auto first = names.find('\0');
    const auto last = names.rfind('\0');
    const SetMembership membership{
        names.substr(0, first), names.substr(first + 1, last - first - 1), names.substr(last + 1)};
    std::optional<RegistryMember> was;
    try {
      was = edit.find(membership);
    } catch (const Damaged& damage) {
      report_damage(context_, damage);
    }
    if (was && was->owner == owner) edit.set(membership, was, std::nullopt);
  }
  edit.apply();
  for (const auto& names : held) context_.journal.erase(prefix + names);
  return held.size() < kReleasedPerTurn;
}

std::vector<EphemeralOwner> Registries::ephemeral_owners(std::uint64_t incarnation) const {
  std::vector<EphemeralOwner> found;
  for (auto at = terms_.lower_bound({incarnation, 0});
       at != terms_.end() && at->first.incarnation == incarnation; ++at) {
    found.push_back({at->first.connection, at->second});
  }
  return found;
}

std::set<std::uint64_t> Registries::incarnations() const {
  std::set<std::uint64_t> found;
  for (const auto& term : terms_) found.insert(term.first.incarnation);
  return found;
}

}  // namespace blaster::work
