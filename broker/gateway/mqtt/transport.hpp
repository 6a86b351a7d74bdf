#pragma once

#include <functional>

#include "broker/session/common/ports.hpp"

namespace blaster::mqtt {

// The bytes under an MQTT connection: a socket, a WebSocket, or the simulator. Its calls only
// buffer, and none calls the client back.
class MqttTransport {
 public:
  // A payload of this size is sent by reference.
  static constexpr std::size_t kLargePayload = 64 * kKiB;

  virtual ~MqttTransport() = default;

  // Where to write exactly that many bytes.
  virtual char* extend(std::size_t size) = 0;
  // Payloads with the same key are the same, and need be kept only once.
  virtual void send_large(std::string_view head, std::string_view payload,
                          const std::string& key) = 0;
  virtual void send_now() {}  // Rather than at the end of the turn.
  // While true, it should get no more. It calls MqttClient::drained when that ends.
  virtual bool congested() const = 0;

  virtual void pause(bool paused) = 0;  // Reading.
  // These two are as in net/stream.hpp.
  virtual Fault hold_input(std::size_t bytes) = 0;
  virtual void log_in(std::string user, std::string password,
                      std::function<void(Result<Login>)> done) = 0;
  // Sends what is buffered, then ends the connection and destroys its client.
  virtual void close() = 0;
  virtual void warn(std::string_view text) = 0;  // Of something that clients can cause at will.
};

}  // namespace blaster::mqtt
