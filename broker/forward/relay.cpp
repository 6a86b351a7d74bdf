#include "broker/forward/relay.hpp"

#include "broker/forward/circuit_server.hpp"
#include "broker/forward/outbox.hpp"

namespace blaster {

Relay::~Relay() {
  for_each_dirty([this](const Slice& writes) { node_.interests->orphan_dirty(writes); });
}

void Relay::write(Slice writes, bool awaited) {
  const auto& envelope = *writes.envelope;
  if (writes.write_id.stream != stream() || writes.write_id.number <= last_number_ ||
      writes.seq != 0 || !(is_write(envelope.op) || envelope.op == kWithdrawn)) {
    throw binary::Malformed{"a write is out of its stream's order"};
  }
  last_number_ = writes.last_write().number;
  writes.inherited.reset();
  if (node_.draining) return broken(node_.self() + " is stopping");

  const auto& limits = node_.config.limits;
  while (!writes.empty() && !broken_) {
    if (const auto fault = check_sizes(writes.front(), limits)) {
      refuse(writes.take(1), *fault, awaited);
      continue;
    }
    auto fitting =
        writes.take_while([&](const Message& next) { return !check_sizes(next, limits); });
    while (!fitting.empty() && !broken_) {
      auto& upstream = upstream_for(node_, fitting.front(), envelope.partition);
      pass_on(take_routed(node_, fitting, upstream), upstream, awaited);
    }
  }
}

void Relay::pass_on(Slice writes, Upstream& upstream, bool awaited) {
  const auto& route = route_cache_;
  if (route.from != writes.envelope || route.upstream != &upstream ||
      route.generation != node_.generation) {
    plan(writes.envelope, upstream);
  }
  if (route.refusal && route.refusal->code == Code::unavailable)
    return broken(route.refusal->message);
  if (route.refusal) return refuse(writes, *route.refusal, awaited);
  while (!writes.empty() && !broken_) {
    auto part = take_alike(writes, route.writable);
    const auto topic = part.front().topic;
    if (!route.writable.admits(topic) && route.to->op != kWithdrawn) {
      const auto& peer = server_.link().peer();
      refuse(part, node_.policy.refusal(peer, Right::write, route.to->domain, topic), awaited);
    } else {
      send_on(std::move(part), upstream, awaited);
    }
  }
}

void Relay::send_on(Slice writes, Upstream& upstream, bool awaited) {
  const auto& route = route_cache_;
  if (has_refused_) return broken(std::string{kBrokenByRefusal});
  auto* circuit = circuit_over(upstream);
  if (circuit == nullptr) return broken(upstream.unavailable(route.to->domain).message);

  writes.envelope = route.to;
  while (!writes.empty() && !broken_) {
    auto part = route.dirty ? node_.outbox->take_dirty(writes) : writes.take(writes.count);
    const bool dirty = route.dirty && part.envelope == route.to;
    if (dirty && part.time == 0) part.time = node_.loop.wall_millis();
    passing_.push_back({part, server_.link().slow_parcel(), dirty, awaited});
    if (route.plain) last_plain_ = part.last_write().number;
    if (dirty) held_through_ = std::max(held_through_, std::exchange(last_plain_, 0));
    if (dirty && held_through_ == 0) node_.interests->add_dirty({part, server_.dirty_past});
    circuit->write(std::move(part), awaited, stamp_);
  }
}

void Relay::refuse(const Slice& writes, const Error& reason, bool awaited) {
  has_refused_ = true;
  server_.confirm(id_, writes.write_id.number, writes.count, {reason},
                  std::make_shared<CommitInfo>(), awaited);
}

void Relay::plan(const EnvelopePtr& from, Upstream& upstream) {
  auto to = *from;
  to.route.push_back(node_.self());
  const bool dirty = mark_dirty(to, upstream, node_.self());
  const bool plain = to.op == Op::publish && !upstream.dirty_read(to.domain);
  auto refusal = node_.check(server_.link().peer(), Right::write, to.domain);
  if (!refusal) refusal = upstream.check_loop(to.route);
  auto envelope = std::make_shared<const Envelope>(std::move(to));
  route_cache_ = {from,
                  &upstream,
                  node_.generation,
                  std::move(envelope),
                  std::move(refusal),
                  dirty,
                  plain,
                  node_.names(server_.link().peer(), Right::write, from->domain)};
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
  if (!route_cache_.to) return;
  const auto& to = *route_cache_.to;
  // No rule leads to a node's domain, and its upstream may have gone.
  if (node_of_domain(to.domain) || route_cache_.upstream->hop().by_content) return;
  if (&node_.upstreams->to(to.domain, to.partition) != route_cache_.upstream) upstream_changed();
}

void Relay::confirmed(std::uint64_t number, std::uint64_t count, const WriteResult& result,
                      const CommitInfoPtr& commit_info) {
  passing_.confirm(number, count, [&](const Passing& passing, std::uint64_t offset) {
    if (!broken_) {
      server_.confirm(id_, number + offset, passing.writes.count, result.after(offset), commit_info,
                      passing.awaited);
    }
  });
  pop_confirmed();
}

// A refusal on the way may come ahead of the master's word on earlier writes, and waits for that.
void Relay::pop_confirmed() {
  std::uint64_t settled = 0;
  for (; !passing_.empty() && passing_.front().confirmed; passing_.pop_front()) {
    const auto& passing = passing_.front();
    if (passing.dirty) node_.interests->confirm_dirty(passing.writes);
    if (passing.parcel) passing.parcel->awaited = false;
    settled = passing.writes.last_write().number;
  }
  if (settled == 0 || held_through_ == 0) return;
  const auto past = server_.dirty_past = node_.interests->dirty_logs().now();
  if (settled < held_through_) return;
  held_through_ = 0;
  for_each_dirty([&](const Slice& writes) { node_.interests->add_dirty({writes, past}); });
}

void Relay::broken(const std::string& reason) {
  if (std::exchange(broken_, true)) return;
  server_.link().send(FrameKind::broken, ControlFrame{.id = id_, .text = reason});
}

void Relay::upstream_changed() {
  broken("the way from " + node_.self() + " to the master has changed");
  onward_.clear();
}

void Relay::offer_dirty(Interest& interest) const {
  if (held_through_ != 0) return;
  for_each_dirty([&](const Slice& writes) { interest.offer_dirty({writes, server_.dirty_past}); });
}

}  // namespace blaster
