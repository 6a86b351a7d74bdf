#include "broker/replica/replica_log.hpp"

#include <cassert>

#include "client/wire/binary.hpp"

namespace blaster::replica {
namespace {

constexpr std::size_t kEntryOverhead = 128;

// Bytes that pass their checksum and still do not parse are damage like any other.
auto parse_stored(auto&& parse) try { return parse(); } catch (const binary::Malformed& error) {
  throw Damaged{std::string{"the group's log cannot be read: "} + error.what()};
}

}  // namespace

void ReplicaLog::load() {
  load_claims();
  if (const auto bytes = journal_.get(prefix_ + 's')) {
    saved_ = parse_stored([&] { return binary::decode<Saved>(*bytes); });
  }
  committed_ = saved_.applied;
  load_entries();
}

void ReplicaLog::load_claims() {
  journal_.for_each(starting_with(prefix_ + 'c'), [&](std::string_view, std::string_view value) {
    const auto claim = parse_stored([&] { return binary::decode<Claim>(value); });
    claims_[claim.prefix] = claim;
  });
  knows_claims_ = true;
}

void ReplicaLog::load_entries() {
  const auto take = [&](std::string_view key, std::string_view entry) {
    if (number_of(key) != last().index + 1) throw Damaged{"the group's log has a hole"};
    remember(parse_stored([&] { return head_of(entry).term; }), entry.size());
    if (last().index > applied()) unapplied_.emplace_back(entry);
  };
  journal_.for_each(starting_with(prefix_ + 'l'), take);
  if (last().index < applied()) throw Damaged{"the end of the group's log is missing"};
}

std::optional<EntryId> ReplicaLog::id_at(Index index) const {
  if (index < base().index || index > last().index) return std::nullopt;
  if (index == base().index) return base();
  return EntryId{entries_[index - base().index - 1].term, index};
}

std::string ReplicaLog::entry(Index index) const {
  if (index > applied()) return unapplied_[index - applied() - 1];
  auto stored = journal_.get(key_of(index));
  if (!stored) throw Damaged{"an entry of the group's log is missing"};
  return std::move(*stored);
}

void ReplicaLog::append(Term term, std::string entry) {
  remember(term, entry.size());
  journal_.put(key_of(last().index), entry);
  unapplied_.push_back(std::move(entry));
  touch();
}

void ReplicaLog::remember(Term term, std::size_t size) {
  entries_.push_back({term, size + kEntryOverhead});
  bytes_ += entries_.back().bytes;
}

void ReplicaLog::truncate_after(Index index) {
  assert(index >= committed_);
  journal_.clear({key_of(index + 1), key_of(last().index + 1)});
  while (last().index > index) {
    bytes_ -= entries_.back().bytes;
    entries_.pop_back();
    unapplied_.pop_back();
  }
}

void ReplicaLog::apply() {
  for (; saved_.applied < committed_; ++saved_.applied) {
    const auto head = head_of(unapplied_.front());
    for (const auto& claim : head.claims) put_claim(claim);
    for (const auto& prefix : head.released) release(prefix);
    write_changes(unapplied_.front(), journal_);
    unapplied_.pop_front();
    touch();
  }
}

std::size_t ReplicaLog::unapplied_bytes() const {
  std::size_t total = 0;
  for (const auto& entry : unapplied_) total += entry.size();
  return total;
}

void ReplicaLog::begin_install(EntryId id, const Claims& claims) {
  restart_at(id);
  ClaimMap ending = claims_;
  for (const auto& claim : claims) ending.erase(claim.prefix);
  for (const auto& [prefix, claim] : ending) release(prefix);
  journal_.clear(starting_with(prefix_ + 'c'));
  for (const auto& claim : claims) put_claim(claim);
  knows_claims_ = true;
}

void ReplicaLog::finish_install() {
  saved_.partial = false;
  touch();
  after_sync([this] {
    erase_damage_beside(prefix_);
    for (const auto& [prefix, claim] : claims_) erase_damage_beside(prefix);
  });
}

// Reads take a damaged key beside their range for one of their own. No snapshot replaces it, so the
// member would ask for another at each start, and never lead.
void ReplicaLog::erase_damage_beside(const std::string& prefix) {
  const auto own = starting_with(prefix);
  for (const auto& edge : {own.from, own.to}) {
    try {
      disk().first_key({edge, edge});
    } catch (const DamagedRecord& damage) {
      if (!own.contains(damage.key())) journal_.erase(damage.key());
    } catch (const Damaged&) {
      // A broken page, which the next start mends.
    }
  }
}

void ReplicaLog::dissolve(WriteBatch& batch) {
  for (const auto& entry : unapplied_) write_changes(entry, batch);
  batch.clear(starting_with(prefix_));
  batch.put(prefix_ + 's', binary::encode(Saved{.salt = loop_.random()}));
}

void ReplicaLog::restart_at(EntryId id) {
  journal_.clear(starting_with(prefix_ + 'l'));
  entries_.clear();
  unapplied_.clear();
  bytes_ = 0;
  saved_.base = id;
  saved_.applied = committed_ = id.index;
  saved_.partial = true;
  touch();
}

bool ReplicaLog::clashes(const Claim& claim) const {
  if (!knows_claims_ || claims_.contains(claim.prefix) || claim.source == disk().identity()) {
    return false;
  }
  try {
    return journal_.first_key(starting_with(claim.prefix)).has_value();
  } catch (const Damaged&) {
    return true;
  }
}

void ReplicaLog::put_claim(const Claim& claim) {
  claims_[claim.prefix] = claim;
  journal_.put(prefix_ + 'c' + claim.prefix, binary::encode(claim));
}

// The records stay, as the node's own, unless they are half of somebody else's.
void ReplicaLog::release(const std::string& prefix) {
  const auto found = claims_.find(prefix);
  if (found == claims_.end()) return;
  if (found->second.importing && found->second.source != disk().identity()) {
    journal_.clear(starting_with(prefix));
  }
  journal_.erase(prefix_ + 'c' + prefix);
  claims_.erase(found);
}

void ReplicaLog::trim() {
  const auto first = base().index + 1;
  while (can_trim()) {
    saved_.base = {entries_.front().term, base().index + 1};
    bytes_ -= entries_.front().bytes;
    entries_.pop_front();
  }
  if (base().index >= first) journal_.clear({key_of(first), key_of(base().index + 1)});
}

void ReplicaLog::touch() {
  if (std::exchange(touched_, true)) return;
  journal_.before_commit([this] {
    apply();
    trim();
    journal_.put(prefix_ + 's', binary::encode(saved_));
    touched_ = false;
  });
}

}  // namespace blaster::replica
