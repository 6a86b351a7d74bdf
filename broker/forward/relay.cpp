#include "broker/forward/relay.hpp"

#include <algorithm>

#include "broker/forward/downlink.hpp"
#include "broker/forward/outbox.hpp"
#include "broker/forward/writes.hpp"

namespace blaster {

Relay::Relay(NodeContext& node, Downlink& downlink, std::uint64_t id, CircuitOptions options)
    : DirtySource{*node.interests},
      node_{node},
      downlink_{downlink},
      id_{id},
      options_{options},
      holds_dirty_{options.continues} {}

Relay::~Relay() { orphan_dirty(); }

void Relay::write(const std::shared_ptr<Message>& message, bool awaited) {
  const auto number = message->write_id.number;
  if (message->write_id.stream != stream() || number <= last_number_ || message->seq != 0 ||
      !is_write(message->envelope->op)) {
    throw binary::Malformed{"a write is out of its stream's order"};
  }
  last_number_ = number;
  if (broken_) return;
  if (node_.draining) return broken(node_.self() + " is stopping");
  if (auto fault = node_.upstreams->check_capacity(message->envelope->domain))
    return broken(fault->message);

  auto& upstream = upstream_for(*node_.upstreams, *message);
  if (route_cache_.from != message->envelope || route_cache_.upstream != &upstream ||
      route_cache_.generation != node_.generation) {
    plan(message->envelope, upstream);
  }
  if (route_cache_.refusal && route_cache_.refusal->code == Code::unavailable) {
    return broken(route_cache_.refusal->message);
  }
  if (route_cache_.refusal) {
    has_refused_ = true;
    return downlink_.confirm(id_, number, {route_cache_.refusal}, std::make_shared<CommitInfo>(),
                             awaited);
  }
  if (has_refused_) return broken(std::string{kBrokenByRefusal});
  auto* circuit = circuit_over(upstream);
  if (circuit == nullptr) return broken(upstream.unavailable(route_cache_.to->domain).message);

  message->envelope = route_cache_.to;
  const bool dirty = route_cache_.dirty && !node_.outbox->quieten_repeat(*message);
  passing_.push_back({number, dirty ? message : nullptr, awaited});
  if (dirty) {
    if (message->time == 0) message->time = node_.loop.wall_millis();
    if (!holds_dirty_) node_.interests->add_dirty(message);
  }
  circuit->write(message, awaited);
}

void Relay::write(const std::shared_ptr<Message>& first, const Burst& burst) {
  if (burst.empty()) return write(first, false);
  const Message like{.envelope = first->envelope,
                     .priority = first->priority,
                     .time = first->time,
                     .write_id = {first->write_id.stream, first->write_id.number + 1}};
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
  like.envelope = route_cache_.to;
  const auto commit_info = circuit_over(*route_cache_.upstream)->settle(like, burst);
  if (!commit_info) return false;
  last_number_ += burst.size();
  downlink_.confirm_all(id_, like.write_id.number, burst.size(), commit_info);
  return true;
}

void Relay::plan(const EnvelopePtr& from, Upstream& upstream) {
  auto to = *from;
  to.route.push_back(node_.self());
  to.inherited.reset();
  const bool dirty = mark_dirty(to, upstream, node_.self());
  if (dirty && !route_cache_.dirty) node_.interests->break_dirty_runs();
  auto refusal = node_.check(downlink_.peer(), Right::write, to.domain);
  if (!refusal) refusal = check_sizes(to, node_.config.limits);
  if (!refusal) refusal = upstream.check_loop(to.route);
  route_cache_ = {from,
                  &upstream,
                  node_.generation,
                  std::make_shared<const Envelope>(std::move(to)),
                  std::move(refusal),
                  dirty};
}

Circuit* Relay::circuit_over(Upstream& upstream) {
  for (const auto& onward : onward_) {
    if (&onward.use.upstream() == &upstream) return onward.circuit.get();
  }
  auto& onward = onward_.emplace_back(upstream, static_cast<User&>(*this));
  onward.circuit = open_circuit(upstream, options_, *this);
  return onward.circuit.get();
}

void Relay::forget_before(std::uint64_t number) {
  for (const auto& onward : onward_) {
    if (onward.circuit) onward.circuit->forget_before(number);
  }
}

// Writes on a new route must not overtake those that are still on the old one.
void Relay::reloaded() {
  if (!route_cache_.to || route_cache_.upstream->hop().by_content) return;
  if (&node_.upstreams->to(route_cache_.to->domain, route_cache_.to->partition) !=
      route_cache_.upstream)
    upstream_changed();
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

void Relay::confirmed(std::uint64_t number, const WriteResult& outcome,
                      const CommitInfoPtr& commit_info) {
  auto* passing = const_cast<Passing*>(find(number));
  if (passing == nullptr || std::exchange(passing->confirmed, true)) return;
  if (!broken_) downlink_.confirm(id_, number, outcome, commit_info, passing->awaited);
  if (const auto dirty = std::move(passing->dirty)) node_.interests->decide_dirty(*dirty);
  while (!passing_.empty() && passing_.front().confirmed) passing_.pop_front();
  if (std::exchange(holds_dirty_, false)) release_dirty();
}

void Relay::release_dirty() {
  for (const auto& passing : passing_) {
    if (passing.dirty) node_.interests->add_dirty(passing.dirty);
  }
}

void Relay::broken(const std::string& reason) {
  if (std::exchange(broken_, true)) return;
  downlink_.send(FrameKind::broken, ControlFrame{.id = id_, .text = reason});
}

void Relay::upstream_changed() {
  broken("the way from " + node_.self() + " to the master has changed");
  onward_.clear();
}

void Relay::offer_dirty(Interest& interest) const {
  if (route_cache_.dirty) interest.miss_confirmed();
  for (const auto& passing : passing_) {
    if (passing.dirty && !holds_dirty_) interest.offer_dirty(passing.dirty);
  }
}

void Relay::orphan_dirty() {
  for (const auto& passing : passing_) {
    if (passing.dirty) node_.interests->orphan_dirty(*passing.dirty);
  }
}

}  // namespace blaster
