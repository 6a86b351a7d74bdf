#pragma once

#include "broker/link/frames.hpp"
#include "broker/link/node_context.hpp"
#include "broker/link/transport.hpp"

namespace blaster {

// What one layer of the core does on one link. It lists the frames that it takes in `kFrames`.
class LinkService {
 public:
  virtual ~LinkService() = default;
  virtual void receive(FrameKind kind, binary::Input body) = 0;  // May throw binary::Malformed.
  virtual void drained() {}
  virtual void reloaded() {}
  virtual void close() {}           // Lets go of all that the peer has asked for.
  virtual void send_held_back() {}  // See Link::hold_back.
};

// One connection to another node: it cuts the bytes into frames, keeps the heartbeat, and hands the
// rest to its services.
//
// Bulk data is sent only while the link is not congested, so nothing else waits long behind it.
class Link final : public LinkReceiver {
 public:
  Link(NodeContext& node, LinkTransport& transport, std::string peer, bool dialled);
  // A node of link version 1 hangs up on hearing of another, before it has said its own.
  ~Link() override {
    close_services(peer_incarnation_ != 0
                       ? "the connection ended"
                       : "it hung up without a word; if it speaks link version 1, upgrade it");
  }

  void receive(std::string_view bytes) override;
  void drained() override;
  // Drops all that runs over it. Only from the top of a turn, never from inside the core's work.
  void shut(std::string_view reason);
  // The same, and tells the peer why.
  void refuse(const std::string& reason);

  // `fill` appends the body to the string that it is given.
  void send_with(FrameKind kind, auto&& fill) {
    if (kind > FrameKind::acks && holder_ != nullptr)
      std::exchange(holder_, nullptr)->send_held_back();
    binary::detail::put_sized(out_, [&] {
      out_.push_back(static_cast<char>(kind));
      fill(out_);
    });
    queued();
  }
  void send(FrameKind kind, const auto& body) {
    send_with(kind, [&](std::string& out) { binary::encode(out, body); });
  }
  // For a frame from below.
  void send(FrameKind kind, std::uint64_t id, std::string_view body);
  // The service has frames waiting, which must leave before any other frame from above.
  void hold_back(LinkService& service) { holder_ = &service; }
  // It has lately carried so much that time counts for more than bytes.
  bool fast() const { return takes_escapes_ && node_.loop.now() < fast_until_; }
  bool congested() const { return out_.size() + transport_backlog_ > kCongestedBytes; }

  const std::string& peer() const { return peer_; }
  bool dialled() const { return dialled_; }
  bool up() const { return up_; }
  std::uint64_t peer_incarnation() const { return peer_incarnation_; }
  Instant last_heard() const { return last_heard_; }
  // The peer has said that it may be silent for this much longer than the timeout.
  void set_grace(Duration grace) { grace_ = grace; }
  // That time on the peer's clock, or a little before it.
  std::int64_t peer_clock(Instant time) const {
    return (time + clock_offset_).time_since_epoch().count();
  }

  template <class Service>
  void add(auto& context) {
    auto& service = *services_.emplace_back(std::make_unique<Service>(context, *this));
    for (const auto kind : Service::kFrames) by_kind_[kind] = &service;
  }
  template <class Service>
  Service& service() const {
    return static_cast<Service&>(*by_kind_.at(Service::kFrames.front()));
  }
  void reloaded() {
    for (const auto& service : services_) service->reloaded();
  }

 private:
  static constexpr std::size_t kCongestedBytes = 256 * kKiB;

  void queued();
  void flush();
  std::size_t take_frames(std::string_view bytes);
  void dispatch(FrameKind kind, binary::Input body);
  void hear(const Heartbeat& heartbeat);
  void beat();
  void close_services(std::string_view reason);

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
  Instant last_beat_ = last_heard_;
  Duration grace_{};
  Duration clock_offset_{};
  Millis peer_timeout_;
  Timer flush_timer_{node_.loop, [this] { flush(); }};
  Timer beat_timer_{node_.loop, [this] { beat(); }};
  bool takes_escapes_ = false;
  Instant counted_since_{};
  std::size_t counted_bytes_ = 0;
  Instant fast_until_{};
  std::vector<std::unique_ptr<LinkService>> services_;
  absl::flat_hash_map<FrameKind, LinkService*> by_kind_;
  LinkService* holder_ = nullptr;
};

}  // namespace blaster
