#include "broker/domain/topics/ephemerals.hpp"

#include "broker/domain/topics/master_log.hpp"
#include "broker/log/stored_slice.hpp"

namespace blaster {

void Ephemerals::note(const Slice& entries) {
  const auto incarnation = entries.envelope->incarnation;
  const auto owner = entries.envelope->owner;
  const auto [node, added] = nodes_.try_emplace(incarnation);
  if (added) liveness_.heard(incarnation);
  auto& topics = node->second.owners[owner];
  if (topics.names.size() >= topics.prune_at && !log_.loading()) {
    absl::erase_if(topics.names, [&](const auto& name) { return !owns(incarnation, owner, name); });
    topics.prune_at = 2 * topics.names.size() + 64;
  }
  for (std::uint32_t index = 0; index < entries.count; ++index) {
    topics.names.emplace(entries[index].topic);
  }
  if (node->second.has_ended(owner)) doom(incarnation, owner);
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
  if (report.through != 0) {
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
  return {.error = restore(values, command.caller), .seq = generation};
}

void Ephemerals::answer(const Command& command, Responder respond, Reply reply) {
  if (reply.error || !command.request.wait || reply.seq != command.request.seq) {
    return context_.answer(std::move(respond), std::move(reply));
  }
  liveness_.answer(command, std::move(respond), [] { return work::KeepAliveReply{.idle = true}; });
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
    if (log_.upcoming_value_of(message.topic) != nullptr) continue;
    log_.publish(value, [](const Message& /*write*/, Seq /*seq*/) { return true; });
  }
  return std::nullopt;
}

void Ephemerals::doom(std::uint64_t incarnation, std::uint64_t owner) {
  const auto taken = nodes_.at(incarnation).owners.extract(owner);
  if (!taken) return;
  for (const auto& topic : taken.mapped().names) doomed_.push_back({incarnation, owner, topic});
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
