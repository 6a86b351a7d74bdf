#include "broker/domain/topics/ephemerals.hpp"

#include "broker/domain/topics/master_log.hpp"
#include "broker/log/stored_slice.hpp"

namespace blaster {

void Ephemerals::note(Topic& topic, const Envelope& envelope) {
  topic.ephemeral = true;
  const auto [node, added] = nodes_.try_emplace(envelope.incarnation);
  if (added) liveness_.heard(envelope.incarnation);
  node->second.owners[envelope.owner].insert(topic.name());
  if (node->second.has_ended(envelope.owner)) doom(envelope.incarnation, envelope.owner);
}

void Ephemerals::note_replaced(Topic& topic, const Envelope& next) {
  constexpr std::size_t kMaxUntold = 10'000;
  topic.ephemeral = false;
  const auto& former = *topic.upcoming().in->slice.envelope;
  if (next.incarnation == former.incarnation && next.owner == former.owner) return;
  auto* node = find_or_null(nodes_, former.incarnation);
  auto* topics = node == nullptr ? nullptr : find_or_null(node->owners, former.owner);
  if (topics == nullptr) return;
  topics->erase(topic.name());
  auto& untold = node->replaced.entries;
  if (former.serial == 0 || untold.size() >= kMaxUntold) return;
  untold.push_back({former.owner, topic.name(), former.serial});
}

bool Ephemerals::owns(std::uint64_t incarnation, std::uint64_t owner,
                      std::string_view topic) const {
  const auto* value = log_.upcoming_value_of(topic);
  if (value == nullptr) return false;
  const auto& envelope = *value->in->slice.envelope;
  return envelope.incarnation == incarnation && envelope.owner == owner;
}

Reply Ephemerals::hear(const Command& command) {
  auto report = binary::decode<PresenceReport>(command.request.notice);
  const auto incarnation = command.caller.incarnation;
  auto& node = nodes_[incarnation];
  const auto generation = liveness_.heard(incarnation);
  const auto values = std::exchange(report.values, {});
  auto ended = std::exchange(report.ended, {});
  Reply reply{.seq = generation};
  if (report.through != 0) {
    if (!node.replaced.entries.empty())
      reply.body = binary::encode(std::exchange(node.replaced, {}));
    node.last = std::move(report);
    node.ended.clear();
    for (const auto& [owner, topics] : node.owners) {
      if (node.has_ended(owner)) ended.push_back(owner);
    }
  }
  for (const auto owner : ended) {
    node.ended.insert(owner);
    doom(incarnation, owner);
  }
  reply.error = restore(values, command.caller);
  return reply;
}

void Ephemerals::answer(const Command& command, Responder respond, Reply reply) {
  if (reply.error || !command.request.wait || reply.seq != command.request.seq) {
    return context_.answer(std::move(respond), std::move(reply));
  }
  liveness_.answer(command, std::move(respond), [this, incarnation = command.caller.incarnation] {
    return work::KeepAliveReply{.idle = nodes_.at(incarnation).replaced.entries.empty()};
  });
}

// The node may not have heard yet that a client has erased it.
bool Ephemerals::is_missing(const Message& value) const {
  if (log_.upcoming_value_of(value.topic) != nullptr) return false;
  const auto* erasure = log_.upcoming_erasure_of(value.topic);
  if (erasure == nullptr) return true;
  const auto& taken = *erasure->in->slice.envelope;
  return taken.incarnation != value.envelope->incarnation || taken.serial != value.envelope->serial;
}

// One that is refused stays away, as it would if its client had published it now.
Fault Ephemerals::restore(const Names& values, const Caller& caller) {
  if (!values.empty() && (log_.loading() || !doomed_.empty())) {
    return Error{Code::unavailable, "the master is busy with the domain's values; try again"};
  }
  for (const auto& stored : values) {
    const auto value = from_stored(stored);
    const auto& envelope = *value.envelope;
    const auto message = value.front();
    if (value.count != 1 || envelope.op != Op::publish || envelope.domain != log_.domain() ||
        !envelope.ephemeral || envelope.incarnation != caller.incarnation ||
        require_name("topic", message.topic) || check_extras(message.fields())) {
      throw binary::Malformed{"a value to be restored is not one of the node's own"};
    }
    if (!is_missing(message)) continue;
    log_.publish(value, [](const Message& /*write*/, Seq /*seq*/) { return true; });
  }
  return std::nullopt;
}

void Ephemerals::doom(std::uint64_t incarnation, std::uint64_t owner) {
  const auto taken = nodes_.at(incarnation).owners.extract(owner);
  if (!taken) return;
  for (const auto& topic : taken.mapped()) doomed_.push_back({incarnation, owner, topic});
  erase_timer_.soon();
}

void Ephemerals::lose(std::uint64_t incarnation) {
  const auto& owners = nodes_.at(incarnation).owners;
  while (!owners.empty()) doom(incarnation, owners.begin()->first);
  nodes_.erase(incarnation);
}

void Ephemerals::erase_some() {
  if (log_.loading()) return erase_timer_.after(Millis{100});
  constexpr int kPerTurn = 256;
  for (int done = 0; done < kPerTurn && !doomed_.empty(); ++done, doomed_.pop_front()) {
    const auto& [incarnation, owner, topic] = doomed_.front();
    if (owns(incarnation, owner, topic)) log_.expire(topic);
  }
  if (!doomed_.empty()) erase_timer_.soon();
}

}  // namespace blaster
