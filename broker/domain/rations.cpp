#include "broker/domain/rations.hpp"

namespace blaster {
namespace {

Demand on_queues(const DomainContext& context, const QueueEngine& work, bool is_new) {
  return {"limits/queues", context.limits.queues, work.census().queues, is_new ? 1U : 0U};
}

// A value that pushes out one as large adds nothing.
std::size_t growth(const Topic* topic, std::size_t depth, std::size_t bytes) {
  if (topic == nullptr || topic->size() < depth) return bytes;
  return bytes - std::min<std::size_t>(bytes, topic->at(topic->size() - 1).bytes);
}

}  // namespace

Fault take_ration(const DomainContext& context, const TopicLog& log, const Slice& publishes) {
  const auto& limits = context.limits;
  Demand topics{"limits/topics", limits.topics, log.usage().topics};
  Demand values{"limits/valueBytes", limits.value_bytes, log.usage().value_bytes};
  const auto kept = publishes.envelope->transient ? 0 : publishes.count;
  for (std::uint32_t index = 0; index < kept; ++index) {
    const auto message = publishes[index];
    const Topic* topic = log.topics().find(message.topic);
    topics.adds += topic == nullptr || topic->erased() ? 1 : 0;
    values.adds += growth(topic, limits.history, Value::bytes_of(message, publishes.head_bytes()));
  }
  const auto stored = publishes.envelope->persistent ? publishes.bytes() : 0;
  return context.headroom->take(publishes.envelope->sender,
                                {topics, values, Demand::on(context.journal.disk(), stored)});
}

Fault take_ration(const DomainContext& context, const QueueEngine& work, const Slice& write) {
  const auto& envelope = *write.envelope;
  const bool is_new = envelope.op == Op::send ? work.inbox_size(envelope.to) == 0
                                              : !work.has_queue(write.front().topic);
  return context.headroom->take(envelope.sender,
                                {{"limits/jobs", context.limits.jobs, work.census().jobs, 1},
                                 on_queues(context, work, is_new),
                                 Demand::on(context.journal.disk(), write.bytes())});
}

Fault take_ration(const DomainContext& context, const QueueEngine& work, const Command& command) {
  const auto& request = command.request;
  const bool names_queue = request.op == Op::configure || request.op == Op::schedule;
  if (!names_queue && request.op != Op::register_ids) return std::nullopt;
  return context.headroom->take(
      command.caller.user,
      {{"limits/registryIds", context.limits.registry_ids, work.census().ids, request.ids.size()},
       on_queues(context, work, names_queue && !work.has_queue(request.queue)),
       Demand::on(context.journal.disk(), binary::encode(request).size())});
}

}  // namespace blaster
