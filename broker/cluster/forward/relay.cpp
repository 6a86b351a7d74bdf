#include "broker/cluster/forward/relay.hpp"

#include <algorithm>

#include "broker/cluster/forward/outbox.hpp"
#include "broker/cluster/forward/writes.hpp"
#include "broker/cluster/link/downlink.hpp"

namespace blaster {

Relay::Relay(NodeContext& node, Downlink& downlink, std::uint64_t id, CircuitTerms terms)
    : DirtySource{*node.wants},
      node_{node},
      downlink_{downlink},
      id_{id},
      terms_{terms},
      holds_dirty_{terms.continues} {}

Relay::~Relay() { orphan_dirty(); }

void Relay::write(const std::shared_ptr<Message>& message, bool awaited) {
  const auto number = message->origin.number;
  if (message->origin.stream != stream() || number <= last_number_ || message->seq != 0 ||
      !is_write(message->envelope->op)) {
    throw binary::Malformed{"a write is out of its stream's order"};
  }
  last_number_ = number;
  if (broken_) return;
  if (node_.draining) return broken(node_.self() + " is stopping");
  if (auto fault = node_.ways->check_room(message->envelope->domain)) return broken(fault->message);

  auto& way = way_for(*node_.ways, *message);
  if (lane_.from != message->envelope || lane_.way != &way ||
      lane_.generation != node_.generation) {
    plan(message->envelope, way);
  }
  if (lane_.refusal && lane_.refusal->code == Code::unavailable) {
    return broken(lane_.refusal->message);
  }
  if (lane_.refusal) {
    has_refused_ = true;
    return downlink_.confirm(id_, number, {lane_.refusal}, std::make_shared<Landing>(), awaited);
  }
  if (has_refused_) return broken(std::string{kBrokenByRefusal});
  auto* circuit = circuit_over(way);
  if (circuit == nullptr) return broken(way.unavailable(lane_.to->domain).message);

  message->envelope = lane_.to;
  const bool dirty = lane_.dirty && !node_.outbox->quieten_repeat(*message);
  passing_.push_back({number, dirty ? message : nullptr, awaited});
  if (dirty) {
    if (message->time == 0) message->time = node_.loop.wall_millis();
    if (!holds_dirty_) node_.wants->add_dirty(message);
  }
  circuit->write(message, awaited);
}

void Relay::write(const std::shared_ptr<Message>& first, const Burst& burst) {
  if (burst.empty()) return write(first, false);
  const Message like{.envelope = first->envelope,
                     .priority = first->priority,
                     .time = first->time,
                     .origin = {first->origin.stream, first->origin.number + 1}};
  write(first, false);
  if (settle_here(like, burst)) return;
  for (std::size_t index = 0; index < burst.size(); ++index) {
    write(unpack(like, burst, index), false);
  }
}

// Only where the write before the burst has just taken the lane, and has been confirmed at once.
bool Relay::settle_here(Message like, const Burst& burst) {
  if (broken_ || has_refused_ || !passing_.empty() ||
      node_.router->looks_at_content(like.envelope->domain)) {
    return false;
  }
  like.envelope = lane_.to;
  const auto landing = circuit_over(*lane_.way)->settle(like, burst);
  if (!landing) return false;
  last_number_ += burst.size();
  downlink_.confirm_all(id_, like.origin.number, burst.size(), landing);
  return true;
}

void Relay::plan(const EnvelopePtr& from, Way& way) {
  auto to = *from;
  to.route.push_back(node_.self());
  to.inherited.reset();
  const bool dirty = mark_dirty(to, way, node_.self());
  if (dirty && !lane_.dirty) node_.wants->break_dirty_runs();
  auto refusal = node_.check(downlink_.peer(), Right::write, to.domain);
  if (!refusal) refusal = check_sizes(to, node_.config.limits);
  if (!refusal) refusal = way.check_loop(to.route);
  lane_ = {from,
           &way,
           node_.generation,
           std::make_shared<const Envelope>(std::move(to)),
           std::move(refusal),
           dirty};
}

Circuit* Relay::circuit_over(Way& way) {
  for (const auto& onward : onward_) {
    if (&onward.use.way() == &way) return onward.circuit.get();
  }
  auto& onward = onward_.emplace_back(way, static_cast<User&>(*this));
  onward.circuit = open_circuit(way, terms_, *this);
  return onward.circuit.get();
}

void Relay::forget_before(std::uint64_t number) {
  for (const auto& onward : onward_) {
    if (onward.circuit) onward.circuit->forget_before(number);
  }
}

// Writes on a new route must not overtake those that are still on the old one.
void Relay::reloaded() {
  if (!lane_.to || lane_.way->hop().by_content) return;
  if (&node_.ways->to(lane_.to->domain, lane_.to->partition) != lane_.way) way_changed();
}

const Relay::Passing* Relay::find(std::uint64_t number) const {
  if (!passing_.empty() && passing_.front().number == number) return &passing_.front();
  const auto found = std::partition_point(passing_.begin(), passing_.end(),
                                          [&](const Passing& one) { return one.number < number; });
  return found != passing_.end() && found->number == number ? &*found : nullptr;
}

bool Relay::awaits(std::uint64_t number) const {
  const auto* passing = find(number);
  return !broken_ && passing != nullptr && !passing->confirmed;
}

MessagePtr Relay::in_flight(std::uint64_t number) const {
  const auto* passing = find(number);
  return passing == nullptr ? nullptr : passing->dirty;
}

void Relay::confirmed(std::uint64_t number, const Outcome& outcome, const LandingPtr& landing) {
  auto* passing = const_cast<Passing*>(find(number));
  if (passing == nullptr || std::exchange(passing->confirmed, true)) return;
  if (!broken_) downlink_.confirm(id_, number, outcome, landing, passing->awaited);
  if (const auto dirty = std::move(passing->dirty)) node_.wants->decide_dirty(*dirty);
  while (!passing_.empty() && passing_.front().confirmed) passing_.pop_front();
  if (std::exchange(holds_dirty_, false)) release_dirty();
}

void Relay::release_dirty() {
  for (const auto& passing : passing_) {
    if (passing.dirty) node_.wants->add_dirty(passing.dirty);
  }
}

void Relay::broken(const std::string& reason) {
  if (std::exchange(broken_, true)) return;
  downlink_.send(FrameKind::broken, Note{.id = id_, .text = reason});
}

void Relay::way_changed() {
  broken("the way from " + node_.self() + " to the master has changed");
  onward_.clear();
}

void Relay::offer_dirty(Want& want) const {
  if (lane_.dirty) want.miss_confirmed();
  for (const auto& passing : passing_) {
    if (passing.dirty && !holds_dirty_) want.offer_dirty(passing.dirty);
  }
}

void Relay::orphan_dirty() {
  for (const auto& passing : passing_) {
    if (passing.dirty) node_.wants->orphan_dirty(*passing.dirty);
  }
}

}  // namespace blaster
