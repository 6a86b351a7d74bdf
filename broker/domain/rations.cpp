#include "broker/domain/rations.hpp"

#include "broker/domain/queues/jobs.hpp"

namespace blaster {
namespace {

Demand on_topics(const DomainContext& context, const TopicLog& log, std::size_t count) {
  return {"limits/topics", context.limits.topics, log.usage().topics, count};
}

Demand on_values(const DomainContext& context, const TopicLog& log, std::size_t bytes) {
  return {"limits/valueBytes", context.limits.value_bytes, log.usage().value_bytes, bytes};
}

Demand on_queues(const DomainContext& context, const QueueEngine& work, bool is_new) {
  return {"limits/queues", context.limits.queues, work.census().queues, is_new ? 1U : 0U};
}

// A value that pushes out one as large adds nothing.
std::size_t growth(const Topic* topic, std::size_t depth, std::size_t bytes) {
  if (topic == nullptr || topic->size() < depth) return bytes;
  return bytes - std::min<std::size_t>(bytes, topic->at(topic->size() - 1).bytes);
}

// As on a full disk, a `done` with a small result is never refused.
bool adds_to_store(const Request& request) {
  const auto op = request.op;
  if (op == Op::modify) return request.data.has_value();
  if (op == Op::done) return work::Jobs::has_large_result(request);
  return op == Op::configure || op == Op::schedule || op == Op::register_ids;
}

}  // namespace

bool has_room_to_spare(const DomainContext& context, const TopicLog& log, const Slice& publishes) {
  const auto bytes = publishes.bytes();
  return on_topics(context, log, publishes.count).unrationed() &&
         on_values(context, log, bytes).unrationed() &&
         Demand::on(context.journal.disk(), bytes).unrationed();
}

Fault take_ration(const DomainContext& context, const TopicLog& log, const Slice& publish) {
  const auto& envelope = *publish.envelope;
  const auto message = publish.front();
  const Topic* topic = log.topics().find(message.topic);
  const bool is_new = !envelope.transient && (topic == nullptr || topic->erased());
  const auto kept = envelope.transient ? 0 : Value::bytes_of(message, publish.head_bytes());
  return context.headroom->take(
      envelope.sender,
      {on_topics(context, log, is_new ? 1 : 0),
       on_values(context, log, growth(topic, context.limits.history, kept)),
       Demand::on(context.journal.disk(), envelope.persistent ? publish.bytes() : 0)});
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
  const auto more = work.growth_by(request);
  const bool stores = adds_to_store(request);
  if (!stores && more.queues + more.jobs == 0) return std::nullopt;
  // Its size is worked out only if that of the largest request would matter.
  auto stored = Demand::on(context.journal.disk(), stores ? 2 * context.limits.message_bytes : 0);
  if (stores && !stored.unrationed()) stored.adds = binary::encode(request).size();
  const auto used = work.census();
  return context.headroom->take(
      command.caller.user, {{"limits/registryIds", context.limits.registry_ids, used.ids, more.ids},
                            {"limits/jobs", context.limits.jobs, used.jobs, more.jobs},
                            on_queues(context, work, more.queues != 0),
                            stored});
}

}  // namespace blaster
