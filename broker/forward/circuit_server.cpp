#include "broker/forward/circuit_server.hpp"

#include "broker/subscribe/interest_server.hpp"

namespace blaster {
namespace {

constexpr Millis kAckDelay{10};
constexpr std::uint64_t kManyAcks = 64;

}  // namespace

CircuitServer::CircuitServer(ForwardContext& node, Link& link) : node_{node}, link_{link} {
  link.service<InterestServer>().echo = std::bind_front(&CircuitServer::echo, this);
}

void CircuitServer::receive(FrameKind kind, binary::Input body) {
  if (kind == FrameKind::stamp) return take_stamp(body);
  if (kind != FrameKind::write) {
    return take_control(kind, binary::decode<ControlFrame>(body.rest()));
  }
  const auto head = body.varint();
  auto writes = writes_.decode(body);
  node_.counters.received += writes.count;
  relay_of(head / 2).write(std::move(writes), head % 2 == 1);
}

void CircuitServer::take_control(FrameKind kind, const ControlFrame& frame) {
  if (kind == FrameKind::forget) return relay_of(frame.id).forget_before(frame.number);
  if (kind == FrameKind::close_circuit) {
    const auto stream = relay_of(frame.id).stream();
    if (circuit_of_stream_[stream] == frame.id) circuit_of_stream_.erase(stream);
    relays_.erase(frame.id);
    return;
  }
  if (relays_.contains(frame.id) || frame.stream == 0 || frame.text.size() > kKiB ||
      relays_.size() > 16 * node_.config.limits.domains) {
    throw binary::Malformed{"a circuit cannot be opened"};
  }
  relays_.try_emplace(frame.id, node_, *this, frame.id,
                      CircuitOptions{frame.stream, frame.flag, frame.number, frame.text});
  circuit_of_stream_[frame.stream] = frame.id;
}

void CircuitServer::take_stamp(binary::Input body) {
  auto& relay = relay_of(body.varint());
  const auto bytes = body.rest();
  if (bytes.size() != sizeof(Stamp)) throw binary::Malformed{"a stamp has the wrong size"};
  const auto byte = [&](std::size_t index) { return static_cast<std::uint8_t>(bytes[index]); };
  relay.set_stamp(static_cast<Stamp>(byte(0) << 8 | byte(1)));
}

Relay& CircuitServer::relay_of(std::uint64_t circuit) {
  if (auto* relay = find_or_null(relays_, circuit)) return *relay;
  throw binary::Malformed{"a frame is on no circuit"};
}

std::uint32_t CircuitServer::echo(std::uint64_t channel, const Slice& entries) {
  if (entries.inherited || !holds(entries.envelope->dirty_at, link_.peer())) return 0;
  // The sender's copy lacks this mark, which is the master's.
  if (asks(entries.envelope->options, &TopicOptions::consumable)) return 0;
  const auto [stream, number] = entries.write_id;
  const auto circuit = circuit_of_stream_.find(stream);
  const auto relay =
      circuit == circuit_of_stream_.end() ? relays_.end() : relays_.find(circuit->second);
  const auto count =
      relay == relays_.end() ? 0 : std::min(entries.count, relay->second.awaits(entries));
  if (count == 0) return 0;

  if (echo_.circuit != relay->first || echo_.number != number || echo_.count != count) flush_echo();
  echo_.circuit = relay->first;
  echo_.number = number;
  echo_.count = count;
  echo_.seq = entries.seq;
  echo_.channels.push_back(channel);
  echo_envelope_ = entries.envelope;
  link_.hold_back(*this);
  ack_timer_.by(node_.loop.now() + kAckDelay);
  return count;
}

void CircuitServer::confirm(std::uint64_t circuit, std::uint64_t number, std::uint64_t count,
                            const WriteResult& result, const CommitInfoPtr& commit_info,
                            bool awaited) {
  if (result.error || !result.job.empty()) {
    for (; count > 0; --count) {
      link_.send(FrameKind::result, ResultFrame{circuit, number++, result, *commit_info});
    }
    return;
  }
  const bool echoed = echo_.count == count && echo_.circuit == circuit && echo_.number == number &&
                      echo_.seq == result.seq && echo_envelope_->route == commit_info->route;
  if (!echoed) flush_echo();
  echo_.circuit = circuit;
  echo_.number = number;
  echo_.count = count;
  // Only a waiting publisher or an echo needs it, and without it more writes make one range.
  echo_.seq = awaited || echoed ? result.seq : 0;
  echo_.time = awaited ? result.time : 0;
  echo_.confirms = true;
  echo_.commit_info = commit_info;
  extend_acks(echo_, awaited);
}

// Takes `next` over, and leaves it empty.
void CircuitServer::extend_acks(AckRange& next, bool awaited) {
  if (acks_.count > 0 && acks_.is_continued_by(next)) {
    acks_.count += next.count;
  } else {
    flush_acks();
    acks_ = next;
  }
  next.count = 0;
  next.channels.clear();
  link_.hold_back(*this);
  if (awaited || acks_.count >= kManyAcks) {
    ack_timer_.last();
  } else {
    ack_timer_.by(node_.loop.now() + kAckDelay);
  }
}

void CircuitServer::send_held_back() {
  flush_echo();
  flush_acks();
}

void CircuitServer::flush_echo() {
  if (echo_.count == 0) return;
  echo_.time = 0;
  echo_.confirms = false;
  if (!echo_.commit_info || echo_.commit_info->route != echo_envelope_->route) {
    echo_.commit_info = std::make_shared<const CommitInfo>(CommitInfo{{}, echo_envelope_->route});
  }
  extend_acks(echo_, false);
}

void CircuitServer::flush_acks() {
  if (acks_.count == 0) return;
  link_.send_with(FrameKind::acks, [&](std::string& out) { acks_.encode(out, last_acks_); });
  last_acks_ = acks_;
  acks_.count = 0;
}

}  // namespace blaster
