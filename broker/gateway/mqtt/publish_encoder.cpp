#include "broker/gateway/mqtt/publish_encoder.hpp"

#include "broker/gateway/mqtt/encoder.hpp"

namespace blaster::mqtt {

// A label is one varint: the QoS in two bits, three flags, room for three more, the identifier.
DeliveryOptions DeliveryOptions::of(std::string_view label) {
  const auto bits = binary::Input{label}.varint();
  return {static_cast<std::uint32_t>(bits >> 8), static_cast<Qos>(bits & 3), (bits & 4) != 0,
          (bits & 8) != 0, (bits & 16) != 0};
}

std::string DeliveryOptions::label() const {
  using binary::flag;
  std::string label;
  binary::put_varint(label, std::uint64_t{subscription_id} << 8 | qos | flag(no_local, 4) |
                                flag(retain_as_published, 8) | flag(hides_dollar, 16));
  return label;
}

std::size_t PublishHead::property_bytes() const {
  return properties.size() + (alias != 0 ? 3 : 0) +
         (subscription_id != 0 ? 1 + binary::varint_bytes(subscription_id) : 0);
}

std::size_t PublishHead::body_bytes() const {
  return 2 + name.size() + (id != 0 ? 2 : 0) + (v5 ? with_length(property_bytes()) : 0) +
         payload_bytes;
}

std::size_t PublishHead::packet_bytes() const { return 1 + with_length(body_bytes()); }

char* PublishHead::put(char* at) const {
  at = put_string(put_fixed_header(at, PacketType::publish, flags, body_bytes()), name);
  if (id != 0) at = put_word(at, id);
  if (!v5) return at;
  at = put_text(binary::put_varint(at, property_bytes()), properties);
  if (alias != 0) at = put_word(put_id(at, PropertyId::topic_alias), alias);
  if (subscription_id == 0) return at;
  return binary::put_varint(put_id(at, PropertyId::subscription_id), subscription_id);
}

const PublishEncoder::Packets& PublishEncoder::encode(const Slice& messages, const Form& form,
                                                      std::int64_t wall_millis) {
  Subject subject{messages.block->serial(),
                  messages.from,
                  messages.count,
                  messages.envelope,
                  messages.front().taken(),
                  wall_millis,
                  form};
  for (auto& [known, packets] : recent_) {
    if (known != subject) continue;
    packets.repeated = true;
    return packets;
  }
  auto& [known, packets] = recent_[oldest_++ % recent_.size()];
  known = std::move(subject);
  fill(packets, messages, known);
  return packets;
}

[[gnu::flatten]] void PublishEncoder::fill(Packets& packets, const Slice& messages,
                                           const Subject& subject) {
  const auto& [options, initial, v5] = subject.form;
  packets.bytes.clear();
  packets.largest = 0;
  packets.has_origins = packets.repeated = false;
  for (std::uint32_t index = 0; index < messages.count; ++index) {
    const auto message = translator_.to_mqtt(messages[index], v5);
    if (message.expired || !options.passes(message, initial)) continue;
    const PublishHead head{.name = message.name,
                           .properties = message.properties,
                           .payload_bytes = message.payload.size(),
                           .subscription_id = options.subscription_id,
                           .flags = options.retain_flag(message, initial),
                           .v5 = v5};
    const auto size = head.packet_bytes();
    put_text(head.put(packets.bytes.extend(size)), message.payload);
    packets.largest = std::max(packets.largest, size);
    packets.has_origins |= message.origin != 0;
  }
}

}  // namespace blaster::mqtt
