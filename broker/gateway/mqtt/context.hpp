#pragma once

#include "broker/core/broker.hpp"
#include "broker/gateway/mqtt/publish_encoder.hpp"

namespace blaster::mqtt {

constexpr std::string_view kProtocolName = "mqtt";  // Of its sessions.

// What a node's MQTT connections share. It outlives them.
class MqttContext {
 public:
  MqttContext(Loop& node_loop, Broker& node_broker);

  // After the broker has taken new settings, which may name other domains.
  void reload();

  Loop& loop;
  Broker& broker;
  MessageTranslator translator;
  PublishEncoder encoder{translator};

 private:
  Timer follow_topology_;
};

}  // namespace blaster::mqtt
