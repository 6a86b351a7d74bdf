#include "broker/cluster/client/publisher.hpp"

#include <algorithm>

#include "broker/cluster/client/write_request.hpp"
#include "broker/cluster/dispatcher.hpp"
#include "broker/cluster/forward/writes.hpp"

namespace blaster {

std::size_t Publisher::write(Request& first, const Burst& burst) {
  const bool alike = conclude(first, try_write(first)) && fits_lane(first, burst);
  return write_each(first, burst, alike ? write_down_lane(first, burst) : 0);
}

std::size_t Publisher::write_each(Request& like, const Burst& burst, std::size_t next) {
  for (; next < burst.size() && !crowded(); ++next) {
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
bool Publisher::fits_lane(const Request& first, const Burst& burst) const {
  return first.dedupe.empty() && !node_.router->looks_at_content(lane_.routed->domain) &&
         passes_checks(burst, node_.config.limits);
}

// Returns how many items it took.
std::size_t Publisher::write_down_lane(Request& first, const Burst& burst) {
  const Message like{.envelope = lane_.routed, .priority = priority_of(first)};
  if (lane_.stream != nullptr) {
    std::size_t next = 0;
    for (; next < burst.size() && !crowded(); ++next) {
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
  if (!fits_lane(request, partition)) {
    if (auto fault = open_lane(request, partition)) return fault;
  }
  auto message = take_message(request, lane_.plain);
  auto& way = way_for(*node_.ways, *message);
  // A domain that has become this node's own may still have a stream to finish.
  if (lane_.way != &way || lane_.generation != node_.generation || (way.fixed() && lane_.stream)) {
    if (auto fault = route_lane(way)) return fault;
  }
  message->envelope = lane_.routed;
  return lane_.stream == nullptr ? write_here(std::move(message), request)
                                 : forward(std::move(message), request);
}

bool Publisher::fits_lane(const Request& request, std::uint32_t partition) const {
  return lane_.plain && lane_.plain->partition == partition && lane_.to == request.to &&
         fits_envelope(request, *lane_.plain);
}

Fault Publisher::open_lane(const Request& request, std::uint32_t partition) {
  auto envelope = make_envelope(request, node_.config.limits);
  if (!envelope) return envelope.error();
  // Before a way is made for it.
  if (auto fault = node_.check(user_, Right::write, envelope->domain)) return fault;
  if (auto fault = node_.ways->check_room(envelope->domain)) return fault;
  envelope->partition = partition;
  envelope->sender = user_;
  envelope->route = {node_.self()};
  lane_ = {std::make_shared<const Envelope>(std::move(*envelope)), request.to};
  return std::nullopt;
}

Fault Publisher::route_lane(Way& way) {
  const auto& plain = *lane_.plain;
  if (auto fault = node_.check(user_, Right::write, plain.domain)) return fault;
  if (auto fault = check_sizes(plain, node_.config.limits)) return fault;
  const auto stream = node_.outbox->stream_for(plain, way);
  if (!stream) return stream.error();
  lane_.routed = lane_.plain;
  lane_.dirty = false;
  if (way.hop().dirty_read) {
    auto routed = plain;
    lane_.dirty = mark_dirty(routed, way, node_.self());
    lane_.routed = std::make_shared<const Envelope>(std::move(routed));
  }
  lane_.way = &way;
  lane_.generation = node_.generation;
  lane_.stream = *stream;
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
  const auto& envelope = lane_.routed;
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
  auto& stream = *lane_.stream;
  if (auto fault = stream.check_room()) return fault;
  if (lane_.dirty) {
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

bool Publisher::crowded() const {
  return (lane_.stream != nullptr && lane_.stream->crowded()) ||
         (node_.local->journal().behind() && (uncommitted_ > 0 || lane_.stream != nullptr));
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
