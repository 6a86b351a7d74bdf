#include "broker/domain/producers.hpp"

#include <algorithm>
#include <charconv>

#include "broker/base/damage.hpp"

namespace blaster {
namespace {

constexpr std::size_t kProducerBytes = 16;
constexpr std::size_t kMaxNumberDigits = 18;
constexpr std::size_t kKeptProducers = 100'000;
constexpr std::size_t kKeptStretches = 100'000;  // Of ranges, and as many of results.
constexpr std::size_t kLeastShare = 2;
constexpr std::size_t kSpareLogWeight = 16'384;
constexpr std::size_t kProducersPerRecord = 1000;

std::string name_of_producer(std::string_view user, const ProducerNumber& write) {
  return std::string{write.producer}.append(user);
}

// Cuts the longest of the producers' maps to one length, so that a busy one takes from no other.
void trim_to_fair_share(const auto& producers, auto member) {
  const auto total_with = [&](std::size_t share) {
    std::size_t total = 0;
    for (const auto* entry : producers) total += std::min(share, (entry->second.*member).size());
    return total;
  };
  auto share = kKeptStretches;
  while (share / 2 >= kLeastShare && total_with(share) > kKeptStretches) share /= 2;
  for (auto* entry : producers) {
    auto& map = entry->second.*member;
    if (map.size() > share) map.erase(map.begin(), std::next(map.begin(), map.size() - share));
  }
}

}  // namespace

std::optional<ProducerNumber> ProducerNumber::parse(std::string_view key) {
  constexpr auto kHead = kProducerBytes + 2;
  if (key.size() <= kHead || key.size() > kHead + kMaxNumberDigits || key[0] != '~' ||
      key[kHead - 1] != '~' || key[kHead] == '0') {
    return std::nullopt;
  }
  ProducerNumber parsed{key.substr(1, kProducerBytes)};
  const auto* const end = key.data() + key.size();
  if (std::from_chars(key.data() + kHead, end, parsed.number).ptr != end) return std::nullopt;
  return parsed;
}

bool Producers::Stretch::absorb(const Stretch& next) {
  if (first + count != next.first || !job.empty() || !next.job.empty() ||
      next.seq != (seq == 0 ? 0 : seq + count)) {
    return false;
  }
  count += next.count;
  return true;
}

bool Producers::Producer::has(std::uint64_t number) const {
  const auto after = ranges.upper_bound(number);
  return after != ranges.begin() && number < std::prev(after)->second;
}

void Producers::Producer::add(const Stretch& stretch) {
  auto end = stretch.first + stretch.count;
  auto after = ranges.upper_bound(stretch.first);
  for (; after != ranges.end() && after->first <= end; after = ranges.erase(after)) {
    end = std::max(end, after->second);
  }
  if (after != ranges.begin() && std::prev(after)->second >= stretch.first) {
    std::prev(after)->second = std::max(std::prev(after)->second, end);
  } else {
    ranges.emplace_hint(after, stretch.first, end);
  }
  if (stretch.seq == 0 && stretch.job.empty()) return;
  if (results.empty() || !results.rbegin()->second.absorb(stretch)) {
    results.insert_or_assign(stretch.first, stretch);
  }
}

Producers::Producers(const DomainContext& context)
    : context_{context}, prefix_{context.prefix + section::kProducers} {
  for_each_sound(context, starting_with(prefix_), [this](auto key, auto value) {
    for (const auto& change : binary::decode<Changes>(value).changes) {
      apply(change);
      log_weight_ += change.stretches.size();
    }
    ++log_weight_;
    next_record_ = number_of(key) + 1;
  });
}

void Producers::apply(const Change& change) {
  auto& producer = producers_[change.name];
  producer.last_use = ++uses_;
  for (const auto& stretch : change.stretches) producer.add(stretch);
}

std::optional<WriteResult> Producers::find(std::string_view user,
                                           const ProducerNumber& write) const {
  const auto* producer = find_or_null(producers_, name_of_producer(user, write));
  if (producer == nullptr || !producer->has(write.number)) return std::nullopt;
  const auto after = producer->results.upper_bound(write.number);
  if (after == producer->results.begin()) return WriteResult{};
  const auto& stretch = std::prev(after)->second;
  const auto offset = write.number - stretch.first;
  if (offset >= stretch.count) return WriteResult{};
  return WriteResult{.seq = stretch.seq, .job = stretch.job}.after(offset);
}

bool Producers::add(std::string_view user, const ProducerNumber& write, Seq seq,
                    const std::string& job) {
  auto& changes = unsaved_.changes;
  const std::string_view name = current_ != nullptr ? changes.back().name : std::string_view{};
  if (!name.starts_with(write.producer) || name.substr(kProducerBytes) != user) {
    current_ = &producers_[changes.emplace_back(Change{name_of_producer(user, write)}).name];
    current_->last_use = ++uses_;
  }
  if (current_->has(write.number)) return false;
  const Stretch stretch{write.number, 1, seq, job};
  current_->add(stretch);
  auto& stretches = changes.back().stretches;
  if (stretches.empty() || !stretches.back().absorb(stretch)) stretches.push_back(stretch);
  return true;
}

void Producers::save() {
  current_ = nullptr;
  write_unsaved();
  if (log_weight_ > 2 * state_weight_ + kSpareLogWeight) compact();
}

void Producers::write_unsaved() {
  if (unsaved_.changes.empty()) return;
  context_.journal.put(numbered(prefix_, next_record_++), binary::encode(unsaved_));
  ++log_weight_;
  for (const auto& change : unsaved_.changes) log_weight_ += change.stretches.size();
  unsaved_.changes.clear();
}

// Returns those that are left, the longest unused first.
std::vector<Producers::Table::value_type*> Producers::trim() {
  std::vector<Table::value_type*> kept;
  kept.reserve(producers_.size());
  for (auto& entry : producers_) kept.push_back(&entry);
  std::ranges::sort(kept, {}, [](const auto* entry) { return entry->second.last_use; });
  const auto first_kept = kept.end() - std::min<std::ptrdiff_t>(std::ssize(kept), kKeptProducers);
  for (auto at = kept.begin(); at != first_kept; ++at) {
    producers_.erase(producers_.find((*at)->first));
  }
  kept.erase(kept.begin(), first_kept);
  trim_to_fair_share(kept, &Producer::ranges);
  trim_to_fair_share(kept, &Producer::results);
  return kept;
}

void Producers::compact() {
  context_.journal.clear(starting_with(prefix_));
  log_weight_ = 0;
  for (const auto* entry : trim()) {
    auto& stretches = unsaved_.changes.emplace_back(Change{entry->first}).stretches;
    for (const auto& [first, end] : entry->second.ranges) stretches.push_back({first, end - first});
    for (const auto& result : entry->second.results) stretches.push_back(result.second);
    if (unsaved_.changes.size() == kProducersPerRecord) write_unsaved();
  }
  write_unsaved();
  state_weight_ = log_weight_;
}

}  // namespace blaster
