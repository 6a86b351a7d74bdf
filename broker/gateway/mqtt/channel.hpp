#pragma once

#include "broker/gateway/mqtt/context.hpp"
#include "broker/gateway/mqtt/transport.hpp"
#include "broker/session/lasting/session.hpp"

namespace blaster::mqtt {

// What the parts of one MQTT connection share. Its calls may be made from inside the core's work.
class MqttChannel {
 public:
  enum class Stage : std::uint8_t { awaiting_connect, connecting, connected, closed };

  // `serve` goes on with the packets that have had to wait.
  MqttChannel(MqttContext& context, MqttTransport& bytes, std::function<void()> serve)
      : node{context}, transport{bytes}, wake{context.loop, std::move(serve)} {}

  bool connected() const { return stage == Stage::connected; }
  bool lasting() const { return session->linger() > Millis{0}; }  // The client can come back.

  // For packets other than messages. A client that does not read them is not read from.
  char* extend(std::size_t size);
  void send(std::string_view packet);  // Fails instead, if the client takes none of that size.
  bool stalled() const { return unread_bytes_ >= kMaxUnreadBytes; }
  void drained();

  // Tells the client why, as well as its version can, and closes.
  void fail(const MqttOutcome& outcome);
  void close();
  void warn(std::string_view text) const;

  // For a callback that must do nothing once the connection has closed.
  auto guard(auto action) const {
    return lifetime_.guard([this, action = std::move(action)](auto&&... arguments) mutable {
      if (stage != Stage::closed) action(std::forward<decltype(arguments)>(arguments)...);
    });
  }
  // Calls `then` once the session's changes are on disk: at once, if it is not lasting.
  void after_saving(auto then) {
    if (!lasting()) return then();
    ++saves_;
    session->save(guard([this, then = std::move(then)](const Fault& fault) {
      if (saves_-- == kMaxSaves) wake.soon();
      fault ? fail({ReasonCode::quota_exceeded, fault->message}) : then();
    }));
  }
  bool behind() const { return saves_ >= kMaxSaves; }  // The disk is.

  MqttContext& node;
  MqttTransport& transport;
  Session* session = nullptr;  // Set while connected, and perhaps a little longer.
  Origin origin = 0;           // Set once the session has a subscription with No Local.
  PeerLimits peer;
  Stage stage{};
  Timer wake;

 private:
  static constexpr std::uint32_t kMaxUnreadBytes = 1 * kMiB;
  static constexpr std::uint32_t kMaxSaves = 4096;

  std::uint32_t unread_bytes_ = 0;  // Of those sent since the transport became congested.
  std::uint32_t saves_ = 0;
  Lifetime lifetime_;
};

}  // namespace blaster::mqtt
