#include "broker/forward/uplink.hpp"

#include "broker/routing/calls.hpp"
#include "broker/subscribe/interest.hpp"

namespace blaster {

class Uplink::LinkCircuit final : public Circuit {
 public:
  LinkCircuit(Uplink& uplink, std::uint64_t id) : uplink_{uplink}, id_{id} {}
  ~LinkCircuit() override {
    uplink_.circuits_.erase(id_);
    uplink_.link_.send(FrameKind::close_circuit, ControlFrame{id_});
  }
  LinkCircuit(const LinkCircuit&) = delete;
  LinkCircuit& operator=(const LinkCircuit&) = delete;

  void write(const std::shared_ptr<Message>& message, bool awaited) override {
    uplink_.link_.send_with(FrameKind::write, [&](std::string& out) {
      binary::put_varint(out, id_ * 2 + (awaited ? 1 : 0));
      uplink_.writes_.encode(out, *message);
    });
  }
  void forget_before(std::uint64_t number) override {
    uplink_.link_.send(FrameKind::forget, ControlFrame{id_, number});
  }
  bool congested() const override { return uplink_.link_.congested(); }

 private:
  Uplink& uplink_;
  std::uint64_t id_;
};

std::unique_ptr<Circuit> Uplink::open_circuit(CircuitOptions options, Circuit::Listener& listener) {
  const auto id = ++last_circuit_;
  circuits_[id] = &listener;
  link_.send(FrameKind::open_circuit,
             ControlFrame{.id = id, .stream = options.stream, .flag = options.continues});
  return std::make_unique<LinkCircuit>(*this, id);
}

std::uint64_t Uplink::place(Interest& interest, InterestFrame frame) {
  frame.id = ++last_interest_;
  interests_[frame.id].interest = &interest;
  link_.send(FrameKind::interest, frame);
  return frame.id;
}

void Uplink::withdraw(std::uint64_t id) {
  for (const auto& [log, channel] : interests_[id].channels) channels_.erase(channel);
  interests_.erase(id);
  link_.send(FrameKind::drop_interest, ControlFrame{id});
}

void Uplink::drained() {
  for (auto left = circuits_.size(); left > 0 && !circuits_.empty() && !link_.congested(); --left) {
    auto next = circuits_.upper_bound(last_drained_);
    if (next == circuits_.end()) next = circuits_.begin();
    last_drained_ = next->first;
    next->second->drained();
  }
}

// What names a circuit, interest or channel that has been given up was already on its way: no
// fault.
void Uplink::receive(FrameKind kind, binary::Input body) {
  switch (kind) {
    case FrameKind::settled:
      return settle(body);
    case FrameKind::entry:
    case FrameKind::initial:
    case FrameKind::dirty:
      return deliver(kind, body);
    case FrameKind::outcome: {
      auto frame = binary::decode<ResultFrame>(body.rest());
      if (auto* listener = listener_of(frame.circuit)) {
        listener->confirmed(frame.number, frame.outcome,
                            std::make_shared<const CommitInfo>(std::move(frame.commit_info)));
      }
      return;
    }
    case FrameKind::answer: {
      const auto id = body.varint();
      return node_.calls->answered(id, &link_, binary::decode<Reply>(body.rest()));
    }
    case FrameKind::interest_state: {
      const auto state = binary::decode<InterestState>(body.rest());
      if (auto* one = placed(state.id)) one->interest->hear(state);
      return;
    }
    default:
      return take_note(kind, binary::decode<ControlFrame>(body.rest()));
  }
}

void Uplink::settle(binary::Input body) {
  run_.decode_next(body);
  for (std::uint64_t offset = 0; offset < run_.count; ++offset) {
    auto* listener = listener_of(run_.circuit);
    if (listener == nullptr) break;
    if (!run_.channels.empty()) echo(*listener, offset);
    if (!run_.confirms) continue;
    listener->confirmed(run_.number + offset,
                        {.seq = run_.seq == 0 ? 0 : run_.seq + offset, .time = run_.time},
                        run_.commit_info);
  }
  // The echo of a write that is no longer at hand cannot be made up, so fetch it again.
  if (listener_of(run_.circuit) != nullptr) return;
  for (const auto channel : run_.channels) {
    if (auto* mirror = mirror_of(channel)) mirror->interest().place_again();
  }
}

void Uplink::echo(const Circuit::Listener& listener, std::uint64_t offset) {
  const auto sent = listener.in_flight(run_.number + offset);
  if (!sent) throw binary::Malformed{"an echo names a write that is not on its way"};
  if (echoed_.first != sent->envelope || echoed_.second->route != run_.commit_info->route) {
    auto committed = *sent->envelope;
    committed.route = run_.commit_info->route;
    echoed_ = {sent->envelope, std::make_shared<const Envelope>(std::move(committed))};
  }
  auto entry = std::make_shared<Message>(*sent);
  entry->envelope = echoed_.second;
  entry->seq = run_.seq + offset;
  for (const auto channel : run_.channels) {
    if (auto* mirror = mirror_of(channel)) mirror->add_entry(entry);
  }
}

void Uplink::deliver(FrameKind kind, binary::Input body) {
  const auto id = body.varint();
  const auto message = deliveries_.decode(body);
  if (kind == FrameKind::dirty) {
    if (auto* one = placed(id / 2)) one->interest->receive_dirty(message, id % 2 == 1);
  } else if (auto* mirror = mirror_of(id)) {
    if (message->envelope->domain != mirror->domain()) {
      throw binary::Malformed{"a message is not of its log's domain"};
    }
    kind == FrameKind::entry ? mirror->add_entry(message) : mirror->add_initial(message);
  }
}

void Uplink::take_note(FrameKind kind, const ControlFrame& note) {
  if (kind == FrameKind::broken) {
    if (auto* listener = listener_of(note.id)) listener->broken(note.text);
  } else if (kind == FrameKind::mark) {
    if (auto* mirror = mirror_of(note.id)) mirror->mark(note.number);
  } else if (kind == FrameKind::gap) {
    if (auto* mirror = mirror_of(note.id)) mirror->lose({note.number, note.flag});
  } else if (auto* one = placed(note.id)) {
    take_interest_note(kind, *one, note);
  }
}

void Uplink::take_interest_note(FrameKind kind, Placed& placed, const ControlFrame& note) {
  auto& interest = *placed.interest;
  if (kind == FrameKind::dirty_decided) return interest.decide_dirty({note.stream, note.number});
  if (kind != FrameKind::open_channel && kind != FrameKind::close_log) {
    throw binary::Malformed{"a frame is of an unknown kind"};
  }
  if (const auto old = placed.channels.extract(note.text)) channels_.erase(old.mapped());
  if (kind == FrameKind::close_log) return interest.close_mirror(note.text);
  if (!in_scope(interest.scope(), note.domain) || channels_.contains(note.number)) {
    throw binary::Malformed{"it offered a log that was not asked for"};
  }
  placed.channels[note.text] = note.number;
  channels_[note.number] = &interest.open_mirror(note.domain, note.text);
}

Circuit::Listener* Uplink::listener_of(std::uint64_t circuit) const {
  const auto found = circuits_.find(circuit);
  return found == circuits_.end() ? nullptr : found->second;
}

Uplink::Placed* Uplink::placed(std::uint64_t id) {
  const auto found = interests_.find(id);
  return found == interests_.end() ? nullptr : &found->second;
}

Mirror* Uplink::mirror_of(std::uint64_t channel) const {
  const auto found = channels_.find(channel);
  return found == channels_.end() ? nullptr : found->second;
}

}  // namespace blaster
