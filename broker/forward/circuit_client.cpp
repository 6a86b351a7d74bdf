#include "broker/forward/circuit_client.hpp"

namespace blaster {

class CircuitClient::LinkCircuit final : public Circuit {
 public:
  LinkCircuit(CircuitClient& client, std::uint64_t id)
      : client_{client}, link_{client.link_}, id_{id} {}
  ~LinkCircuit() override {
    client_.circuits_.erase(id_);
    link_.send(FrameKind::close_circuit, ControlFrame{id_});
  }
  LinkCircuit(const LinkCircuit&) = delete;
  LinkCircuit& operator=(const LinkCircuit&) = delete;

  void write(Slice writes, bool awaited) override {
    while (!writes.empty()) {
      link_.send(FrameKind::write, id_ * 2 + (awaited ? 1 : 0),
                 client_.writes_.encode(writes, link_.fast()));
    }
  }
  void forget_before(std::uint64_t number) override {
    link_.send(FrameKind::forget, ControlFrame{id_, number});
  }
  std::size_t room() const override { return link_.congested() ? 0 : 256 * kKiB; }

 private:
  CircuitClient& client_;
  Link& link_;
  std::uint64_t id_;
};

std::unique_ptr<Circuit> CircuitClient::open(const CircuitOptions& options,
                                             Circuit::Listener& listener) {
  const auto id = ++last_circuit_;
  circuits_[id] = &listener;
  link_.send(FrameKind::open_circuit, ControlFrame{.id = id,
                                                   .number = options.sent_before,
                                                   .stream = options.stream,
                                                   .text = options.vouched,
                                                   .flag = options.continues});
  return std::make_unique<LinkCircuit>(*this, id);
}

void CircuitClient::drained() {
  for (auto left = circuits_.size(); left > 0 && !circuits_.empty() && !link_.congested(); --left) {
    auto next = circuits_.upper_bound(last_drained_);
    if (next == circuits_.end()) next = circuits_.begin();
    last_drained_ = next->first;
    next->second->drained();
  }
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
