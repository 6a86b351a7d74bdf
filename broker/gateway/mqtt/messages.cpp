#include "broker/gateway/mqtt/messages.hpp"

#include "broker/gateway/mqtt/decoder.hpp"
#include "broker/gateway/mqtt/encoder.hpp"
#include "broker/routing/message_ages.hpp"

namespace blaster::mqtt {
namespace {

// Extras::opaque is stored: a byte that holds the QoS and this bit, any origin, then properties.
constexpr unsigned kHasOrigin = 4;
constexpr unsigned kQosBits = 3;

constexpr std::string_view kReplyPrefix = "$reply/";

constexpr std::int64_t kSecond = 1000;
constexpr std::int64_t kLongestTtl = kSecond * 60 * 60 * 24 * 365 * 100;

// Returns the properties.
std::string_view read_opaque(std::string_view opaque, OutgoingMessage& message) {
  const auto first = static_cast<unsigned char>(opaque.front());
  opaque.remove_prefix(1);
  message.qos = static_cast<Qos>(std::min(first & kQosBits, 2U));
  if ((first & kHasOrigin) == 0 || opaque.size() < sizeof(Origin)) return opaque;
  for (const char byte : opaque.substr(0, sizeof(Origin))) {
    message.origin = message.origin << 8 | static_cast<unsigned char>(byte);
  }
  return opaque.substr(sizeof(Origin));
}

}  // namespace

Write MessageTranslator::to_write(const PublishPacket& packet, Origin origin) {
  const auto [domain, topic] = names.resolve(packet.topic);
  const bool erases = packet.retain && packet.payload.empty();
  Write write{.op = Op::publish,
              .domain = domain,
              .topic = topic,
              .payload = packet.payload,
              .persistent = packet.qos > 0 || packet.retain,
              .retain = packet.retain && !erases};
  write.erases = erases;
  const bool qos_is_implied = packet.qos == (write.persistent == true ? 1 : 0);
  if (packet.properties.empty() && qos_is_implied && origin == 0) return write;

  headers_.clear();
  opaque_.clear();
  *opaque_.extend(1) = static_cast<char>(packet.qos | (origin != 0 ? kHasOrigin : 0));
  if (origin != 0) {
    put_long(put_long(opaque_.extend(sizeof origin), static_cast<std::uint32_t>(origin >> 32)),
             static_cast<std::uint32_t>(origin));
  }
  for_each_property(packet.properties, [&](const MqttProperty& property) {
    if (property.id == PropertyId::user_property) {
      pack_header(headers_, property.text, property.value);
    } else if (property.id == PropertyId::content_type && !property.text.empty()) {
      write.extras.content_type = property.text;
    } else if (property.id == PropertyId::message_expiry) {
      write.extras.ttl = std::clamp<std::int64_t>(property.number * kSecond, 1, kLongestTtl);
    } else if (property.id != PropertyId::topic_alias && property.id != PropertyId::will_delay) {
      opaque_.append(property.whole);
    }
  });
  write.extras.headers = headers_.view();
  if (opaque_.size() > 1 || !qos_is_implied) write.extras.opaque = opaque_.view();
  return write;
}

void MessageTranslator::make_reply_if_one(Write& publish) {
  if (!publish.topic.starts_with(kReplyPrefix) || !publish.domain.empty()) return;
  const auto to = publish.topic.substr(kReplyPrefix.size());
  if (!parse_reply_to(to)) return;
  Write reply{.op = Op::reply, .to = to, .payload = publish.payload};
  reply.extras.content_type = publish.extras.content_type;
  reply.extras.headers = publish.extras.headers;
  publish = reply;
}

// Some responders insist on correlation data, so it is given though it is not needed.
std::string_view MessageTranslator::response_properties(const WriteId& ticket) {
  std::array<char, kReplyPrefix.size() + kMaxMidBytes> text{};
  const std::string_view topic{text.data(),
                               put_reply_to(put_text(text.data(), kReplyPrefix), ticket)};
  const auto to = topic.substr(kReplyPrefix.size());
  response_.clear();
  put_string(put_id(response_.extend(3 + topic.size()), PropertyId::response_topic), topic);
  put_string(put_id(response_.extend(3 + to.size()), PropertyId::correlation_data), to);
  return response_.view();
}

OutgoingMessage MessageTranslator::to_mqtt(const Message& message, bool with_properties) {
  const auto& envelope = *message.envelope;
  OutgoingMessage outgoing{.name = name_of(message),
                           .payload = message.data(payload_),
                           .qos = static_cast<Qos>(envelope.persistent ? 1 : 0),
                           .retained = !envelope.transient || envelope.erases};
  // Otherwise whoever may write to the default domain could speak for the others.
  outgoing.nameless =
      !is_topic_name(outgoing.name) || names.resolve(outgoing.name).domain != envelope.domain;
  if (envelope.op == Op::request) {
    outgoing.retained = false;
    outgoing.properties = properties_of(message.fields(), response_properties(message.write_id), 0);
    return outgoing;
  }
  if (message.extras.empty()) return outgoing;

  const auto extras = message.fields();
  const auto own = extras.opaque.empty() ? extras.opaque : read_opaque(extras.opaque, outgoing);
  const auto age = extras.ttl ? ages->of(message).count() : 0;
  // MQTT counts whole seconds, and no message is on time for less.
  outgoing.expired = extras.ttl && age >= std::max(*extras.ttl, kSecond);
  if (with_properties) outgoing.properties = properties_of(extras, own, age);
  return outgoing;
}

std::string_view MessageTranslator::name_of(const Message& message) {
  const auto& domain = message.envelope->domain;
  if (domain.empty()) return message.topic;
  name_.clear();
  auto* at = name_.extend(domain.size() + 1 + message.topic.size());
  put_text(put_text(put_text(at, domain), "/"), message.topic);
  return name_.view();
}

// Text that MQTT cannot carry is left out, since the subscriber would hang up at it.
std::string_view MessageTranslator::properties_of(const Extras& extras, std::string_view own,
                                                  std::int64_t age) {
  properties_.clear();
  properties_.append(own);
  if (extras.ttl) {
    const auto left = (*extras.ttl - age + kSecond - 1) / kSecond;
    put_long(put_id(properties_.extend(5), PropertyId::message_expiry),
             static_cast<std::uint32_t>(std::clamp<std::int64_t>(left, 0, kNeverExpires)));
  }
  if (const auto type = extras.content_type; !type.empty() && is_mqtt_text(type)) {
    put_string(put_id(properties_.extend(3 + type.size()), PropertyId::content_type), type);
  }
  for_each_header(extras.headers, [this](std::string_view name, std::string_view value) {
    if (!is_mqtt_text(name) || !is_mqtt_text(value)) return;
    auto* at = properties_.extend(5 + name.size() + value.size());
    put_string(put_string(put_id(at, PropertyId::user_property), name), value);
  });
  return properties_.view();
}

}  // namespace blaster::mqtt
