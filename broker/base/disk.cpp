#include "broker/base/disk.hpp"

namespace blaster {
namespace {

constexpr std::size_t kRecordOverhead = 128;

// The parts of `range` that none of `holes` covers, ascending.
std::vector<KeyRange> without(const KeyRange& range, const WriteBatch::Ranges& holes) {
  std::vector<KeyRange> parts;
  auto from = range.from;
  for (auto hole = holes.upper_bound(from); hole != holes.end() && hole->from < range.to; ++hole) {
    if (from < hole->from) parts.push_back({from, hole->from});
    from = hole->to;
  }
  if (from < range.to) parts.push_back({from, range.to});
  return parts;
}

}  // namespace

void WriteBatch::put(std::string key, std::string value) {
  bytes_ += key.size() + value.size() + kRecordOverhead;
  records_.insert_or_assign(std::move(key), std::move(value));
}

void WriteBatch::erase(std::string key) {
  bytes_ += key.size() + kRecordOverhead;
  records_.insert_or_assign(std::move(key), std::nullopt);
}

void WriteBatch::clear(KeyRange range) {
  if (range.from >= range.to) return;
  bytes_ += range.from.size() + range.to.size() + kRecordOverhead;
  records_.erase(records_.lower_bound(range.from), records_.lower_bound(range.to));
  auto other = cleared_.lower_bound(range.from);
  for (; other != cleared_.end() && other->from <= range.to; other = cleared_.erase(other)) {
    range = {std::min(range.from, other->from), std::max(range.to, other->to)};
  }
  cleared_.insert(other, std::move(range));
}

bool WriteBatch::touches(std::string_view key) const {
  const auto range = cleared_.upper_bound(key);
  return records_.contains(key) || (range != cleared_.end() && range->contains(key));
}

std::optional<std::string> RecordSource::first_key(const KeyRange& range) const {
  std::optional<std::string> first;
  scan(range, [&](std::string_view key, std::string_view /*value*/) {
    first = key;
    return false;
  });
  return first;
}

void Fetch::leave_out(const WriteBatch& batch) {
  std::erase_if(keys, [&](const std::string& key) { return batch.touches(key); });
}

std::optional<std::string> Overlay::get(std::string_view key) const {
  if (const auto* own = find_or_null(batch_.records(), key)) return *own;
  return batch_.touches(key) ? std::nullopt : base_.get(key);
}

void Overlay::scan(const KeyRange& range, const Visitor& visit) const {
  if (batch_.empty()) return base_.scan(range, visit);
  auto next = batch_.records().lower_bound(range.from);
  const auto end = batch_.records().end();
  bool going = true;
  const auto visit_own_before = [&](std::string_view key) {
    for (; going && next != end && next->first < key; ++next) {
      if (const auto& value = next->second) going = visit(next->first, *value);
    }
  };
  // Damage beside the range is told last, as DamagedRecord promises.
  std::exception_ptr beside;
  for (const auto& part : without(range, batch_.cleared())) {
    try {
      base_.scan(part, [&](std::string_view key, std::string_view value) {
        visit_own_before(key);
        if (going && (next == end || next->first != key)) going = visit(key, value);
        return going;
      });
    } catch (const DamagedRecord& damage) {
      if (part.contains(damage.key())) {
        visit_own_before(damage.key());
        throw;
      }
      if (!range.contains(damage.key())) beside = std::current_exception();
    }
    if (!going) break;
  }
  visit_own_before(range.to);
  if (beside) std::rethrow_exception(beside);
}

}  // namespace blaster
