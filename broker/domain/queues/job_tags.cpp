// Jobs: their `key` and `unique`.
//
// Memory holds only hashes, under a secret of the domain. Two keys that met in one would merely
// take turns, and a `unique` is compared in full before a job is turned away.

#include "broker/domain/queues/jobs.hpp"

namespace blaster::work {

std::uint64_t Jobs::tag_of(std::string_view text) const {
  return text.empty() ? 0 : std::max<std::uint64_t>(stable_hash(text, tag_seed_) >> 1, 1);
}

// The name of the unfinished job that has the payload's `unique`. If the write was forwarded, its
// sender may have been told another name, which must then lead to that job too.
std::optional<std::string> Jobs::find_twin(Queue& queue, const PayloadView& payload) {
  const auto tag = tag_of(payload.unique);
  for (auto id = queue.by_unique.first(tag); id; id = queue.by_unique.first(tag, *id + 1)) {
    const auto twin = payloads_.read(queue, *id);
    if (!twin || twin->unique != payload.unique) continue;
    if (payload.write_id.stream != 0) add_alias(queue, *queue.jobs.find(*id), payload.write_id);
    return JobName{*id, twin->write_id, context_.id.partition}.text();
  }
  return std::nullopt;
}

// Brings the queue's lists in line with the slot, and the slot with its place in them. Returns
// whether the job gives up its key's turn.
bool Jobs::file_by_tags(Queue& queue, JobSlot& slot) {
  if (slot.unique != 0 && slot.unfinished()) queue.by_unique.insert(slot.unique, slot.id);
  if (slot.unique != 0 && !slot.unfinished()) queue.by_unique.erase(slot.unique, slot.id);
  if (slot.key == 0) return false;
  // The caller's copy may be from before the job got the turn.
  const auto stored = queue.jobs.find(slot.id);
  slot.has_turn = slot.has_turn || (stored && stored->has_turn);
  if (!slot.unfinished()) {
    queue.by_key.erase(slot.key, slot.id);
    return std::exchange(slot.has_turn, false);
  }
  if (!stored || !stored->unfinished()) {
    slot.has_turn = !queue.by_key.first(slot.key);
    queue.by_key.insert(slot.key, slot.id);
  }
  if (slot.due()) slot.state = slot.has_turn ? State::ready : State::blocked;
  return false;
}

void Jobs::pass_turn(Queue& queue, std::uint64_t key) {
  const auto next = queue.by_key.first(key);
  if (!next) return;
  auto slot = *queue.jobs.find(*next);
  slot.has_turn = true;
  store(queue, slot);
}

}  // namespace blaster::work
