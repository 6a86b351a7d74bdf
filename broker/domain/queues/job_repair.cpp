// Jobs: what is put right after a start that met damage.

#include <fmt/core.h>

#include "broker/domain/queues/jobs.hpp"

namespace blaster::work {

void Jobs::repair() {
  if (!queue_state_.damaged()) return;
  for (const auto& entry : queue_state_.queues()) {
    repair_turns(*entry.second);
    explain_salvaged(*entry.second);
  }
}

// A lost record may have left a key's turn with no job, or with two. One that is leased keeps it.
void Jobs::repair_turns(Queue& queue) {
  std::vector<JobSlot> keyed;
  absl::flat_hash_map<std::uint64_t, JobSlot> turns;
  const auto claim = [](const JobSlot& slot) {
    return std::pair{slot.state == State::leased, slot.has_turn};
  };
  queue.jobs.for_each_tagged([&](const JobSlot& slot) {
    if (slot.key == 0 || !slot.unfinished()) return;
    keyed.push_back(slot);
    auto& best = turns.try_emplace(slot.key, slot).first->second;
    if (claim(slot) > claim(best)) best = slot;
  });
  for (auto slot : keyed) {
    const bool has_turn = turns.at(slot.key).id == slot.id;
    if (std::exchange(slot.has_turn, has_turn) == has_turn) continue;
    if (slot.due()) slot.state = has_turn ? State::ready : State::blocked;
    auto lease = copy_of_lease(slot.id);
    queue_state_.change(queue, slot, lease ? &*lease : nullptr);
  }
}

// Such a job may be finished already, or not be due for days, so a person has to decide. An inbox
// has no dead messages, and delivers them again.
void Jobs::explain_salvaged(Queue& queue) {
  constexpr std::string_view kReason =
      "the record of its state and priority was damaged, so it may be done already, or not be due "
      "yet; `retry` or `cancel` it";
  std::size_t salvaged = 0;
  for (auto slot : queue.jobs.in_state(State::dead, 0, queue.jobs.count(State::dead))) {
    if (slot.time != 0) continue;
    ++salvaged;
    slot.time = queue_state_.now();
    if (queue.kind() == Kind::inbox) slot.state = State::ready;
    if (const auto payload = payloads_.read(queue, slot.id)) {
      slot.key = tag_of(payload->key);
      slot.unique = tag_of(payload->unique);
    }
    payloads_.put_failure(queue, slot, {0, false, std::string{kReason}});
    store(queue, slot);
  }
  if (salvaged == 0) return;
  context_.loop.log(Severity::error,
                    fmt::format("{} jobs of '{}' in domain '{}' have lost their state to damage, "
                                "and are now {}",
                                salvaged, queue.name(), context_.id.name,
                                queue.kind() == Kind::inbox ? "delivered again" : "dead"));
}

}  // namespace blaster::work
