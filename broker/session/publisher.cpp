#include "broker/session/publisher.hpp"

#include "broker/session/common/write_request.hpp"

namespace blaster {

Result<EnvelopePtr> Publisher::envelope_for(const Write& write) {
  for (const auto& route : routes_) {
    if (fits_envelope(write, *route.plain)) return route.plain;
  }
  auto envelope = make_envelope(write);
  if (!envelope) return envelope.error();
  // Before an upstream is made for it.
  if (auto fault = node_.check(caller_, Right::write, envelope->domain)) return *fault;
  envelope->sender = caller_.user;
  envelope->has_quota = caller_.quota != 0;
  envelope->route = {node_.self()};
  return EnvelopePtr{std::make_shared<const Envelope>(std::move(*envelope))};
}

void Publisher::write(Slice& writes) {
  const auto first = writes.front();
  const bool scattered = first.envelope->op == Op::enqueue &&
                         !node_of_domain(first.envelope->domain) &&
                         node_.router->partitions(first.envelope->domain).size() > 1;
  const auto partition = scattered ? choose_partition(first) : 0;
  auto& upstream = upstream_for(node_, first, partition);
  const auto route = route_for(writes.envelope, partition, upstream);
  if (route && (*route)->destination == nullptr) last_stream_ = {};

  auto part = scattered || backpressured() ? writes.take(1) : take_routed(node_, writes, upstream);
  if (!route) return client_.lock()->answer(part, refusal(route.error()));
  const auto& writable = (*route)->writable;
  if (writable.all()) return write_routed(std::move(part), **route);
  while (!part.empty()) write_routed(take_alike(part, writable), **route);
}

// The first write stands for all.
void Publisher::write_routed(Slice part, const Route& route) {
  Fault fault;
  if (route.writable.all() || route.writable.admits(part.front().topic)) {
    part.envelope = route.routed;
    fault = route.destination == nullptr ? write_here(part) : forward(part, route);
  } else {
    fault = node_.policy.refusal(caller_, Right::write, part.envelope->domain, part.front().topic);
  }
  if (fault) client_.lock()->answer(part, refusal(std::move(*fault)));
}

// In turn, passing over those that are out of reach unless all are.
std::uint32_t Publisher::choose_partition(const Message& write) {
  const auto& domain = write.envelope->domain;
  const auto& partitions = node_.router->partitions(domain);
  const auto extras = write.fields();
  // One master must see all such jobs of a queue, and only this one stays as partitions are added.
  if (!extras.key.empty() || !extras.unique.empty()) return 0;
  if (!write.dedupe.empty()) return partitions[stable_hash(write.dedupe) % partitions.size()];
  for (std::size_t tries = 0;; ++tries) {
    const auto partition = partitions[node_.partition_turn++ % partitions.size()];
    if (tries == partitions.size() || !node_.outbox->is_cut_off(domain, partition))
      return partition;
  }
}

Result<const Publisher::Route*> Publisher::route_for(const EnvelopePtr& plain,
                                                     std::uint32_t partition, Upstream& upstream) {
  // A domain that has become this node's own may still have a stream to finish.
  std::erase_if(routes_, [this](const Route& route) {
    return route.generation != node_.generation ||
           (route.upstream->fixed() && route.destination != nullptr);
  });
  for (const auto& route : routes_) {
    if (route.plain == plain && route.upstream == &upstream &&
        route.routed->partition == partition) {
      return &route;
    }
  }
  if (auto fault = node_.check(caller_, Right::write, plain->domain)) return *fault;
  Route route{plain, plain, &upstream, node_.generation};
  route.writable = node_.names(caller_, Right::write, plain->domain);
  if (partition != 0 || upstream.hop().dirty_read) {
    auto routed = *plain;
    routed.partition = partition;
    route.dirty = mark_dirty(routed, upstream, node_.self());
    route.routed = std::make_shared<const Envelope>(std::move(routed));
  }
  const auto destination = node_.outbox->destination_for(*route.routed, upstream);
  if (!destination) return destination.error();
  route.destination = *destination;

  constexpr std::size_t kRoutes = 16;
  if (routes_.size() == kRoutes) routes_.erase(routes_.begin());
  return &routes_.emplace_back(std::move(route));
}

Fault Publisher::write_here(Slice& writes) {
  const auto domain = node_.local->open(writes.envelope->domain, writes.envelope->partition);
  if (!domain) return domain.error();
  // Only a connection that is closing hands over writes that should wait.
  if (node_.local->awaits_loading(writes)) {
    node_.local->defer(writes);
    return std::nullopt;
  }
  while (!writes.empty()) {
    auto accepted = (*domain)->write(writes);
    auto taken = writes.take(accepted.count);
    if (!accepted.result.error) count(taken);
    const bool at_once = accepted.settled || accepted.result.error;
    auto answer = [this, taken = std::move(taken), result = std::move(accepted.result),
                   &log = (*domain)->log()] {
      --uncommitted_;
      if (!result.error && taken.front().id.empty()) return;
      const auto& envelope = *taken.envelope;
      client_.lock()->answer(taken, reply_to_write(envelope.op, result, log.log(), envelope.route));
    };
    ++uncommitted_;
    at_once ? answer() : node_.local->journal().after_commit(lifetime_.guard(std::move(answer)));
  }
  return std::nullopt;
}

// Leaves those that it refuses.
Fault Publisher::forward(Slice& writes, const Route& route) {
  // Here, so that the dirty read and the committed message are alike.
  if (route.dirty) writes.time = node_.loop.wall_millis();
  while (!writes.empty()) {
    const auto [stream, alike] = route.destination->choose(writes);
    if (last_stream_.get() != stream) last_stream_ = OutboxStream::Ref{*stream};
    if (auto fault = stream->check_capacity()) return fault;
    if (writes.envelope->has_quota) {
      const auto demand = Demand::on(node_.local->journal().disk(), writes.sub(0, alike).bytes());
      if (auto fault = node_.local->headroom().take(caller_.user, {demand})) return fault;
    }
    auto part = writes.take(alike);
    count(part);
    std::uint64_t number = 0;
    while (!part.empty()) {
      number =
          stream->add(route.dirty ? node_.outbox->take_dirty(part) : part.take(alike), client_);
    }
    std::erase_if(forwarded_, [this](const Forwarded& one) {
      const auto* earlier = one.stream.get();
      return earlier == nullptr || earlier == last_stream_.get() ||
             earlier->has_settled(one.number);
    });
    forwarded_.push_back({last_stream_, number});
  }
  return std::nullopt;
}

void Publisher::count(const Slice& taken) {
  auto& counters = node_.counters;
  (taken.envelope->op == Op::enqueue ? counters.enqueued : counters.published) += taken.count;
}

bool Publisher::backpressured() const {
  const auto* stream = last_stream_.get();
  return (stream != nullptr && stream->backpressured()) ||
         (node_.local->journal().behind() && (uncommitted_ > 0 || stream != nullptr));
}

Publisher::Progress Publisher::progress(const std::optional<std::string>& domain,
                                        Stage stage) const {
  auto progress =
      stage == Stage::settled && uncommitted_ > 0 ? Progress::under_way : Progress::reached;
  for (const auto& [held, number] : forwarded_) {
    const auto* stream = held.get();
    if (stream == nullptr || (domain && *domain != stream->domain().name)) continue;
    if (stage == Stage::sent ? stream->has_sent(number) : stream->has_settled(number)) continue;
    if (!stream->cut_off()) return Progress::under_way;
    progress = Progress::cut_off;
  }
  return progress;
}

}  // namespace blaster
