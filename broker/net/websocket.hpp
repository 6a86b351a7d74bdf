#pragma once

#include <array>
#include <optional>

#include "broker/net/connection.hpp"

namespace blaster {

// RFC 6455 framing on a connection whose handshake is over, without extensions.
//
// Beast's stream takes a trip through the event loop for each message. Here one read yields many
// messages, and outgoing frames are built in the connection's buffer.
class WebSocket {
 public:
  enum class Role : std::uint8_t { server, client };
  enum class Opcode : std::uint8_t {
    more = 0,
    text = 1,
    binary = 2,
    close = 8,
    ping = 9,
    pong = 10
  };
  enum class Status : std::uint16_t {
    normal = 1000,
    going_away = 1001,
    protocol_error = 1002,
    unsupported_data = 1003,
    invalid_text = 1007,
    policy_violation = 1008,
  };

  // A stretch of a text or binary message, as it arrived. Good until any connection's next read.
  struct Piece {
    Opcode opcode{};
    std::string_view bytes;
    bool first = false;
    bool last = false;
    std::uint64_t announced = 0;  // The message has at least this many further bytes.
  };

  WebSocket(Connection& connection, Role role) : connection_{connection}, role_{role} {}

  // Takes bytes off the front up to the next piece. It answers control frames itself, and closes
  // the connection on a breach of the protocol.
  std::optional<Piece> read(std::string_view& bytes);
  // Whether the next of them belong to a control frame, which may close the connection.
  bool at_control_frame(std::string_view bytes) const;

  // Returns the bytes that it takes on the wire.
  std::size_t send(Opcode opcode, std::string_view payload);
  // For a server: starts a message. The caller writes exactly `size` bytes to the result.
  char* start(Opcode opcode, std::size_t size);
  // The same, but the caller sends them on the connection.
  void start_large(Opcode opcode, std::size_t size);
  // As start(), but lengthens the last message that was joined if that is unsent, of this type, and
  // stays within `longest`, which is below 64 KiB. Texts are parted by a line break.
  char* join(Opcode opcode, std::size_t size, std::size_t longest = 0xffff);
  // What a server's message starts with.
  static std::string head(Opcode opcode, std::size_t size);

  // Sends a ping that carries a number, and returns that. The numbers count from 1.
  std::uint32_t ping();
  bool is_answered(std::uint32_t ping) const { return last_pong_ >= ping; }

  void close(Status status, std::string_view reason);
  const std::string& close_reason() const { return close_reason_; }  // The peer's, or ours.

 private:
  static constexpr std::size_t kLongestHead = 14;

  bool read_head(std::string_view& bytes);
  const char* breach_in(const unsigned char* head) const;  // Null if there is none.
  bool begin_frame(const unsigned char* head);
  std::string_view read_payload(std::string_view& bytes);
  void answer_control();
  void answer_close();

  Connection& connection_;
  Role role_;

  std::array<unsigned char, kLongestHead> head_{};  // A head that fell across reads.
  std::uint8_t head_size_ = 0;
  bool in_frame_ = false;
  bool final_ = false;
  Opcode frame_opcode_{};
  Opcode message_opcode_{};  // `more` between messages.
  bool message_begun_ = false;
  std::uint32_t mask_ = 0;  // Rotated so that it starts at the next byte.
  std::uint64_t remaining_ = 0;
  std::string control_;
  std::size_t unread_pongs_ = 0;
  std::uint32_t last_ping_ = 0;
  std::uint32_t last_pong_ = 0;
  std::string close_reason_;

  std::uint64_t joinable_epoch_ = 0;
  std::size_t joinable_at_ = 0;
  std::size_t joinable_size_ = 0;  // Zero: the last frame cannot be lengthened.
};

}  // namespace blaster
