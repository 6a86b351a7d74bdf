#include "broker/gateway/mqtt/decoder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "client/wire/binary.hpp"
#include "client/wire/text.hpp"
#include "config/limits.hpp"

namespace blaster::mqtt {
namespace {

using enum PropertyId;

constexpr std::size_t kMaxVarintBytes = 4;

[[noreturn, gnu::cold]] void malformed(std::string_view problem) {
  throw MqttViolation{ReasonCode::malformed_packet, std::string{problem}};
}

[[noreturn, gnu::cold]] void breach(std::string_view problem) {
  throw MqttViolation{ReasonCode::protocol_error, std::string{problem}};
}

// Takes a variable byte integer off the front, if all of it is there.
std::optional<std::uint32_t> take_varint(std::string_view& bytes, bool shortest) {
  std::uint32_t value = 0;
  for (std::size_t size = 0; size < bytes.size();) {
    const auto byte = static_cast<std::uint8_t>(bytes[size]);
    value |= (byte & 0x7fU) << (7 * size++);
    if (byte < 0x80) {
      if (shortest && size > binary::varint_bytes(value)) malformed("a length is padded");
      bytes.remove_prefix(size);
      return value;
    }
    if (size == kMaxVarintBytes) malformed("a length has more than four bytes");
  }
  return std::nullopt;
}

class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_{bytes} {}

  bool empty() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  std::uint32_t number(std::size_t size) {
    std::uint32_t value = 0;
    for (const char byte : take(size)) value = value << 8 | static_cast<std::uint8_t>(byte);
    return value;
  }
  std::uint8_t byte() { return static_cast<std::uint8_t>(number(1)); }
  std::uint16_t word() { return static_cast<std::uint16_t>(number(2)); }
  std::uint32_t varint() {
    const auto value = take_varint(rest_, true);
    if (!value) malformed(kCutShort);
    return *value;
  }
  PacketId packet_id() {
    const auto id = word();
    if (id == 0) breach("a packet identifier is 0; count from 1");
    return id;
  }

  std::string_view data() { return take(word()); }
  std::string_view text() { return checked(data()); }
  std::string_view properties(MqttVersion version) {
    return version == MqttVersion::v5 ? take(varint()) : std::string_view{};
  }
  void end() const {
    if (!empty()) malformed("a packet goes on after its last field");
  }

  static std::string_view checked(std::string_view text) {
    if (!is_mqtt_text(text)) malformed("a string is not UTF-8, or holds a control character");
    return text;
  }

 private:
  static constexpr std::string_view kCutShort = "a packet ends in the middle of a field";

