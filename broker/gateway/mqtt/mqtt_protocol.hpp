#pragma once

#include "broker/gateway/mqtt/context.hpp"
#include "broker/net/connection.hpp"

namespace blaster::mqtt {

// MQTT on a plain or TLS connection.
std::unique_ptr<Protocol> serve_mqtt(Connection& connection, MqttContext& node);
// The same in binary messages, after a WebSocket's handshake.
std::unique_ptr<Protocol> serve_mqtt_websocket(Connection& connection, MqttContext& node);

}  // namespace blaster::mqtt
