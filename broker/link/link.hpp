#pragma once

#include <list>

#include "broker/link/frames.hpp"
#include "broker/link/line_meter.hpp"
#include "broker/link/node_context.hpp"
#include "broker/link/pulse.hpp"
#include "broker/link/transport.hpp"

namespace blaster {

struct Parcel;
class Pieces;
class SendQueue;
class Transfer;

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
// Frames arrive in the order sent. Bulk data is sent only while the link is not congested, mostly
// through a SendQueue, so nothing else waits long behind it.
class Link final : public LinkReceiver, Pulse::Owner {
 public:
  static constexpr std::size_t kLeastPieceBytes = 1 * kKiB;

  Link(NodeContext& node, LinkTransport& transport, std::string peer, bool dialled);
  ~Link() override;

  void receive(std::string_view bytes) override;
  void drained() override;
  // Drops all that runs over it. Only from the top of a turn, never from inside the core's work.
  void shut(std::string_view reason);
  // The same, and tells the peer why.
  void refuse(const std::string& reason);

  // `fill` appends the body to the string that it is given.
  void send_with(FrameKind kind, auto&& fill) {
    if (kind > FrameKind::acks && kind < FrameKind::joined && holder_ != nullptr) {
      std::exchange(holder_, nullptr)->send_held_back();
    }
    const auto start = out_.size();
    binary::detail::put_sized(out_, [&] {
      out_.push_back(static_cast<char>(kind));
      fill(out_);
    });
    queued(start);
  }
  void send(FrameKind kind, const auto& body) {
    send_with(kind, [&](std::string& out) { binary::encode(out, body); });
  }
  // For a frame from below.
  void send(FrameKind kind, std::uint64_t id, std::string_view body);
  // The service has frames waiting, which must leave before any other frame from above.
  void hold_back(LinkService& service) { holder_ = &service; }
  // It has lately carried so much that time counts for more than bytes.
  bool fast() const {
    return takes_escapes_ && ahead_ == nullptr && node_.loop.now() < fast_until_;
  }
  bool congested(Flow flow = Flow::other) const {
    return meter_.full(flow) || backlog() > (flow <= Flow::delivery ? 2 : 1) * kBackedUpBytes;
  }
  // The connection takes no more. For replica groups, which pace themselves.
  bool backed_up() const { return backlog() > kBackedUpBytes; }
  std::size_t rate() const { return meter_.rate(); }  // Bytes a second; 0 if unknown.
  std::size_t window() const { return meter_.window(); }
  // As much as one sender should hand over before the next has its turn.
  std::size_t piece_bytes() const { return std::clamp(window() / 8, kLeastPieceBytes, 64 * kKiB); }
  // What is longer than this goes in pieces.
  std::size_t large_bytes();
  // The pieces of the frame that is being received, if it had any and they were slow to come.
  const std::shared_ptr<Parcel>& slow_parcel() const { return slow_parcel_; }

  const std::string& peer() const { return peer_; }
  bool dialled() const { return dialled_; }
  bool up() const { return up_; }
  std::uint64_t peer_incarnation() const { return peer_incarnation_; }
  Instant last_heard() const { return pulse_.last_heard(); }
  // The same for bytes that were more than a sign of life.
  Instant last_heard_work() const { return pulse_.last_heard_work(); }
  void set_grace(Duration grace) { pulse_.set_grace(grace); }
  void stay_awake() { pulse_.stay_awake(); }
  // That time on the peer's clock, or a little before it.
  std::int64_t peer_clock(Instant time) const {
    return (time + std::max(clock_offset_, former_clock_offset_)).time_since_epoch().count();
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
  friend class SendQueue;
  static constexpr std::size_t kBackedUpBytes = 256 * kKiB;

  std::size_t backlog() const { return out_.size() + transport_backlog_; }
  std::list<SendQueue*>& line_of(Flow flow) { return lines_[static_cast<std::size_t>(flow)]; }
  void queued(std::size_t start);
  void leave_out_sent_ahead(std::size_t start);
  void put_own(FrameKind kind, std::string_view body = {});
  void probe_if_due();
  void serve_lines();
  void flush();
  std::size_t take_frames(std::string_view bytes);
  void dispatch(FrameKind kind, binary::Input body);
  void hear(const Heartbeat& heartbeat);
  void answer_probe();
  void take_receipt(binary::Input body);
  void take_joined(binary::Input body);
  void take_refusal(const std::string& reason);
  void set_peer_clock(std::int64_t clock);
  bool send_beat(bool rests) override;
  void fell_silent(Millis silence) override;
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
  Duration clock_offset_{};
  Duration former_clock_offset_{};
  Instant clock_sent_;
  Pulse pulse_;
  LineMeter meter_;
  Flow flow_ = Flow::other;          // Whose frames are being sent.
  const Transfer* ahead_ = nullptr;  // What the peer has of them already.
  std::array<std::list<SendQueue*>, kFlows> lines_;
  std::unique_ptr<Pieces> pieces_;
  std::shared_ptr<Parcel> slow_parcel_;
  Timer flush_timer_{node_.loop, [this] { flush(); }};
  bool takes_escapes_ = false;
  Instant counted_since_{};
  std::size_t counted_bytes_ = 0;
  Instant fast_until_{};
  std::vector<std::unique_ptr<LinkService>> services_;
  absl::flat_hash_map<FrameKind, LinkService*> by_kind_;
  LinkService* holder_ = nullptr;
};

}  // namespace blaster
