#include "broker/gateway/xmlblaster/foreign/writes.hpp"

#include "broker/gateway/xmlblaster/foreign/messages.hpp"
#include "config/text.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kMaxForeignStreams = 100'000;
constexpr std::size_t kMaxAcceptingTopics = 100'000;
constexpr std::size_t kMaxCallWrites = 100;
constexpr std::size_t kMaxCallBytes = 256 * kKiB;

// Whether it can be found in its topic's history afterwards.
bool leaves_a_trace(const Envelope& envelope) {
  return envelope.op == Op::publish && !envelope.transient && !envelope.erases;
}

// Whether more of the same may follow it.
bool is_repeatable(const Envelope& envelope) {
  return envelope.op == Op::publish && !envelope.erases &&
         !asks(envelope.options, &TopicOptions::readonly) &&
         !asks(envelope.options, &TopicOptions::configure_only);
}

}  // namespace

void ForeignWrites::receive(FrameKind kind, binary::Input body) {
  if (kind == FrameKind::write) {
    const auto id = body.varint() / 2;
    auto& writes = circuits_[id].writes;
    for (auto rest = decoder_.decode(body); !rest.empty();) writes.push_back(rest.take(1));
    return gathering_.soon();
  }
  const auto frame = binary::decode<ControlFrame>(body.rest());
  if (kind == FrameKind::open_circuit) {
    circuits_[frame.id].stream = frame.stream;
  } else if (kind == FrameKind::close_circuit) {
    circuits_.erase(frame.id);
  } else if (const auto* circuit = find_or_null(circuits_, frame.id)) {
    std::erase_if(stream_of(circuit->stream).refusals,
                  [&](const auto& refused) { return refused.number < frame.number; });
    save(circuit->stream);
  }
}

// Past the bound it forgets another stream, which risks a repeat and never a loss.
ForeignStream& ForeignWrites::stream_of(std::uint64_t id) {
  auto& streams = state_.streams;
  if (streams.size() >= kMaxForeignStreams && !streams.contains(id)) {
    const auto oldest = std::ranges::min_element(
        streams, {}, [](const auto& stream) { return stream.second.stored_millis; });
    state_.save_stream(streams.extract(oldest).key());
  }
  return streams[id];
}

void ForeignWrites::save(std::uint64_t stream) {
  if (stream_of(stream).stored_millis != 0) state_.save_stream(stream);
}

void ForeignWrites::forward_all() {
  for (const auto& [id, circuit] : circuits_) forward(id, {});
}

void ForeignWrites::forward(std::uint64_t id, const Timestamps& received) {
  auto& circuit = circuits_.at(id);
  if (busy_.contains(circuit.stream)) return;
  if (!stream_of(circuit.stream).unanswered.empty()) return look_for_unanswered(circuit.stream);
  auto& writes = circuit.writes;
  for (; !writes.empty(); writes.pop_front()) {
    auto result = settle(writes.front(), received);
    if (!result) return publish(circuit.stream, next_call(circuit));
    confirm(id, writes.front(), std::move(*result));
  }
}

// The stream's circuit may have been replaced while its call was under way.
void ForeignWrites::carry_on(std::uint64_t stream, const Timestamps& received) {
  busy_.erase(stream);
  save(stream);
  for (const auto& [id, circuit] : circuits_) {
    if (circuit.stream == stream) forward(id, received);
  }
}

// Empty if the write has yet to be published.
std::optional<WriteResult> ForeignWrites::settle(const Slice& write, const Timestamps& received) {
  const auto op = write.envelope->op;
  if (op == kWithdrawn) return WriteResult{};
  if (op != Op::publish && op != Op::send) return WriteResult{not_offered_by(state_.peer.id)};
  if (auto fault = check_foreign_write(write.front())) return WriteResult{std::move(fault)};
  const auto number = write.write_id.number;
  const auto& stream = stream_of(write.write_id.stream);
  if (number > stream.through) return std::nullopt;
  const auto refused = std::ranges::find(stream.refusals, number, &ForeignStream::Refused::number);
  if (refused != stream.refusals.end()) return WriteResult{refused->error};
  if (holds(write.envelope->dirty_at, state_.context.node)) echo(write);
  if (!asks(write.envelope->options, &TopicOptions::rising_time)) return WriteResult{};
  const auto nanos = find_or_default(received, number);
  return WriteResult{.seq = static_cast<Seq>(nanos % kNanosPerMilli),
                     .time = nanos / kNanosPerMilli};
}

// The other node sends no update for a message that was read dirty here.
void ForeignWrites::echo(const Slice& write) {
  auto& stream = stream_of(write.write_id.stream);
  if (write.write_id.number <= stream.echoed || !state_.log.has_room_for(write.envelope->domain)) {
    return;
  }
  stream.echoed = write.write_id.number;
  save(write.write_id.stream);
  auto committed = *write.envelope;
  committed.route.push_back(state_.peer.id);
  auto entry = write;
  entry.envelope = std::make_shared<const Envelope>(std::move(committed));
  entry.time = state_.context.loop.wall_millis();
  state_.add_to_log(std::move(entry), 0);
}

