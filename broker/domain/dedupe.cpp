#include "broker/domain/dedupe.hpp"

#include "broker/base/damage.hpp"

namespace blaster {
namespace {

constexpr char kScoped = 0x40;  // Added to the op, in the first byte of a key.

std::string scoped_key(const Message& write) {
  const auto& envelope = *write.envelope;
  const std::string_view target = envelope.op == Op::send ? envelope.to : write.topic;
  std::string key(3 + envelope.sender.size() + target.size() + write.dedupe.size(), '\0');
  key[0] = static_cast<char>(static_cast<char>(envelope.op) | kScoped);
  put_text(put_text(put_text(&key[1], envelope.sender) + 1, target) + 1, write.dedupe);
  return key;
}

std::string unscoped_key(const Message& write) {
  const auto& envelope = *write.envelope;
  return (static_cast<char>(envelope.op) + envelope.sender + '\0').append(write.dedupe);
}

}  // namespace

Dedupe::Dedupe(const DomainContext& context)
    : context_{context}, prefix_{context.prefix + section::kDedupe} {
  for_each_sound(context, starting_with(prefix_), [this](auto key, auto value) {
    for (auto& entry : binary::decode<Run>(value).entries) {
      has_unscoped_ |= (entry.key[0] & kScoped) == 0;
      by_key_.erase(entry.key);  // It was forgotten, and then used again.
      add(std::move(entry));
    }
    saved_ = added_ = number_of(key);
  });
}

std::optional<WriteResult> Dedupe::find(const Message& write) const {
  if (const auto numbered = ProducerNumber::parse(write.dedupe)) {
    return producers_.find(write.envelope->sender, *numbered);
  }
  const auto* entry = find_or_default(by_key_, scoped_key(write));
  if (entry == nullptr) entry = unscoped_entry(write);
  if (entry == nullptr) return std::nullopt;
  return WriteResult{.seq = entry->seq, .job = entry->job};
}

const Dedupe::Entry* Dedupe::unscoped_entry(const Message& write) const {
  return has_unscoped_ ? find_or_default(by_key_, unscoped_key(write)) : nullptr;
}

bool Dedupe::remember(const Message& write, Seq seq, const std::string& job) {
  const auto numbered = ProducerNumber::parse(write.dedupe);
  const bool is_new = numbered
                          ? producers_.add(write.envelope->sender, *numbered, seq, job)
                          : unscoped_entry(write) == nullptr && add({scoped_key(write), seq, job});
  if (!is_new) return false;
  if (write.envelope->persistent) {
    save_soon();
  } else {
    save_timer_.by(context_.loop.now() + Millis{1000});
  }
  return true;
}

bool Dedupe::add(Entry entry) {
  const auto& added = entries_.emplace_back(std::move(entry));
  if (!by_key_.emplace(added.key, &added).second) {
    entries_.pop_back();
    return false;
  }
  ++added_;
  for (; entries_.size() > context_.limits.dedupe_keys; entries_.pop_front()) {
    const auto found = by_key_.find(entries_.front().key);
    if (found != by_key_.end() && found->second == &entries_.front()) by_key_.erase(found);
  }
  return true;
}

void Dedupe::save_soon() {
  if (std::exchange(saving_, true)) return;
  context_.journal.before_commit(lifetime_.guard([this] { save(); }));
}

void Dedupe::save() {
  saving_ = false;
  save_timer_.cancel();
  producers_.save();
  constexpr std::uint64_t kRun = 1000;
  const auto first = added_ - entries_.size();
  for (saved_ = std::max(saved_, first); saved_ < added_;) {
    const auto from = entries_.begin() + static_cast<std::ptrdiff_t>(saved_ - first);
    const auto count = std::min(kRun, added_ - saved_);
    saved_ += count;
    const Run run{{from, from + static_cast<std::ptrdiff_t>(count)}};
    context_.journal.put(numbered(prefix_, saved_), binary::encode(run));
  }
  if (first < cleared_ + kRun) return;
  context_.journal.clear({prefix_, numbered(prefix_, first + 1)});
  cleared_ = first;
}

}  // namespace blaster
