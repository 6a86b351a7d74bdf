#pragma once

// MQTT's numbers, and the packets that a client sends. Those borrow their text from the input.

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "client/wire/error.hpp"

namespace blaster::mqtt {

enum class MqttVersion : std::uint8_t { v31 = 3, v311 = 4, v5 = 5 };

enum class PacketType : std::uint8_t {
  connect = 1,
  connack,
  publish,
  puback,
  pubrec,
  pubrel,
  pubcomp,
  subscribe,
  suback,
  unsubscribe,
  unsuback,
  pingreq,
  pingresp,
  disconnect,
  auth,
};

// What every connection starts with.
constexpr char kConnectByte = 0x10;
constexpr std::string_view kSubprotocol = "mqtt";

// Version 5's. In SUBACK, 0 to 2 are the QoS that is granted.
enum class ReasonCode : std::uint8_t {
  success = 0x00,
  disconnect_with_will = 0x04,
  no_subscription_existed = 0x11,
  unspecified_error = 0x80,
  malformed_packet = 0x81,
  protocol_error = 0x82,
  implementation_specific = 0x83,
  unsupported_version = 0x84,
  client_id_not_valid = 0x85,
  bad_user_or_password = 0x86,
  not_authorized = 0x87,
  server_unavailable = 0x88,
  server_shutting_down = 0x8b,
  bad_authentication_method = 0x8c,
  keep_alive_timeout = 0x8d,
  session_taken_over = 0x8e,
  topic_filter_invalid = 0x8f,
  topic_name_invalid = 0x90,
  packet_id_not_found = 0x92,
  receive_maximum_exceeded = 0x93,
  topic_alias_invalid = 0x94,
  packet_too_large = 0x95,
  quota_exceeded = 0x97,
  administrative_action = 0x98,
};

constexpr bool is_failure(ReasonCode code) { return code >= ReasonCode::unspecified_error; }

enum class PropertyId : std::uint8_t {
  payload_format = 0x01,
  message_expiry = 0x02,
  content_type = 0x03,
  response_topic = 0x08,
  correlation_data = 0x09,
  subscription_id = 0x0b,
  session_expiry = 0x11,
  assigned_client_id = 0x12,
  authentication_method = 0x15,
  authentication_data = 0x16,
  request_problem_information = 0x17,
  will_delay = 0x18,
  request_response_information = 0x19,
  server_reference = 0x1c,
  reason_string = 0x1f,
  receive_maximum = 0x21,
  topic_alias_maximum = 0x22,
  topic_alias = 0x23,
  user_property = 0x26,
  maximum_packet_size = 0x27,
};

using PacketId = std::uint16_t;
using Qos = std::uint8_t;

// The flags of PUBLISH, beside the QoS.
constexpr unsigned kRetainFlag = 0x01;
constexpr unsigned kDupFlag = 0x08;

constexpr std::size_t kMaxStringBytes = 0xffff;
constexpr std::uint32_t kLargestPacket = 0x0fff'ffff + 5;
constexpr std::uint32_t kNeverExpires = 0xffff'ffff;

// What became of a request. The text is for people.
struct MqttOutcome {
  ReasonCode code{};
  std::string text;
};

// Ends the connection.
class MqttViolation : public std::runtime_error {
 public:
  MqttViolation(ReasonCode reason, const std::string& text)
      : std::runtime_error{text}, code{reason} {}

  ReasonCode code;
};

// For the acknowledgement of a PUBLISH or a SUBSCRIBE, which allow few codes.
inline MqttOutcome outcome_of(const Error& error) {
  if (error.code == Code::forbidden || error.code == Code::unauthenticated) {
    return {ReasonCode::not_authorized, error.message};
  }
  const bool past_limit = error.code == Code::full || error.code == Code::too_large;
  return {past_limit ? ReasonCode::quota_exceeded : ReasonCode::implementation_specific,
          error.message};
}

// Also a will.
struct PublishPacket {
  std::string_view topic;  // Empty if an alias stands for it.
  std::string_view payload;
  std::string_view properties;  // Checked.
  PacketId id = 0;
  std::uint16_t alias = 0;
  Qos qos = 0;
  bool retain = false;
};

// What a client has said in CONNECT about the packets that it takes.
struct PeerLimits {
  std::uint32_t packet_bytes = kLargestPacket;
  std::uint16_t receive_maximum = 0xffff;
  std::uint16_t topic_aliases = 0;
  MqttVersion version = MqttVersion::v311;
  bool bridge = false;         // Its subscriptions have No Local and Retain As Published.
  bool wants_problems = true;  // Acknowledgements may carry a reason string.

  bool v5() const { return version == MqttVersion::v5; }
};

struct ConnectPacket {
  bool clean_start = false;
  std::uint16_t keep_alive_seconds = 0;
  std::uint32_t session_expiry_seconds = 0;
  std::string_view client_id;
  std::string_view user;
  std::string_view password;
  std::optional<PublishPacket> will;
  std::uint32_t will_delay_seconds = 0;
};

// PUBACK, PUBREC, PUBREL and PUBCOMP.
struct AckPacket {
  PacketId id = 0;
  ReasonCode reason{};
};

struct FilterOptions {
  enum class Retained : std::uint8_t { always, if_new, never };

  Qos qos = 0;
  bool no_local = false;
  bool retain_as_published = false;
  Retained retained{};
  std::uint32_t id = 0;  // The subscription identifier; 0 for none.
};

// Also UNSUBSCRIBE, which has no options.
struct SubscribePacket {
  struct FilterRequest {
    std::string_view filter;
    FilterOptions options;
  };

  PacketId id = 0;
  std::vector<FilterRequest> filters;
};

struct DisconnectPacket {
  ReasonCode reason{};
  std::optional<std::uint32_t> session_expiry_seconds;
};

}  // namespace blaster::mqtt