// Behind its echo, or the dirty read would pass for a lost one.
void ForeignWrites::confirm(std::uint64_t circuit, const Slice& write, WriteResult result) {
  CommitInfo where{.route = write.envelope->route};
  where.route.push_back(state_.peer.id);
  const ResultFrame frame{circuit, write.write_id.number, std::move(result), std::move(where)};
  state_.log.when_shown(lifetime_.guard([this, frame] { link_.send(FrameKind::result, frame); }));
}

// A failure repeats those of a call's writes that leave no trace, so a persistent one goes alone.
bool ForeignWrites::may_share_a_call(const Slice& write) const {
  const auto& envelope = *write.envelope;
  return is_repeatable(envelope) && (leaves_a_trace(envelope) || !envelope.persistent) &&
         accepting_.contains(stable_hash(write.front().topic));
}

std::vector<Slice> ForeignWrites::next_call(const ForeignCircuit& circuit) const {
  std::vector<Slice> writes;
  std::size_t bytes = 0;
  for (const auto& write : circuit.writes) {
    bytes += write.bytes();
    const bool shares = may_share_a_call(write);
    if (!writes.empty() && (!shares || bytes > kMaxCallBytes)) break;
    writes.push_back(write);
    if (!shares || writes.size() == kMaxCallWrites) break;
  }
  return writes;
}

void ForeignWrites::publish(std::uint64_t id, std::vector<Slice> writes) {
  auto& context = state_.context;
  auto& stream = stream_of(id);
  std::string body;
  bool persistent = false;
  for (const auto& write : writes) {
    const auto message = write.front();
    const auto nanos = context.next_nanos();
    body += forwarded(context.qos_encoder, message, nanos);
    persistent = persistent || message.envelope->persistent;
    if (!leaves_a_trace(*message.envelope)) continue;
    stream.unanswered.push_back(
        {message.write_id.number, exact_key(message.envelope->domain, message.topic), nanos});
  }
  busy_.insert(id);
  const auto call = [this, id, writes = std::move(writes), body = std::move(body)] {
    state_.caller->call("publish", body, lifetime_.guard([this, id, writes](const auto& answer) {
      const bool erases = answer && writes.front().envelope->erases;
      erases ? erase_behind(id, writes.front()) : take_answer(id, writes, answer);
    }));
  };
  if (!persistent) return call();
  state_.save_stream(id);
  state_.journal.after_commit(lifetime_.guard(call));
}

// The write is done only once its topic is gone, so an outage in between does not leave that.
void ForeignWrites::erase_behind(std::uint64_t id, const Slice& write) {
  const auto key = exact_key(write.envelope->domain, write.front().topic);
  state_.caller->call(
      "erase", query_unit("<qos/>", key),
      lifetime_.guard([this, id, write](const auto& answer) { take_answer(id, {write}, answer); }));
}

void ForeignWrites::take_answer(std::uint64_t id, const std::vector<Slice>& writes,
                                const Result<std::string_view>& body) {
  if (!body || accepting_.size() >= kMaxAcceptingTopics) accepting_.clear();
  // Those that have not arrived now go one by one, so that each has an answer of its own.
  if (!body && writes.size() > 1) return carry_on(id, {});
  auto& stream = stream_of(id);
  stream.unanswered.clear();
  stream.through = writes.back().write_id.number;
  if (!body) {
    stream.refusals.push_back({stream.through, body.error()});
    return carry_on(id, {});
  }
  Timestamps received;
  for (auto rest = *body; const auto& write : writes) {
    if (asks(write.envelope->options, &TopicOptions::rising_time)) {
      received[write.write_id.number] =
          text::number<std::int64_t>(attribute_in(rest, "rcvTimestamp", "nanos")).value_or(0);
    }
    take_unit(rest);
    if (is_repeatable(*write.envelope)) accepting_.insert(stable_hash(write.front().topic));
  }
  carry_on(id, received);
}

// A call's writes take effect in order, so all before one that is found have arrived too.
void ForeignWrites::look_for_unanswered(std::uint64_t id) {
  busy_.insert(id);
  const auto key = stream_of(id).unanswered.back().key;
  const auto answered = [this, id, key](const Result<std::string_view>& body) {
    const auto stamps = timestamps_of(state_.context.node, body ? *body : std::string_view{});
    auto& stream = stream_of(id);
    for (const auto& write : stream.unanswered) {
      if (stamps.contains(write.nanos)) stream.through = std::max(stream.through, write.number);
    }
    std::erase_if(stream.unanswered, [&](const auto& write) {
      return write.key == key || write.number <= stream.through;
    });
    carry_on(id, {});
  };
  state_.caller->call(
      "get", query_unit("<qos><content>false</content><history numEntries='-1'/></qos>", key),
      lifetime_.guard(answered));
}

}  // namespace blaster::xmlblaster
