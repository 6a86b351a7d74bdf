#include "broker/domain/dedupe.hpp"

#include "client/wire/binary.hpp"

namespace blaster {
namespace {

std::string dedupe_key(const Message& write) {
  const auto& envelope = *write.envelope;
  return static_cast<char>(envelope.op) + envelope.sender + '\0' + write.dedupe;
}

}  // namespace

Dedupe::Dedupe(const DomainContext& context)
    : context_{context},
      prefix_{context.prefix + section::kDedupe},
      save_timer_{context.loop, [this] { save_soon(); }} {
  context.journal.scan(starting_with(prefix_), [&](std::string_view key, std::string_view value) {
    for (auto& entry : binary::decode<Run>(value).entries) add(std::move(entry));
    saved_ = added_ = number_of(key);
    return true;
  });
}

std::optional<WriteResult> Dedupe::find(const Message& write) const {
  const auto found = by_key_.find(dedupe_key(write));
  if (found == by_key_.end()) return std::nullopt;
  return WriteResult{.seq = found->second->seq, .job = found->second->job};
}

void Dedupe::remember(const Message& write, const WriteResult& outcome) {
  add({dedupe_key(write), outcome.seq, outcome.job});
  if (write.envelope->persistent) {
    save_soon();
  } else {
    save_timer_.by(context_.loop.now() + Millis{1000});
  }
}

void Dedupe::add(Entry entry) {
  ++added_;
  const auto& added = entries_.emplace_back(std::move(entry));
  by_key_.erase(added.key);
  by_key_.emplace(added.key, &added);
  for (; entries_.size() > context_.limits.dedupe_keys; entries_.pop_front()) {
    const auto found = by_key_.find(entries_.front().key);
    if (found != by_key_.end() && found->second == &entries_.front()) by_key_.erase(found);
  }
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
