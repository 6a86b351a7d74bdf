#include "broker/domain/dedupe.hpp"

namespace blaster {
namespace {

std::string dedupe_key(const Message& write) {
  const auto& envelope = *write.envelope;
  std::string key(2 + envelope.sender.size() + write.dedupe.size(), '\0');
  key[0] = static_cast<char>(envelope.op);
  put_text(put_text(&key[1], envelope.sender) + 1, write.dedupe);
  return key;
}

}  // namespace

Dedupe::Dedupe(const DomainContext& context)
    : context_{context}, prefix_{context.prefix + section::kDedupe} {
  context.journal.for_each(starting_with(prefix_),
                           [&](std::string_view key, std::string_view value) {
                             for (auto& entry : binary::decode<Run>(value).entries) {
                               by_key_.erase(entry.key);  // It was forgotten, and then used again.
                               add(std::move(entry));
                             }
                             saved_ = added_ = number_of(key);
                           });
}

std::optional<WriteResult> Dedupe::find(const Message& write) const {
  const auto* entry = find_or_default(by_key_, dedupe_key(write));
  if (entry == nullptr) return std::nullopt;
  return WriteResult{.seq = entry->seq, .job = entry->job};
}

bool Dedupe::remember(const Message& write, Seq seq, const std::string& job) {
  if (!add({dedupe_key(write), seq, job})) return false;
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
