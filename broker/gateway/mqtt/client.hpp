#pragma once

#include "broker/gateway/mqtt/decoder.hpp"
#include "broker/gateway/mqtt/subscriptions.hpp"

namespace blaster::mqtt {

class MqttInbound;
class MqttOutbound;
struct Welcome;

// One MQTT connection, without I/O: it cuts the input into packets, opens the session, and hands
// each packet to its part. The parts are made when first needed, since most connections use one.
// Destroy it when the connection ends, and not from inside the core's work.
class MqttClient final : SessionClient {
 public:
  MqttClient(MqttContext& node, MqttTransport& transport);
  ~MqttClient() override;

  // Takes all the bytes. Call flush() once all that has arrived is handed in, and before any other
  // connection is served.
  void receive(std::string_view bytes);
  void flush();
  bool backlogged() const { return !kept_.empty() && halted(); }  // Input waits its turn.
  void drained();
  // The node ends the connection.
  void turn_away(const Error& reason);

 private:
  using Stage = MqttChannel::Stage;

  bool halted() const;
  void serve_kept();
  void serve(std::string_view& packets);
  void check_size(const FixedHeader& header) const;
  bool take(const FixedHeader& header, std::string_view body);

  void connect(std::string_view body);
  void logged_in(std::string_view body, const Result<Login>& login);
  Fault check_will(const PublishPacket& will, const Login& login) const;
  void open_session(const ConnectPacket& packet, const Login& login);
  void welcome_once_saved(const Welcome& terms, bool replaces_stored);
  void welcome(const Welcome& terms);
  void undo_connect(const Welcome& terms);
  void disconnect(const DisconnectPacket& packet);
  void check_silence();

  MqttInbound& inbound();
  MqttOutbound& outbound();

  void reply(const Reply& reply) override;
  void reply_to_each(const Slice& writes, const Reply& first) override;
  void forward(const Feed& feed, const Delivery& delivery) override;
  void queued() override;
  void notify(const Event& event) override;
  // Version 3 has no response topics.
  bool takes_requests() const override { return channel_.peer.v5(); }
  bool congested() const override;
  void pause(bool paused) override;
  void dismiss(const Error& reason) override;

  MqttChannel channel_;
  MqttSubscriptions subscriptions_{channel_};
  std::unique_ptr<MqttInbound> inbound_;
  std::unique_ptr<MqttOutbound> outbound_;
  std::string kept_;  // A packet that is still arriving, or packets that wait their turn.
  Instant last_heard_;
  std::uint32_t missing_ = 0;  // Of the packet that is arriving; 0 if that is not known.
  std::uint16_t keep_alive_seconds_ = 0;
  bool paused_ = false;  // By the core.
  Timer silence_;
};

}  // namespace blaster::mqtt
