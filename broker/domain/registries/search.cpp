#include "broker/domain/registries/search.hpp"

#include "broker/domain/leasing/checks.hpp"
#include "client/wire/binary.hpp"

namespace blaster::work {
namespace {

constexpr std::size_t kEffortPerTurn = 16'384;  // Records read and terms visited.
constexpr std::size_t kReadAhead = 64;

// A value of the other type than a bound lies outside the range.
bool in_order(const Scalar& low, const Scalar& high) {
  if (low.number && high.number) return *low.number <= *high.number;
  return low.text && high.text && *low.text <= *high.text;
}

}  // namespace

Search::Search(const RecordSource& records, const RegistryKeys& keys, const Request& request)
    : records_{records},
      root_{compile(*request.where, keys, request.registry)},
      counts_{request.count.value_or(0) != 0},
      limit_{static_cast<std::size_t>(request.limit.value_or(kDefaultLimit))},
      position_{request.page} {
  if (bounded(root_)) return;
  Term everyone{.cursor = &cursors_.emplace_back(Cursor{keys.ids(request.registry)})};
  root_ = Term{.kind = Where::Kind::all, .operands = {std::move(everyone), std::move(root_)}};
}

Search::Term Search::compile(const Where& where, const RegistryKeys& keys,
                             const std::string& registry) {
  Term term{where.kind, where.from, where.to};
  if (where.kind == Where::Kind::set) {
    term.cursor = &cursors_.emplace_back(Cursor{keys.members(registry, where.set)});
  }
  for (const auto& operand : where.operands) {
    term.operands.push_back(compile(operand, keys, registry));
  }
  return term;
}

// Whether all that the term matches is in a set that it names.
bool Search::bounded(const Term& term) {
  const auto& operands = term.operands;
  if (term.kind == Where::Kind::all) return std::ranges::any_of(operands, bounded);
  return term.kind != Where::Kind::none && std::ranges::all_of(operands, bounded);
}

// The cursor's first entry at or after the position.
const Search::Entry* Search::seek(Cursor& cursor) {
  while (cursor.at < cursor.read.size() && cursor.read[cursor.at].id < position_) ++cursor.at;
  if (cursor.at == cursor.read.size() && !cursor.ended) {
    cursor.read.clear();
    cursor.at = 0;
    records_.scan(
        {cursor.prefix + position_, starting_with(cursor.prefix).to},
        [&](std::string_view key, std::string_view value) {
          key.remove_prefix(cursor.prefix.size());
          cursor.read.push_back({std::string{key.substr(0, key.find('\0'))}, std::string{value}});
          return cursor.read.size() < kReadAhead;
        });
    cursor.ended = cursor.read.size() < kReadAhead;
    effort_ += cursor.read.size();
  }
  return cursor.at < cursor.read.size() ? &cursor.read[cursor.at] : nullptr;
}

// The term matches nothing from the position up to this id; null if it matches nothing more.
const std::string* Search::candidate(const Term& term) {
  ++effort_;
  if (term.kind == Where::Kind::none) return &position_;
  if (term.kind == Where::Kind::set) {
    const auto* entry = seek(*term.cursor);
    return entry != nullptr ? &entry->id : nullptr;
  }
  const bool all = term.kind == Where::Kind::all;
  const std::string* chosen = nullptr;
  for (const auto& operand : term.operands) {
    const auto* id = candidate(operand);
    if (id == nullptr && all) return nullptr;
    if (id != nullptr && (chosen == nullptr || (all ? *id > *chosen : *id < *chosen))) chosen = id;
  }
  return chosen;
}

bool Search::matches(const Term& term) {
  ++effort_;
  const auto& operands = term.operands;
  const auto match = [this](const Term& operand) { return matches(operand); };
  if (term.kind == Where::Kind::all) return std::ranges::all_of(operands, match);
  if (term.kind == Where::Kind::any) return std::ranges::any_of(operands, match);
  if (term.kind == Where::Kind::none) return !matches(operands.front());
  const auto* entry = seek(*term.cursor);
  if (entry == nullptr || entry->id != position_) return false;
  if (!term.from && !term.to) return true;
  const auto value = binary::decode<RegistryMember>(entry->member).value;
  return value && (!term.from || in_order(*term.from, *value)) &&
         (!term.to || in_order(*value, *term.to));
}

void Search::accept() {
  ++count_;
  if (counts_) return;
  page_full_ = ids_.size() == limit_ || bytes_ >= kPageBytes;
  if (page_full_) return;
  bytes_ += position_.size();
  ids_.push_back(position_);
}

bool Search::run_turn() {
  for (auto& cursor : cursors_) cursor = Cursor{std::move(cursor.prefix)};
  // Filling the cursors is not counted, or a wide query would do little else.
  const auto allowed = kEffortPerTurn + cursors_.size() * kReadAhead;
  for (effort_ = 0; effort_ < allowed;) {
    const auto* id = candidate(root_);
    ended_ = id == nullptr;
    if (ended_) return true;
    if (id != &position_) position_ = *id;
    if (matches(root_)) accept();
    if (page_full_) return true;
    position_ += '\x01';  // The least id after it, since none holds a NUL.
  }
  return false;
}

Reply Search::reply() && {
  Reply reply;
  if (counts_) {
    reply.count = count_;
    return reply;
  }
  reply.ids = std::move(ids_);
  if (!ended_) reply.next = std::move(position_);
  return reply;
}

}  // namespace blaster::work
