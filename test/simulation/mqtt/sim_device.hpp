#pragma once

#include <set>

#include "broker/gateway/mqtt/decoder.hpp"
#include "test/simulation/sim/sim_cluster.hpp"

namespace blaster::test {

class SimWire;
struct SimGateway;

// A node's MQTT port. It serves whichever run of the node is the present one.
class SimPort {
 public:
  // All who dial it are logged in as `user`.
  SimPort(SimCluster& cluster, SimNode& node, std::string user = "anonymous")
      : cluster_{cluster}, node_{node}, user_{std::move(user)} {}

  // Expired if the node is down. `arrived` gets the node's bytes.
  std::weak_ptr<SimWire> dial(std::function<void(const std::string&)> arrived);

 private:
  SimCluster& cluster_;
  SimNode& node_;
  std::string user_;
  std::weak_ptr<SimGateway> gateway_;
};

// An MQTT 3.1.1 client that keeps its session as the specification asks, and connects again
// whenever it is cut off. It uses the lowest free packet id, so ids soon come round again.
class SimDevice {
 public:
  SimDevice(SimCluster& cluster, SimPort& port, std::string id);

  void subscribe(std::string_view filter, mqtt::Qos qos);  // Again after each CONNACK.
  void publish(std::string topic, std::string payload, mqtt::Qos qos);
  void drop_connection();  // What is on its way is lost.

  bool subscribed() const { return subscribed_; }
  bool idle() const { return unsent_.empty() && open_.empty() && held_.empty(); }

  Names received;
  std::size_t lost_sessions = 0;

 private:
  struct Outgoing {
    std::string topic;
    std::string payload;
    mqtt::Qos qos = 0;
    mqtt::PacketId id = 0;
    bool released = false;
  };

  void keep_connected();
  void arrived(const std::string& bytes);
  void take(const mqtt::FixedHeader& header, std::string_view body);
  void welcomed(bool session_present);
  void take_message(const mqtt::PublishPacket& message);
  void take_ack(mqtt::PacketType type, mqtt::PacketId id);
  void send_more();
  void send_step(const Outgoing& message, bool again);
  void send(const std::string& bytes);

  SimCluster& cluster_;
  SimPort& port_;
  std::string id_;
  std::weak_ptr<SimWire> wire_;
  std::uint64_t dials_ = 0;
  std::string input_;
  bool welcome_ = false;
  bool has_session_ = false;
  std::string subscription_;
  bool subscribed_ = false;
  std::deque<Outgoing> unsent_;
  std::list<Outgoing> open_;
  std::set<mqtt::PacketId> held_;  // Of messages at QoS 2 that await PUBREL.
};

}  // namespace blaster::test
