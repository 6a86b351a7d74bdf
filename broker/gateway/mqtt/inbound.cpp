#include "broker/gateway/mqtt/inbound.hpp"

#include <fmt/core.h>

#include "broker/gateway/mqtt/encoder.hpp"
#include "broker/session/common/passing.hpp"

namespace blaster::mqtt {
namespace {

// The id of a write. The session may still be answering an earlier connection's.
struct AnswerTicket {
  std::array<char, 4> start{'m'};
  std::uint32_t generation = 0;
  std::uint32_t number = 0;
};

}  // namespace

bool MqttInbound::publish(PublishPacket packet) {
  if (packet.alias != 0) packet.topic = topic_of(packet);
  if (packet.qos < 2) {
    write(packet, {});
    return true;
  }
  auto& session = *channel_.session;
  if (unreleased_.contains(packet.id)) {
    expect({.type = PacketType::pubrec, .id = packet.id, .ready = true, .repeat = true});
    return true;
  }
  if (channel_.peer.v5() && unreleased_.size() >= kReceiveMaximum) {
    throw MqttViolation{
        ReasonCode::receive_maximum_exceeded,
        fmt::format("{} messages await PUBREL; keep to Receive Maximum", unreleased_.size())};
  }
  const bool has_key = session.holds_write(packet.id);
  if (!has_key && channel_.lasting()) {
    keys_ = Keys::needed;
    return false;
  }
  unreleased_.insert(packet.id);
  write(packet, has_key ? session.key_for_write(packet.id) : "");
  return true;
}

std::string_view MqttInbound::topic_of(const PublishPacket& packet) {
  if (packet.alias > kTopicAliases) {
    throw MqttViolation{ReasonCode::topic_alias_invalid,
                        fmt::format("a topic alias is at most {}", kTopicAliases)};
  }
  if (aliases_.size() < packet.alias) aliases_.resize(packet.alias);
  auto& topic = aliases_[packet.alias - 1];
  // What is cut off is still too long for a domain and a topic, and is refused as that.
  if (!packet.topic.empty()) topic = packet.topic.substr(0, 2 * kMaxNameBytes + 2);
  if (!topic.empty()) return topic;
  throw MqttViolation{ReasonCode::protocol_error,
                      "a topic alias is used before it is set; send it with its topic first"};
}

void MqttInbound::write(const PublishPacket& packet, std::string_view dedupe) {
  auto write = channel_.node.translator.to_write(packet, channel_.origin);
  MessageTranslator::make_reply_if_one(write);
  AnswerTicket ticket{.generation = channel_.session->generation()};
  if (packet.qos > 0) {
    ticket.number = expect({packet.qos == 1 ? PacketType::puback : PacketType::pubrec, packet.id});
    write.id = {reinterpret_cast<const char*>(&ticket), sizeof ticket};
    write.dedupe = dedupe;
  } else if (packet.retain) {
    ++channel_.node.retained_unacknowledged;
  }
  channel_.session->connection().write(write);
}

void MqttInbound::prepare(std::string_view packets) {
  if (keys_ != Keys::needed) return;
  const auto version = channel_.peer.version;
  try {
    for (std::size_t keys = 0; keys < kReceiveMaximum;) {
      const auto header = read_fixed_header(packets, version);
      if (!header || header->packet_bytes() > packets.size()) break;
      const auto body = packets.substr(header->bytes, header->body_bytes);
      packets.remove_prefix(header->packet_bytes());
      if (header->type() != PacketType::publish) continue;
      if (const auto packet = read_publish(header->first, body, version); packet.qos == 2) {
        channel_.session->key_for_write(packet.id);
        ++keys;
      }
    }
  } catch (const MqttViolation&) {  // It is found again, when the packets before it are served.
  }
  keys_ = Keys::saving;
  channel_.after_saving([this] {
    keys_ = Keys::saved;
    channel_.wake.soon();
  });
}

void MqttInbound::release(PacketId id) {
  const bool held = channel_.session->release_write(id);
  Answer answer{PacketType::pubcomp, id};
  if (unreleased_.erase(id) == 0 && !held && channel_.peer.v5()) {
    answer.problem = std::make_unique<MqttOutcome>(MqttOutcome{ReasonCode::packet_id_not_found});
  }
  channel_.after_saving([this, number = expect(std::move(answer))] {
    find(number)->ready = true;
    send_answers();
  });
}

std::uint32_t MqttInbound::expect(Answer answer) {
  answers_.push_back(std::move(answer));
  return first_answer_ + static_cast<std::uint32_t>(answers_.size() - 1);
}

MqttInbound::Answer* MqttInbound::find(std::uint32_t number) {
  const std::uint32_t index = number - first_answer_;
  return index < answers_.size() ? &answers_[index] : nullptr;
}

void MqttInbound::settle(std::string_view id, const Fault& fault) {
  AnswerTicket ticket;
  if (id.size() != sizeof ticket) return fault ? refuse_unacknowledged(*fault) : void();
  std::memcpy(&ticket, id.data(), sizeof ticket);
  auto* answer =
      ticket.generation == channel_.session->generation() ? find(ticket.number) : nullptr;
  if (answer == nullptr) return;
  answer->ready = true;
  // Only a reply that comes second or too late finds nobody, which is no fault of its sender.
  if (!fault || fault->code == Code::not_found) return;
  answer->problem = std::make_unique<MqttOutcome>(outcome_of(*fault));
  // The write may have been made, or can be at another try, so the client must keep its message.
  if (is_passing(fault)) answer->problem->code = ReasonCode::unspecified_error;
}

// QoS 0 may be lost while the node is in trouble, but a client must learn of its own mistakes.
void MqttInbound::refuse_unacknowledged(const Error& error) {
  if (is_passing(error) || error.code == Code::full) {
    return channel_.warn("has lost a message at QoS 0: " + error.message);
  }
  auto outcome = outcome_of(error);
  if (error.code == Code::too_large) outcome.code = ReasonCode::packet_too_large;
  channel_.fail(outcome);
}

void MqttInbound::send_answers() {
  if (answers_.size() >= kMaxAnswers && answers_.front().ready) channel_.wake.soon();
  for (; !answers_.empty() && answers_.front().ready && channel_.connected(); ++first_answer_) {
    const auto& answer = answers_.front();
    answer.problem ? send_problem(answer)
                   : void(put_ack(channel_.extend(kAckBytes), answer.type, answer.id));
    answers_.pop_front();
  }
}

// Any acknowledgement would tell a client of version 3 that its message is safe.
void MqttInbound::send_problem(const Answer& answer) {
  const auto& problem = *answer.problem;
  if (!channel_.peer.v5() || problem.code == ReasonCode::unspecified_error) {
    return channel_.fail(problem);
  }
  channel_.send(encode_ack(answer.type, answer.id, problem, channel_.peer));
  if (answer.type != PacketType::pubrec || answer.repeat) return;
  // The id is free again. Its key need not be gone from the disk, as nothing was written under it.
  unreleased_.erase(answer.id);
  channel_.session->release_write(answer.id);
  for (auto& later : answers_) {
    if (later.repeat && later.id == answer.id)
      later.problem = std::make_unique<MqttOutcome>(problem);
  }
}

}  // namespace blaster::mqtt
