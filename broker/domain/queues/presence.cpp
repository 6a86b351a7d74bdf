#include "broker/domain/queues/presence.hpp"

namespace blaster::work {
namespace {

constexpr int kRoundsOfGrace = 10;

}  // namespace

Presence::Presence(const DomainContext& context, Vanished vanished)
    : context_{context}, vanished_{std::move(vanished)}, round_{context.loop, [this] {
                                                                  count_round();
                                                                }} {}

std::uint64_t Presence::heard(std::uint64_t entry) {
  auto& known = entries_[entry];
  if (known.acquaintance == 0) known.acquaintance = context_.loop.random() | 1;
  known.silent_rounds = 0;
  known.heirs.clear();
  if (!round_.armed()) round_.after(Duration{context_.grace} / kRoundsOfGrace);
  return known.acquaintance;
}

void Presence::name_heir(std::uint64_t entry, const Heir& heir) {
  const auto found = entries_.find(entry);
  if (found != entries_.end()) found->second.heirs.insert(heir);
}

void Presence::drop_heirs(const HolderRange& holders) {
  for (auto& entry : entries_) {
    auto& heirs = entry.second.heirs;
    auto next = heirs.lower_bound({holders.first});
    while (next != heirs.end() && holders.contains(next->holder)) next = heirs.erase(next);
  }
}

Fault Presence::set_workers(std::uint64_t entry, const WorkerCount& count) {
  auto& workers = entries_.at(entry).workers;
  workers.erase(count.queue);
  if (count.workers <= 0) return std::nullopt;
  if (workers.size() >= context_.limits.queues || count.queue.size() > kMaxNameBytes ||
      count.workers > std::numeric_limits<std::int32_t>::max()) {
    return Error{Code::full, "a node has workers on too many queues; raise limits/queues"};
  }
  workers.emplace(count.queue, count.workers);
  return std::nullopt;
}

std::int64_t Presence::workers(const std::string& queue) const {
  std::int64_t total = 0;
  for (const auto& entry : entries_) {
    const auto found = entry.second.workers.find(queue);
    if (found != entry.second.workers.end()) total += found->second;
  }
  return total;
}

void Presence::count_round() {
  std::vector<std::uint64_t> silent;
  for (auto& entry : entries_) {
    if (++entry.second.silent_rounds > kRoundsOfGrace) silent.push_back(entry.first);
  }
  for (const auto entry : silent) {
    const auto gone = entries_.extract(entry);
    vanished_(entry, gone.mapped().heirs);
  }
  if (!entries_.empty()) round_.after(Duration{context_.grace} / kRoundsOfGrace);
}

}  // namespace blaster::work
