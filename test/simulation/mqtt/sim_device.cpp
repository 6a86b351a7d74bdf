#include "test/simulation/mqtt/sim_device.hpp"

#include <boost/test/unit_test.hpp>

#include "broker/gateway/mqtt/client.hpp"
#include "test/support/mqtt_packets.hpp"

namespace blaster::test {

using mqtt::PacketType;

struct SimGateway {
  SimGateway(SimNode& node, std::string login)
      : context{node.loop(), node.broker()}, user{std::move(login)} {}

  mqtt::MqttContext context;
  std::string user;
  std::set<std::shared_ptr<SimWire>> wires;
};

// The node's end of a connection. Bytes keep their order, but not their timing or their cuts.
class SimWire final : public std::enable_shared_from_this<SimWire>, mqtt::MqttTransport {
 public:
  SimWire(SimCluster& cluster, SimNode& node, SimGateway& gateway,
          std::function<void(const std::string&)> arrived)
      : cluster_{cluster},
        node_{node},
        gateway_{gateway},
        arrived_{std::move(arrived)},
        client_{gateway.context, *this} {}

  void send_up(const std::string& bytes) {
    if (up_.empty()) later([this] { read(); });
    up_ += bytes;
  }

  void close() override {
    closed_ = true;
    later([this] { gateway_.wires.erase(shared_from_this()); });
  }

 private:
  void later(std::function<void()> action) {
    node_.turn_after(cluster_.up_to(2ms), [self = weak_from_this(), action = std::move(action)] {
      if (const auto alive = self.lock()) action();
    });
  }

  void read() {
    if (closed_) return;
    const auto size = paused_ ? 0 : cluster_.chance(70) ? up_.size() : cluster_.below(up_.size());
    client_.receive(std::string_view{up_}.substr(0, size));
    client_.flush();
    if (!up_.erase(0, size).empty()) later([this] { read(); });
  }

  char* extend(std::size_t size) override {
    if (down_.empty()) later([this] { arrived_(std::exchange(down_, {})); });
    down_.resize(down_.size() + size);
    return down_.data() + down_.size() - size;
  }
  void send_large(std::string_view head, std::string_view payload,
                  const std::string& /*key*/) override {
    put_text(put_text(extend(head.size() + payload.size()), head), payload);
  }
  bool congested() const override { return false; }
  void pause(bool paused) override { paused_ = paused; }
  Fault hold_input(std::size_t /*bytes*/) override { return {}; }
  void log_in(std::string /*user*/, std::string /*password*/,
              std::function<void(Result<Login>)> done) override {
    later([this, done = std::move(done)] { done(Login{gateway_.user}); });
  }
  void warn(std::string_view text) override { node_.loop().log(Severity::warning, text); }

