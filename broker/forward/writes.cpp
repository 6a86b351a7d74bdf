#include "broker/forward/writes.hpp"

#include "broker/link/message_codec.hpp"

namespace blaster {
namespace {

Error part_too_large(std::string_view part, std::size_t bytes, std::size_t limit,
                     std::string_view setting) {
  return {Code::too_large, "`" + std::string{part} + "` has " + std::to_string(bytes) +
                               " bytes and the limit is " + std::to_string(limit) +
                               "; move some into the payload, or raise " + std::string{setting}};
}

bool has_timers(const Slice& writes) {
  for (std::uint32_t index = 0; index < writes.count; ++index) {
    const auto extras = writes[index].fields();
    if (extras.ttl || extras.delay) return true;
  }
  return false;
}

}  // namespace

Upstream& upstream_for(RoutingContext& node, const Message& write, std::uint32_t partition) {
  const auto& envelope = *write.envelope;
  if (envelope.op != Op::publish) return node.upstreams->to(envelope.domain, partition);
  ByteBuffer scratch;
  const bool reads_payload = node.router->looks_at_content(envelope.domain);
  return node.upstreams->to(write.key(), reads_payload ? write.data(scratch) : "");
}

Slice take_routed(RoutingContext& node, Slice& writes, const Upstream& upstream) {
  const auto& envelope = *writes.envelope;
  if (envelope.op != Op::publish || !node.router->looks_at_content(envelope.domain)) {
    return writes.take(writes.count);
  }
  return writes.take_while(
      [&](const Message& next) { return &upstream_for(node, next, 0) == &upstream; });
}

Slice take_alike(Slice& writes, const NameFilter& writable) {
  if (writable.all()) return writes.take(writes.count);
  if (!writable.admits(writes.front().topic)) return writes.take(1);
  return writes.take_while([&](const Message& next) { return writable.admits(next.topic); });
}

bool mark_dirty(Envelope& envelope, const Upstream& upstream, const std::string& self) {
  if (envelope.op != Op::publish) return false;
  envelope.has_mid = envelope.has_mid || upstream.hop().dirty_read;
  if (asks(envelope.options, &TopicOptions::configure_only)) return false;  // It is no message.
  // The master chooses its one reader.
  if (asks(envelope.options, &TopicOptions::consumable)) return false;
  if (!upstream.dirty_read(envelope.domain)) return false;
  envelope.dirty_at.push_back(self);
  return true;
}

// Both cost bytes on the line, so they are left out where they would say nothing.
void add_wait(Slice& writes, Duration wait, const Loop& loop) {
  constexpr Millis kNoticeable{20};
  constexpr Millis kWorthTelling{1'000};
  if (wait < kNoticeable) return;
  const auto waited =
      std::min(writes.waited() + std::chrono::floor<Millis>(wait), Millis{kMaxWaitedMillis});
  if (writes.sent == 0 && waited >= kWorthTelling)
    writes.sent = loop.wall_millis() - waited.count();
  if (has_timers(writes)) writes.waited_millis = waited.count();
}

Instant deadline_of(const Message& write, Instant entered) {
  if (write.extras.empty() || write.envelope->op != Op::publish) return Instant::max();
  const auto ttl = write.fields().ttl;
  return ttl ? entered + Millis{*ttl} : Instant::max();
}

Slice withdrawal_of(const Slice& writes) {
  const auto& former = *writes.envelope;
  auto withdrawal =
      Slice::of(BlockBuilder::of({.priority = kDefaultPriority}),
                std::make_shared<const Envelope>(Envelope{.op = kWithdrawn,
                                                          .domain = former.domain,
                                                          .partition = former.partition,
                                                          .route = former.route,
                                                          .persistent = true}));
  withdrawal.write_id = writes.last_write();
  return withdrawal;
}

Fault check_sizes(const Body& write, const Limits& limits) {
  if (write.extras.size() <= std::min(limits.meta_bytes, limits.header_bytes)) return std::nullopt;
  const auto extras = unpack_extras(write.extras);
  if (extras.meta.size() > limits.meta_bytes) {
    return part_too_large("meta", extras.meta.size(), limits.meta_bytes, "limits/metaBytes");
  }
  std::size_t bytes = 0;
  for_each_header(extras.headers,
                  [&](auto name, auto value) { bytes += name.size() + value.size(); });
  if (bytes > limits.header_bytes) {
    return part_too_large("headers", bytes, limits.header_bytes, "limits/headerBytes");
  }
  return std::nullopt;
}

Reply reply_to_write(Op op, const WriteResult& result, const std::string& log, const Names& route) {
  if (result.error) return refusal(*result.error);
  Reply reply{.state = "committed"};
  if (op == Op::enqueue) reply.job = result.job;
  if (op != Op::publish) return reply;
  reply.route = route;
  reply.log = log;
  if (result.seq != 0) reply.seq = result.seq;
  if (result.time != 0) reply.time = result.time;
  return reply;
}

}  // namespace blaster
