#pragma once

#include "broker/core/broker.hpp"
#include "broker/gateway/mqtt/publish_encoder.hpp"

namespace blaster {
class Session;
}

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
  // Retained messages at QoS 0 so far, and how many of those are known to be on disk.
  std::uint64_t retained_unacknowledged = 0;
  std::uint64_t retained_synced = 0;

 private:
  void update_sessions();
  bool update(Session& session);

  // The subscriptions before this filter of this session have followed the topology.
  std::string next_session_;
  std::string next_filter_;
  Timer update_;
};

}  // namespace blaster::mqtt
