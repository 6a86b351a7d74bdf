#pragma once

#include "broker/base/string_map.hpp"
#include "broker/gateway/mqtt/channel.hpp"

namespace blaster::mqtt {

// A connection's deliveries. QoS 0 goes out a slice at a time, and the rest from the session's
// queue, in order and within the client's Receive Maximum.
//
// A delivery's mark is its packet id and the acknowledgement that it awaits. At QoS 2 each mark is
// on disk before the packet that it leads to is sent. So after any crash the client gets PUBLISH
// only under the id that it may hold, and never once it may have let go of that.
//
// All calls may be made from inside the core's work.
class MqttOutbound {
 public:
  explicit MqttOutbound(MqttChannel& channel);  // Takes up what an earlier connection left.

  static std::size_t window_of(const PeerLimits& peer);

  void forward(const DeliveryOptions& options, const Delivery& delivery);
  void pump();  // Sends what can be sent.
  // PUBACK, PUBREC or PUBCOMP. Throws MqttViolation.
  void take(PacketType type, const AckPacket& ack);

 private:
  struct Exchange {
    PacketId id = 0;
    PacketType awaited{};

    static Exchange of(const Pending& pending) {
      return {static_cast<PacketId>(pending.mark), static_cast<PacketType>(pending.mark >> 16)};
    }
    std::uint64_t mark() const { return static_cast<std::uint64_t>(awaited) << 16 | id; }
    Qos qos() const { return id == 0 ? 0 : awaited == PacketType::puback ? 1 : 2; }
  };
  // A message on its way to this client.
  struct Parcel {
    const Slice& source;  // Of one.
    OutgoingMessage message;
    DeliveryOptions options;
    bool initial = false;
  };

  Parcel parcel_of(const Slice& one, const DeliveryOptions& options, bool initial) const;
  Parcel parcel_of(const Pending& pending) const;
  bool is_wanted(const Parcel& parcel) const;
  static Qos qos_of(const Parcel& parcel);

  void forward_each(const DeliveryOptions& options, Slice messages, bool initial);
  bool send_next(const Pending& pending);
  void mark(std::uint64_t number, Qos qos);
  void save_marks();
  void finish(const Pending& pending);
  void send_release(PacketId id);
  bool send(const Parcel& parcel, Exchange exchange, bool again);
  void abbreviate(PublishHead& head);

  MqttChannel& channel_;
  absl::flat_hash_map<PacketId, std::uint64_t> numbers_;  // Of the marked deliveries.
  std::size_t in_flight_ = 0;                             // Those that this connection has sent.
  std::uint64_t inherited_through_ = 0;                   // Marked by an earlier connection.
  PacketId last_id_ = 0;
  bool saving_ = false;
  StringMap<std::uint16_t> aliases_;
};

}  // namespace blaster::mqtt
