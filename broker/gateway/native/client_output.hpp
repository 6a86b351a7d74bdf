#pragma once

#include "broker/gateway/native/services.hpp"
#include "broker/net/websocket.hpp"

namespace blaster {

// Puts a client's replies and events into WebSocket messages, in the form that it has asked for.
//
// A browser sees nothing of a message until it is whole, so it cannot tell a slow line from a dead
// one. After `pieces` in its hello, no message is longer than a few seconds of the slowest line:
// a longer one goes as binary messages that start with a zero byte, and then an empty one of its
// own type.
class ClientOutput {
 public:
  ClientOutput(Connection& connection, WebSocket& socket, Services& services, Format format)
      : connection_{connection},
        socket_{socket},
        services_{services},
        format_{format},
        message_format_{format},
        batch_{format == Format::binary} {}

  void adopt(const Request& hello);
  Format format() const { return format_; }
  // A JSON client that may send frames too, and gets its subscriptions' messages as frames.
  bool mixed() const { return message_format_ != format_; }

  // These return the bytes of what they have sent.
  std::size_t send(const Reply& reply);
  std::size_t send(const Event& event);
  std::size_t reply_to_each(const Slice& writes, const Reply& first);
  std::size_t reply_with(const Body& answer);

  void deliver(const Delivery& delivery);
  void show_life();  // In a way that the client can see, and that needs no answer.

 private:
  EventEncoder& encoder(Format format) const;
  char* start_message(Format format, std::size_t size);
  std::size_t send_record(const auto& record);
  std::size_t send_encoded(Format format);
  std::size_t send_prepared(Format format, std::size_t count, std::string_view start);
  void deliver_large(const Delivery& delivery, std::size_t size);
  void deliver_shared(const Delivery& delivery);
  void deliver_copies(const Delivery& delivery);

  Connection& connection_;
  WebSocket& socket_;
  Services& services_;
  EventEncoder::Label label_;
  Format format_;
  Format message_format_;
  bool batch_;
  bool pieces_ = false;
};

}  // namespace blaster