  std::string_view take(std::size_t size) {
    if (size > rest_.size()) malformed(kCutShort);
    const auto taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_;
};

MqttProperty take_property(FieldReader& input) {
  const auto start = input.rest();
  MqttProperty property{static_cast<PropertyId>(input.byte())};
  switch (property.id) {
    case payload_format:
    case request_problem_information:
    case request_response_information:
      property.number = input.byte();
      if (property.number > 1) breach("a property that must be 0 or 1 is neither");
      break;
    case receive_maximum:
    case topic_alias_maximum:
    case topic_alias:
      property.number = input.word();
      break;
    case message_expiry:
    case session_expiry:
    case will_delay:
    case maximum_packet_size:
      property.number = input.number(4);
      break;
    case subscription_id:
      property.number = input.varint();
      break;
    case user_property:
      property.text = input.data();
      property.value = input.data();
      break;
    case content_type:
    case response_topic:
    case correlation_data:
    case authentication_method:
    case authentication_data:
    case server_reference:
    case reason_string:
      property.text = input.data();
      break;
    default:
      malformed(fmt::format("a client cannot send property {}", static_cast<int>(property.id)));
  }
  property.whole = start.substr(0, start.size() - input.rest().size());
  return property;
}

constexpr std::uint64_t set_of(auto... ids) {
  return (std::uint64_t{0} | ... | (std::uint64_t{1} << static_cast<unsigned>(ids)));
}

constexpr auto kOfMessages =
    set_of(payload_format, message_expiry, content_type, response_topic, correlation_data);

// User properties are allowed everywhere, and any number of times.
void check_properties(std::string_view properties, std::uint64_t allowed, auto&& visit) {
  std::uint64_t seen = 0;
  for (FieldReader input{properties}; !input.empty();) {
    const auto property = take_property(input);
    const auto id = property.id;
    if (id != correlation_data && id != authentication_data) FieldReader::checked(property.text);
    if (id == user_property) {
      FieldReader::checked(property.value);
      continue;
    }
    const auto number = static_cast<int>(id);
    if ((allowed & set_of(id)) == 0) {
      malformed(fmt::format("property {} does not belong in this packet", number));
    }
    if ((seen & set_of(id)) != 0) breach(fmt::format("property {} is given twice", number));
    seen |= set_of(id);
    constexpr auto kNeverZero = set_of(receive_maximum, maximum_packet_size, subscription_id);
    if ((kNeverZero & set_of(id)) != 0 && property.number == 0) {
      breach(fmt::format("property {} cannot be 0; leave it out", number));
    }
    if (id == response_topic && !is_topic_name(property.text)) {
      breach("a response topic is empty, or holds a wildcard");
    }
    visit(property);
  }
}

void check_topic_name(std::string_view topic) {
  if (is_topic_name(topic)) return;
  if (FieldReader::checked(topic).empty()) breach("a message has neither a topic nor an alias");
  throw MqttViolation{ReasonCode::topic_name_invalid,
                      "a topic holds + or #, which are wildcards for subscribers"};
}

bool has_sound_flags(std::uint8_t first, MqttVersion version) {
  const unsigned flags = first & 0x0fU;
  switch (static_cast<PacketType>(first >> 4)) {
    case PacketType::publish:
      return (flags & 6) != 6 && (flags & (kDupFlag | 6)) != kDupFlag;
    case PacketType::pubrel:
    case PacketType::subscribe:
    case PacketType::unsubscribe:
      return flags == 2 || (version == MqttVersion::v31 && flags == (kDupFlag | 2));
    default:
      return flags == 0 && first != 0;
  }
}

// A mosquitto bridge sets the top bit of version 3, which has no other way to prevent loops.
void read_version(FieldReader& input, PeerLimits& peer) {
  const auto name = input.data();
  const auto level = input.byte();
  if (name != "MQTT" && name != "MQIsdp") malformed("the protocol's name is not MQTT");
  const auto version = static_cast<MqttVersion>(level & 0x7f);
  const bool known =
      name == "MQTT" ? version == MqttVersion::v311 || level == 5 : version == MqttVersion::v31;
  if (!known) {
    throw MqttViolation{ReasonCode::unsupported_version, "this node speaks MQTT 3.1, 3.1.1 and 5"};
  }
  peer.version = version;
  peer.bridge = level >= 0x80;
}

void read_connect_properties(FieldReader& input, ConnectPacket& packet, PeerLimits& peer) {
  constexpr auto kAllowed =
      set_of(session_expiry, receive_maximum, maximum_packet_size, topic_alias_maximum,
             request_response_information, request_problem_information, authentication_method,
             authentication_data);
  std::uint64_t given = 0;
  check_properties(input.properties(peer.version), kAllowed, [&](const MqttProperty& property) {
    const auto word = static_cast<std::uint16_t>(property.number);
    given |= set_of(property.id);
    if (property.id == session_expiry) packet.session_expiry_seconds = property.number;
    if (property.id == receive_maximum) peer.receive_maximum = word;
    if (property.id == maximum_packet_size) peer.packet_bytes = property.number;
    if (property.id == topic_alias_maximum) peer.topic_aliases = word;
    if (property.id == request_problem_information) peer.wants_problems = word == 1;
  });
  if ((given & set_of(authentication_method)) != 0) {
    throw MqttViolation{ReasonCode::bad_authentication_method,
                        "this node has no authentication methods; give a user and a password"};
  }
  if ((given & set_of(authentication_data)) != 0) breach("authentication data need a method");
}

void read_will(FieldReader& input, ConnectPacket& packet, PublishPacket will, MqttVersion version) {
  will.properties = input.properties(version);
  check_properties(will.properties, kOfMessages | set_of(will_delay), [&](const auto& property) {
    if (property.id == will_delay) packet.will_delay_seconds = property.number;
  });
  check_topic_name(will.topic = input.data());
  will.payload = input.data();
  packet.will = will;
}

FilterOptions read_options(std::uint8_t byte, MqttVersion version) {
  if ((byte & (version == MqttVersion::v5 ? 0xc0 : 0xfc)) != 0) {
    malformed("a reserved bit of a subscription's options is set");
  }
  const FilterOptions options{static_cast<Qos>(byte & 3), (byte & 4) != 0, (byte & 8) != 0,
                              static_cast<FilterOptions::Retained>(byte >> 4)};
  if (options.qos > 2 || options.retained > FilterOptions::Retained::never) {
    breach("QoS and Retain Handling are 0, 1 or 2");
  }
  return options;
}

bool is_allowed_character(std::string_view bytes) {
  auto code = static_cast<std::uint8_t>(bytes[0]) & (0xffU >> bytes.size());
  for (const char byte : bytes.substr(1)) code = code << 6 | (byte & 0x3fU);
  const bool control = code < 0x20 || (code >= 0x7f && code <= 0x9f);
  return !control && (code < 0xfdd0 || code > 0xfdef) && (code & 0xfffe) != 0xfffe;
}

// Printable ASCII other than wildcards, of which nearly all text is made.
bool is_plain(std::string_view text) {
  static constexpr auto kSpecial = [] {
    std::array<std::uint8_t, 256> special{};
    for (unsigned byte = 0; byte < special.size(); ++byte) {
      special[byte] = byte < 0x20 || byte >= 0x7f || byte == '+' || byte == '#' ? 1 : 0;
    }
    return special;
  }();
  unsigned special = 0;
  for (const char byte : text) special |= kSpecial[static_cast<std::uint8_t>(byte)];
  return special == 0 && text.size() <= kMaxStringBytes;
}

}  // namespace

bool is_mqtt_text(std::string_view text) {
  if (is_plain(text)) return true;
  if (text.size() > kMaxStringBytes) return false;
  for (std::size_t size = 0; !text.empty(); text.remove_prefix(size)) {
    size = utf8_length(text);
    if (size == 0 || !is_allowed_character(text.substr(0, size))) return false;
  }
  return true;
}

bool is_topic_name(std::string_view text) {
  if (is_plain(text)) return !text.empty();
  return text.find_first_of("+#") == std::string_view::npos && is_mqtt_text(text);
}

std::optional<FixedHeader> read_fixed_header(std::string_view bytes, MqttVersion version) {
  if (bytes.empty()) return std::nullopt;
  const auto first = static_cast<std::uint8_t>(bytes.front());
  if (!has_sound_flags(first, version)) malformed("a packet's type or flags are not valid");
  auto rest = bytes.substr(1);
  const auto size = take_varint(rest, version == MqttVersion::v5);
  if (!size) return std::nullopt;
  return FixedHeader{first, static_cast<std::uint8_t>(bytes.size() - rest.size()), *size};
}

ConnectPacket read_connect(std::string_view body, PeerLimits& peer) {
  FieldReader input{body};
  read_version(input, peer);
  const auto flags = input.byte();
  const auto bit = [flags](int place) { return (flags >> place & 1) != 0; };
  const bool has_will = bit(2), has_password = bit(6), has_user = bit(7);
  const PublishPacket will{.qos = static_cast<Qos>(flags >> 3 & 3), .retain = bit(5)};
  if (bit(0) || will.qos > 2 || (!has_will && (will.qos > 0 || will.retain)) ||
      (has_password && !has_user && !peer.v5())) {
    malformed("the flags of CONNECT are not valid");
  }
  ConnectPacket packet{.clean_start = bit(1), .keep_alive_seconds = input.word()};
  if (!peer.v5() && !packet.clean_start) packet.session_expiry_seconds = kNeverExpires;
  read_connect_properties(input, packet, peer);
  packet.client_id = input.text();
  if (has_will) read_will(input, packet, will, peer.version);
  if (has_user) packet.user = input.text();
  if (has_password) packet.password = input.data();
  input.end();
  return packet;
}

[[gnu::flatten]] PublishPacket read_publish(std::uint8_t first, std::string_view body,
                                            MqttVersion version) {
  FieldReader input{body};
  PublishPacket packet{.topic = input.data(),
                       .qos = static_cast<Qos>(first >> 1 & 3),
                       .retain = (first & kRetainFlag) != 0};
  if (packet.qos > 0) packet.id = input.packet_id();
  packet.properties = input.properties(version);
  constexpr auto kAllowed = kOfMessages | set_of(topic_alias, subscription_id);
  check_properties(packet.properties, kAllowed, [&](const MqttProperty& property) {
    if (property.id == subscription_id) breach("only a server sends subscription identifiers");
    if (property.id != topic_alias) return;
    packet.alias = static_cast<std::uint16_t>(property.number);
    if (packet.alias == 0) throw MqttViolation{ReasonCode::topic_alias_invalid, "an alias is 0"};
  });
  if (packet.alias == 0 || !packet.topic.empty()) check_topic_name(packet.topic);
  packet.payload = input.rest();
  return packet;
}

AckPacket read_ack(PacketType type, std::string_view body, MqttVersion version) {
  FieldReader input{body};
  AckPacket packet{input.packet_id()};
  if (version == MqttVersion::v5 && !input.empty()) {
    constexpr std::string_view kOfPublish{"\x00\x10\x80\x83\x87\x90\x91\x97\x99", 9};
    constexpr std::string_view kOfRelease{"\x00\x92", 2};
    const auto reason = input.byte();
    const auto known = type <= PacketType::pubrec ? kOfPublish : kOfRelease;
    if (known.find(static_cast<char>(reason)) == std::string_view::npos) {
      breach("an acknowledgement has a reason code that is not one of its own");
    }
    packet.reason = static_cast<ReasonCode>(reason);
  }
  if (!input.empty())
    check_properties(input.properties(version), set_of(reason_string), [](auto&) {});
  input.end();
  return packet;
}

SubscribePacket read_subscribe(PacketType type, std::string_view body, MqttVersion version) {
  FieldReader input{body};
  const bool subscribes = type == PacketType::subscribe;
  SubscribePacket packet{input.packet_id()};
  std::uint32_t id = 0;
  check_properties(input.properties(version), subscribes ? set_of(subscription_id) : 0,
                   [&id](const MqttProperty& property) { id = property.number; });
  while (!input.empty()) {
    if (packet.filters.size() == kMaxPageItems) {
      throw MqttViolation{
          ReasonCode::packet_too_large,
          fmt::format("a packet may have {} topic filters; send fewer at a time", kMaxPageItems)};
    }
    auto& request = packet.filters.emplace_back(SubscribePacket::FilterRequest{input.text()});
    if (subscribes) request.options = read_options(input.byte(), version);
    request.options.id = id;
  }
  if (packet.filters.empty()) breach("a packet needs at least one topic filter");
  return packet;
}

DisconnectPacket read_disconnect(std::string_view body, MqttVersion version) {
  FieldReader input{body};
  DisconnectPacket packet;
  if (version == MqttVersion::v5 && !input.empty()) {
    packet.reason = static_cast<ReasonCode>(input.byte());
  }
  if (!input.empty()) {
    constexpr auto kAllowed = set_of(session_expiry, reason_string, server_reference);
    check_properties(input.properties(version), kAllowed, [&](const MqttProperty& property) {
      if (property.id == session_expiry) packet.session_expiry_seconds = property.number;
    });
  }
  input.end();
  return packet;
}

void for_each_property(std::string_view properties,
                       absl::FunctionRef<void(const MqttProperty&)> visit) {
  for (FieldReader input{properties}; !input.empty();) visit(take_property(input));
}

}  // namespace blaster::mqtt
