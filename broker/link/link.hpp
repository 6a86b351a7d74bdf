#pragma once

#include "broker/link/frames.hpp"
#include "broker/link/node_context.hpp"
#include "broker/session/ports.hpp"
#include "client/wire/binary.hpp"

namespace blaster {

class Downlink;
class Uplink;

// One connection to another node: it cuts the bytes into frames, keeps the heartbeat, and hands the
// rest to its two halves. The uplink is what this node asks of the peer; the downlink serves the
// peer.
//
// Bulk data is sent only while the link is not congested, so nothing else waits long behind it.
class Link final : public LinkReceiver {
 public:
  Link(NodeContext& node, LinkTransport& transport, std::string peer, bool dialled);
  ~Link() override;

  void receive(std::string_view bytes) override;
  void drained() override;
  // Drops all that runs over it. Only from the top of a turn, never from inside the core's work.
  void shut(std::string_view reason);

  // `fill` appends the body to the string that it is given.
  void send_with(FrameKind kind, auto&& fill) {
    binary::detail::put_sized(out_, [&] {
      out_.push_back(static_cast<char>(kind));
      fill(out_);
    });
    queued();
  }
  void send(FrameKind kind, const auto& body) {
    send_with(kind, [&](std::string& out) { binary::encode(out, body); });
  }
  bool congested() const { return out_.size() + transport_backlog_ > kCongestedBytes; }

  const std::string& peer() const { return peer_; }
  bool dialled() const { return dialled_; }
  bool up() const { return up_; }
  std::uint64_t peer_incarnation() const { return peer_incarnation_; }
  Instant last_heard() const { return last_heard_; }
  // That time on the peer's clock, or a little before it.
  std::int64_t peer_clock(Instant time) const {
    return (time + clock_offset_).time_since_epoch().count();
  }

  Uplink& uplink() { return *uplink_; }
  Downlink& downlink() { return *downlink_; }

 private:
  static constexpr std::size_t kCongestedBytes = 256 * kKiB;

  void queued();
  void flush();
  std::size_t take_frames(std::string_view bytes);
  void dispatch(FrameKind kind, binary::Input body);
  void hear(const Heartbeat& heartbeat);
  void beat();
  void close_halves(std::string_view reason);

  NodeContext& node_;
  LinkTransport& transport_;
  std::string peer_;
  bool dialled_;
  bool up_ = false;
  bool closed_ = false;
  std::uint64_t peer_incarnation_ = 0;
  std::string in_;  // The start of a frame.
  std::string out_;
  std::size_t transport_backlog_ = 0;
  Instant last_heard_;
  Duration clock_offset_{};
  Millis peer_timeout_;
  Timer flush_timer_;
  Timer beat_timer_;
  std::unique_ptr<Uplink> uplink_;
  std::unique_ptr<Downlink> downlink_;
};

}  // namespace blaster
