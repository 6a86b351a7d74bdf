#include "broker/forward/circuit_client.hpp"

#include "broker/forward/lanes.hpp"
#include "broker/forward/writes.hpp"
#include "broker/link/send_queue.hpp"

namespace blaster {
namespace {

Flow flow_of(Lane lane) {
  if (lane == kDefaultLane) return Flow::normal;
  return lane > kDefaultLane ? Flow::urgent : Flow::low;
}

// Within its flow, a lane gets less the further it lies below the highest. The name of a stream
// from a store of format 1 may give any lane.
std::size_t period_of(Lane lane) {
  const auto highest = lane < kDefaultLane ? kDefaultLane - 1 : kHighestLane;
  return lane == kDefaultLane ? 1 : 1 + highest - std::min(lane, highest);
}

}  // namespace

// Writes wait in it for their lane's turn at the link. At a relay, the send window of the stream's
// outbox bounds them.
class CircuitClient::LinkCircuit final : public Circuit, SendQueue::Sender {
 public:
  LinkCircuit(CircuitClient& client, std::uint64_t id, Lane lane, bool by_content)
      : client_{client},
        link_{client.link_},
        id_{id},
        by_content_{by_content},
        queue_{link_, flow_of(lane), *this, period_of(lane)} {}
  ~LinkCircuit() override {
    client_.circuits_.erase(id_);
    link_.send(FrameKind::close_circuit, ControlFrame{id_});
  }
  LinkCircuit(const LinkCircuit&) = delete;
  LinkCircuit& operator=(const LinkCircuit&) = delete;

  void write(Slice writes, bool awaited, Stamp stamp) override {
    arrivals_.push_back({writes.last_write().number, client_.loop_.now(), stamp});
    queue_.push(FrameKind::write, id_ * 2 + (awaited ? 1 : 0), std::move(writes));
  }
  void forget_before(std::uint64_t number) override {
    link_.send(FrameKind::forget, ControlFrame{id_, number});
  }
  std::size_t room() const override { return queue_.empty() ? 4 * link_.piece_bytes() : 0; }

 private:
  struct Arrival {
    std::uint64_t last_number = 0;
    Instant time;
    Stamp stamp = 0;
  };

  Duration wait_of(const Slice& writes) {
    while (arrivals_.front().last_number < writes.write_id.number) arrivals_.pop_front();
    return client_.loop_.now() - arrivals_.front().time;
  }

  // A withdrawal has no content, and so would not find the way that the content took.
  bool withdraws(const Message& write, Duration wait) const {
    const auto now = client_.loop_.now();
    return !by_content_ && deadline_of(write, now - wait - Millis{write.waited_millis}) <= now;
  }

  // This also ends a large one that is on its way in pieces.
  bool send_without_payload(FrameKind kind, std::uint64_t id, Slice& writes) override {
    const auto wait = wait_of(writes);
    if (wait == Duration{} || !withdraws(writes.front(), wait)) return false;
    auto withdrawal = withdrawal_of(writes.take(1));
    send_writes(kind, id, withdrawal);
    ++client_.counters_.expired;
    client_.listener_of(id_)->expired_at_link();
    return true;
  }

  void send_frame(FrameKind kind, std::uint64_t id, Slice& writes) override {
    const auto wait = wait_of(writes);
    auto timely = writes;
    if (wait != Duration{}) {
      timely = timely.take_while([&](const Message& next) { return !withdraws(next, wait); });
    }
    const auto offered = timely.count;
    add_wait(timely, wait, client_.loop_);
    send_writes(kind, id, timely);
    writes.drop(offered - timely.count);
  }

  // For the oldest arrival. Its stamp goes ahead, unless that is the last one's.
  void send_writes(FrameKind kind, std::uint64_t id, Slice& writes) {
    if (const auto stamp = arrivals_.front().stamp; std::exchange(stamp_, stamp) != stamp) {
      const std::array bytes{static_cast<char>(stamp >> 8), static_cast<char>(stamp)};
      link_.send(FrameKind::stamp, id_, {bytes.data(), bytes.size()});
    }
    link_.send(kind, id, client_.writes_.encode(writes, link_.fast()));
  }

  void emptied() override { client_.listener_of(id_)->drained(); }

  CircuitClient& client_;
  Link& link_;
  std::uint64_t id_;
  bool by_content_;
  Stamp stamp_ = 0;
  std::deque<Arrival> arrivals_;
  SendQueue queue_;
};

std::unique_ptr<Circuit> CircuitClient::open(const CircuitOptions& options, bool by_content,
                                             Circuit::Listener& listener) {
  const auto id = ++last_circuit_;
  circuits_[id] = &listener;
  link_.send(FrameKind::open_circuit, ControlFrame{.id = id,
                                                   .number = options.sent_before,
                                                   .stream = options.stream,
                                                   .text = options.vouched,
                                                   .flag = options.continues});
  return std::make_unique<LinkCircuit>(*this, id, HighWaterMarks::lane_of(options.stream),
                                       by_content);
}

// What names a circuit that has been given up was already on its way: no fault.
void CircuitClient::receive(FrameKind kind, binary::Input body) {
  if (kind == FrameKind::acks) {
    acks_.decode_next(body);
    take_acks();
  } else if (kind == FrameKind::broken) {
    const auto frame = binary::decode<ControlFrame>(body.rest());
    if (auto* listener = listener_of(frame.id)) listener->broken(frame.text);
  } else if (auto frame = binary::decode<ResultFrame>(body.rest());
             auto* listener = listener_of(frame.circuit)) {
    listener->confirmed(frame.number, 1, frame.result,
                        std::make_shared<const CommitInfo>(std::move(frame.commit_info)));
  }
}

void CircuitClient::take_acks() {
  for (std::uint64_t offset = 0, count = 0; offset < acks_.count; offset += count) {
    auto* listener = listener_of(acks_.circuit);
    if (listener == nullptr) break;
    count = acks_.channels.empty() ? acks_.count : echo(*listener, offset);
    if (!acks_.confirms) continue;
    listener->confirmed(acks_.number + offset, count,
                        WriteResult{.seq = acks_.seq, .time = acks_.time}.after(offset),
                        acks_.commit_info);
  }
  // The echo of a write that is no longer at hand cannot be made up, so fetch it again.
  if (listener_of(acks_.circuit) != nullptr) return;
  for (const auto channel : acks_.channels) {
    if (auto* mirror = interests_.mirror_of(channel)) mirror->interest().place_again();
  }
}

// Puts writes from here on into the mirrors, as a second slice of their block. Returns how many.
std::uint64_t CircuitClient::echo(const Circuit::Listener& listener, std::uint64_t offset) {
  auto entries = listener.in_flight(acks_.number + offset).take(acks_.count - offset);
  if (entries.empty()) throw binary::Malformed{"an echo names a write that is not on its way"};
  if (echoed_.first != entries.envelope || echoed_.second->route != acks_.commit_info->route) {
    auto committed = *entries.envelope;
    committed.route = acks_.commit_info->route;
    echoed_ = {entries.envelope, std::make_shared<const Envelope>(std::move(committed))};
  }
  entries.envelope = echoed_.second;
  entries.seq = acks_.seq + offset;
  for (const auto channel : acks_.channels) {
    if (auto* mirror = interests_.mirror_of(channel)) mirror->add_entries(entries);
  }
  return entries.count;
}

}  // namespace blaster
