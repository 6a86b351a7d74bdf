// Jobs: their `done`, and what `result` says of them.

#include "broker/domain/leasing/checks.hpp"
#include "broker/domain/queues/jobs.hpp"

namespace blaster::work {
namespace {

Reply reply_for(JobResult result) {
  Reply reply{.state = "done"};
  if (result.large) reply.body.emplace();
  reply.progress = progress_of(result.progress);
  reply.data = std::move(result.data);
  if (!result.content_type.empty()) reply.content_type = std::move(result.content_type);
  if (!result.headers.empty()) reply.headers = std::move(result.headers);
  return reply;
}

Error unknown_result(const Request& request) {
  auto error = unknown_job(request.job, request.queue);
  error.message += "; to keep a job known for the queue's keepResults, give its `done` a payload";
  return error;
}

}  // namespace

std::string state_name(const JobSlot& slot) {
  const auto state = slot.dead() ? State::dead : slot.due() ? State::ready : slot.state;
  return std::string{kStateNames.at(static_cast<std::size_t>(state))};
}

std::optional<Scalar> progress_of(std::string_view encoded) {
  if (encoded.empty()) return std::nullopt;
  return binary::decode<Scalar>(encoded);
}

// A short result is taken on a full disk too, or its workers could not drain the queue.
bool Jobs::has_large_result(const Request& done) {
  return done.data && done.data->size() + bytes_of(done.headers) > kLargePayloadBytes;
}

Fault Jobs::check_result(const Request& done) const {
  return has_large_result(done) ? context_.journal.check_free_space() : Fault{};
}

void Jobs::finish(Queue& queue, JobSlot slot, Request& done) {
  if (queue.buckets) {
    payloads_.erase_annotations(queue, slot);
    delay_bucket(queue, slot);
    return store(queue, slot);
  }
  if (queue.kind() != Kind::queue) return remove(queue, slot);

  const auto* lease = queue_state_.leases().find(slot.id);
  auto progress = lease != nullptr ? lease->progress : payloads_.failure(queue, slot).progress;
  const auto write_id = lease != nullptr ? lease->write_id : write_id_of(queue, slot.id);
  const bool wanted = watcher_.awaits(slot.id) || payloads_.asked(queue, slot);
  auto aliases = payloads_.discard(queue, slot, write_id);
  if (done.data || !progress.empty() || wanted) {
    const JobResult result{queue_state_.now(), std::move(progress), std::move(done.data),
                           std::move(done.content_type), std::move(done.headers)};
    results_.keep(queue, slot.id, result, std::move(aliases));
  } else {
    results_.note(queue, slot.id, write_id);
    payloads_.erase_aliases(std::move(aliases));
  }
  slot.state = State::gone;
  store(queue, slot);
}

void Jobs::mark_asked(std::string_view queue_name, JobId id) {
  auto& queue = *queue_state_.find(key_of(Kind::queue, queue_name));
  auto slot = *queue.jobs.find(id);
  if (queue.buckets || payloads_.asked(queue, slot)) return;
  payloads_.put_asked(queue, slot);
  store_flags(queue, slot);
}

std::pair<Reply, std::optional<JobId>> Jobs::outcome(const Request& request) const {
  const auto* queue = queue_state_.find(key_of(Kind::queue, request.queue));
  auto name = JobName::parse(request.job);
  if (queue == nullptr || !name || name->partition != context_.id.partition) {
    return {refusal(unknown_result(request)), std::nullopt};
  }
  if (name->write_id.stream != 0) {
    name->id = payloads_.find_alias(*queue, name->write_id).value_or(0);
  }
  const auto slot = queue->jobs.find(name->id);
  if (!slot || slot->state == State::parked) {
    auto result = results_.find(*queue, *name, request.force);
    return {result ? reply_for(std::move(*result)) : refusal(unknown_result(request)),
            std::nullopt};
  }
  Reply reply{.state = state_name(*slot)};
  auto failure = payloads_.failure(*queue, *slot);
  const auto* lease = queue_state_.leases().find(slot->id);
  reply.progress = progress_of(lease != nullptr ? lease->progress : failure.progress);
  if (slot->state == State::expired) failure.reason = kExpiredReason;
  if (!failure.reason.empty()) reply.reason = std::move(failure.reason);
  return {std::move(reply), slot->unfinished() ? std::optional{slot->id} : std::nullopt};
}

}  // namespace blaster::work
