#include "broker/session/publisher.hpp"

#include <algorithm>

#include "broker/forward/writes.hpp"
#include "broker/routing/dispatcher.hpp"
#include "broker/session/write_request.hpp"

namespace blaster {

std::size_t Publisher::write(Request& first, const Burst& burst) {
  const bool alike = conclude(first, try_write(first)) && fits_route_cache(first, burst);
  return write_each(first, burst, alike ? write_down_route_cache(first, burst) : 0);
}

std::size_t Publisher::write_each(Request& like, const Burst& burst, std::size_t next) {
  for (; next < burst.size() && !backpressured(); ++next) {
    fill_in(like, burst, next);
    write(like);
  }
  return next;
}

// Counts a write that was taken, and answers one that was not. Returns which it was.
bool Publisher::conclude(const Request& request, Fault fault) {
  if (!fault) {
    ++(request.op == Op::enqueue ? node_.counters.enqueued : node_.counters.published);
    return true;
  }
  auto reply = refusal(std::move(*fault));
  reply.id = request.id;
  writer_.lock()->answer(std::move(reply));
  return false;
}

// Whether all of the burst would take the lane that `first` has just taken.
bool Publisher::fits_route_cache(const Request& first, const Burst& burst) const {
  return first.dedupe.empty() && !node_.router->looks_at_content(route_cache_.routed->domain) &&
         passes_checks(burst, node_.config.limits);
}

// Returns how many items it took.
std::size_t Publisher::write_down_route_cache(Request& first, const Burst& burst) {
  const Message like{.envelope = route_cache_.routed, .priority = priority_of(first)};
  if (route_cache_.stream != nullptr) {
    std::size_t next = 0;
    for (; next < burst.size() && !backpressured(); ++next) {
      conclude(first, forward(unpack(like, burst, next), first));
    }
    return next;
  }
  auto domain = node_.local->open(like.envelope->domain);
  if (!domain || !(*domain)->write(like, burst)) return 0;
  node_.counters.published += static_cast<std::int64_t>(burst.size());
  return burst.size();
}

Fault Publisher::try_write(Request& request) {
  if (auto fault = check_write(request, node_.config.limits)) return fault;
  const auto partition = request.op == Op::enqueue ? choose_partition(request) : 0;
  if (!fits_route_cache(request, partition)) {
    if (auto fault = open_route_cache(request, partition)) return fault;
  }
  auto message = take_message(request, route_cache_.plain);
  auto& upstream = upstream_for(*node_.upstreams, *message);
  // A domain that has become this node's own may still have a stream to finish.
  if (route_cache_.upstream != &upstream || route_cache_.generation != node_.generation ||
      (upstream.fixed() && route_cache_.stream)) {
    if (auto fault = route_route_cache(upstream)) return fault;
  }
  message->envelope = route_cache_.routed;
  return route_cache_.stream == nullptr ? write_here(std::move(message), request)
                                        : forward(std::move(message), request);
}

bool Publisher::fits_route_cache(const Request& request, std::uint32_t partition) const {
  return route_cache_.plain && route_cache_.plain->partition == partition &&
         route_cache_.to == request.to && fits_envelope(request, *route_cache_.plain);
}

Fault Publisher::open_route_cache(const Request& request, std::uint32_t partition) {
  auto envelope = make_envelope(request, node_.config.limits);
  if (!envelope) return envelope.error();
  // Before an upstream is made for it.
  if (auto fault = node_.check(user_, Right::write, envelope->domain)) return fault;
  if (auto fault = node_.upstreams->check_capacity(envelope->domain)) return fault;
  envelope->partition = partition;
  envelope->sender = user_;
  envelope->route = {node_.self()};
  route_cache_ = {std::make_shared<const Envelope>(std::move(*envelope)), request.to};
  return std::nullopt;
}

Fault Publisher::route_route_cache(Upstream& upstream) {
  const auto& plain = *route_cache_.plain;
  if (auto fault = node_.check(user_, Right::write, plain.domain)) return fault;
  if (auto fault = check_sizes(plain, node_.config.limits)) return fault;
  const auto stream = node_.outbox->stream_for(plain, upstream);
  if (!stream) return stream.error();
  route_cache_.routed = route_cache_.plain;
  route_cache_.dirty = false;
  if (upstream.hop().dirty_read) {
    auto routed = plain;
    route_cache_.dirty = mark_dirty(routed, upstream, node_.self());
    route_cache_.routed = std::make_shared<const Envelope>(std::move(routed));
  }
  route_cache_.upstream = &upstream;
  route_cache_.generation = node_.generation;
  route_cache_.stream = *stream;
  return std::nullopt;
}

// In turn, passing over those that are out of reach unless all are.
std::uint32_t Publisher::choose_partition(const Request& request) {
  static const std::string kDefault;
  const auto& domain = request.domain ? *request.domain : kDefault;
  const auto& partitions = node_.router->partitions(domain);
  if (partitions.size() == 1 || node_of_domain(domain)) return 0;
  if (!request.dedupe.empty()) return partitions[stable_hash(request.dedupe) % partitions.size()];
  for (std::size_t tries = 0;; ++tries) {
    const auto partition = partitions[node_.partition_turn++ % partitions.size()];
    if (tries == partitions.size() || !node_.outbox->is_cut_off(domain, partition))
      return partition;
  }
}

Fault Publisher::write_here(std::shared_ptr<Message> message, Request& request) {
  const auto& envelope = route_cache_.routed;
  auto domain = node_.local->open(envelope->domain, envelope->partition);
  if (!domain) return domain.error();
  auto [outcome, settled] = (*domain)->write(std::move(message));
  if (outcome.error) return outcome.error;
  if (request.id.empty() && settled) return std::nullopt;

  auto& log = (*domain)->log();
  auto answer = [this, envelope, outcome = std::move(outcome), id = std::move(request.id), &log] {
    --uncommitted_;
    if (id.empty()) return;
    auto reply = reply_to_write(envelope->op, outcome, log.log(), envelope->route);
    reply.id = id;
    writer_.lock()->answer(std::move(reply));
  };
  ++uncommitted_;
  settled ? answer() : node_.local->journal().after_commit(lifetime_.guard(std::move(answer)));
  return std::nullopt;
}

Fault Publisher::forward(std::shared_ptr<Message> message, Request& request) {
  auto& stream = *route_cache_.stream;
  if (auto fault = stream.check_capacity()) return fault;
  if (route_cache_.dirty) {
    // Here, so that the dirty read and the committed message are alike.
    message->time = node_.loop.wall_millis();
    node_.outbox->quieten_repeat(*message);
  }
  const auto number = stream.add(std::move(message), {writer_, std::move(request.id)});
  if (forwarded_.empty() || forwarded_.back().stream != &stream) {
    std::erase_if(forwarded_, [&](const Forwarded& one) {
      return one.stream == &stream || one.stream->has_settled(one.number);
    });
    forwarded_.push_back({&stream});
  }
  forwarded_.back().number = number;
  return std::nullopt;
}

bool Publisher::backpressured() const {
  return (route_cache_.stream != nullptr && route_cache_.stream->backpressured()) ||
         (node_.local->journal().behind() && (uncommitted_ > 0 || route_cache_.stream != nullptr));
}

Publisher::Progress Publisher::progress(const std::optional<std::string>& domain,
                                        Stage stage) const {
  auto progress =
      stage == Stage::settled && uncommitted_ > 0 ? Progress::under_way : Progress::reached;
  for (const auto& [stream, number] : forwarded_) {
    if (domain && *domain != stream->domain().name) continue;
    if (stage == Stage::sent ? stream->has_sent(number) : stream->has_settled(number)) continue;
    if (!stream->cut_off()) return Progress::under_way;
    progress = Progress::cut_off;
  }
  return progress;
}

}  // namespace blaster