  SimCluster& cluster_;
  SimNode& node_;
  SimGateway& gateway_;
  std::function<void(const std::string&)> arrived_;
  std::string up_;
  std::string down_;
  bool paused_ = false;
  bool closed_ = false;
  mqtt::MqttClient client_;
};

std::weak_ptr<SimWire> SimPort::dial(std::function<void(const std::string&)> arrived) {
  std::weak_ptr<SimWire> made;
  node_.turn([&] {
    auto gateway = gateway_.lock();
    if (!gateway) {
      gateway_ = gateway = std::make_shared<SimGateway>(node_, user_);
      node_.host(gateway);
    }
    made = *gateway->wires
                .insert(std::make_shared<SimWire>(cluster_, node_, *gateway, std::move(arrived)))
                .first;
  });
  return made;
}

SimDevice::SimDevice(SimCluster& cluster, SimPort& port, std::string id)
    : cluster_{cluster}, port_{port}, id_{std::move(id)} {
  keep_connected();
}

void SimDevice::keep_connected() {
  cluster_.after(5ms + cluster_.up_to(30ms), [this] { keep_connected(); });
  if (!wire_.expired()) return;
  welcome_ = false;
  input_.clear();
  wire_ = port_.dial([this, dial = ++dials_](const std::string& bytes) {
    if (dial == dials_) arrived(bytes);
  });
  send(mqtt_connect(0, mqtt_text(id_)));
}

// The node may not notice until the next connection takes over.
void SimDevice::drop_connection() {
  ++dials_;
  const auto wire = std::exchange(wire_, {}).lock();
  if (wire && cluster_.chance(50)) wire->close();
}

void SimDevice::send(const std::string& bytes) {
  if (const auto wire = wire_.lock()) wire->send_up(bytes);
}

void SimDevice::subscribe(std::string_view filter, mqtt::Qos qos) {
  subscription_ = mqtt_subscribe(filter, qos);
  if (welcome_) send(subscription_);
}

void SimDevice::publish(std::string topic, std::string payload, mqtt::Qos qos) {
  unsent_.push_back({std::move(topic), std::move(payload), qos});
  send_more();
}

void SimDevice::send_more() {
  constexpr std::size_t kWindow = 6;
  for (; welcome_ && !unsent_.empty() && open_.size() < kWindow; unsent_.pop_front()) {
    auto& message = unsent_.front();
    while (std::ranges::count(open_, ++message.id, &Outgoing::id) > 0) {
    }
    send_step(open_.emplace_back(message), false);
  }
}

void SimDevice::send_step(const Outgoing& message, bool again) {
  const unsigned flags = unsigned{message.qos} << 1 | (again ? mqtt::kDupFlag : 0);
  send(message.released ? mqtt_ack(6, message.id)
                        : mqtt_publish(flags, message.topic, message.id, message.payload));
}

void SimDevice::arrived(const std::string& bytes) {
  std::string_view rest = input_ += bytes;
  while (const auto header = mqtt::read_fixed_header(rest, mqtt::MqttVersion::v311)) {
    if (header->packet_bytes() > rest.size()) break;
    take(*header, rest.substr(header->bytes, header->body_bytes));
    rest.remove_prefix(header->packet_bytes());
  }
  input_.erase(0, input_.size() - rest.size());
}

void SimDevice::take(const mqtt::FixedHeader& header, std::string_view body) {
  constexpr auto kVersion = mqtt::MqttVersion::v311;
  const auto type = header.type();
  if (type == PacketType::connack) return body[1] == 0 ? welcomed(body[0] == 1) : void();
  BOOST_TEST_REQUIRE(welcome_);
  if (type == PacketType::publish) {
    take_message(mqtt::read_publish(header.first, body, kVersion));
  } else if (type == PacketType::suback) {
    subscribed_ |= body[2] != '\x80';
  } else {
    take_ack(type, mqtt::read_ack(type, body, kVersion).id);
  }
}

void SimDevice::welcomed(bool session_present) {
  if (std::exchange(has_session_, true) && !session_present) ++lost_sessions;
  welcome_ = true;
  for (const auto& message : open_) send_step(message, true);
  if (!subscription_.empty()) send(subscription_);
  send_more();
}

void SimDevice::take_message(const mqtt::PublishPacket& message) {
  if (message.qos < 2 || held_.insert(message.id).second) received.emplace_back(message.payload);
  if (message.qos > 0) send(mqtt_ack(message.qos == 1 ? 4 : 5, message.id));
}

void SimDevice::take_ack(PacketType type, mqtt::PacketId id) {
  if (type == PacketType::pubrel) {
    held_.erase(id);
    return send(mqtt_ack(7, id));
  }
  const auto message = std::ranges::find(open_, id, &Outgoing::id);
  BOOST_TEST_REQUIRE(
      (message != open_.end() && message->released == (type == PacketType::pubcomp)));
  if (type == PacketType::pubrec) {
    message->released = true;
    return send_step(*message, false);
  }
  open_.erase(message);
  send_more();
}

}  // namespace blaster::test
