#include "broker/link/link.hpp"

#include "broker/link/links.hpp"

namespace blaster {
namespace {

constexpr std::size_t kMaxLinkFrameBytes = 2 * kGiB;
constexpr std::size_t kFastBytesPerSecond = 8 * kMiB;
constexpr std::size_t kFlushBytes = 64 * kKiB;
constexpr std::int64_t kMaxClockMicros = std::int64_t{1} << 60;

// Whether the bytes start with a whole varint.
bool has_length(std::string_view bytes) {
  constexpr std::size_t kLongest = 10;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (static_cast<std::uint8_t>(bytes[i]) < 0x80 || i == kLongest) return true;
  }
  return false;
}

void release_if_large(std::string& buffer) {
  if (buffer.empty() && buffer.capacity() > 4 * kFlushBytes) buffer.shrink_to_fit();
}

}  // namespace

Link::Link(NodeContext& node, LinkTransport& transport, std::string peer, bool dialled)
    : node_{node},
      transport_{transport},
      peer_{std::move(peer)},
      dialled_{dialled},
      last_heard_{node.loop.now()},
      peer_timeout_{node.config.link_timeout} {
  const auto clock = node.loop.now().time_since_epoch().count();
  const Names features{std::string{kEscapedPayloads}};
  send(FrameKind::heartbeat,
       Heartbeat{clock, kLinkVersion, node.incarnation, peer_timeout_.count(), features});
  beat_timer_.after(peer_timeout_ / 4);
  node_.links->opened(*this);
}

void Link::shut(std::string_view reason) {
  if (closed_) return;
  close_services(reason);
  transport_.close(reason);
}

void Link::refuse(const std::string& reason) {
  send(FrameKind::refused, ControlFrame{.text = reason});
  flush();
  shut(reason);
}

void Link::close_services(std::string_view reason) {
  if (std::exchange(closed_, true)) return;
  const bool was_up = std::exchange(up_, false);
  for (const auto& service : services_) service->close();
  node_.links->closed(*this, was_up, reason);

  beat_timer_.cancel();
}

void Link::receive(std::string_view bytes) {
  if (closed_) return;
  last_heard_ = node_.loop.now();
  try {
    if (in_.empty()) {
      in_ = bytes.substr(take_frames(bytes));
    } else {
      in_.append(bytes);
      in_.erase(0, take_frames(in_));
      release_if_large(in_);
    }
  } catch (const binary::Malformed& problem) {
    shut(std::string{"it sent something that this node cannot accept: "} + problem.what());
  } catch (const Damaged& damage) {
    node_.loop.log(Severity::error, damage.what());
    shut("it asked for records that are damaged here");
  }
}

// Returns how many of the bytes were whole frames.
std::size_t Link::take_frames(std::string_view bytes) {
  auto rest = bytes;
  while (!closed_ && has_length(rest)) {
    binary::Input input{rest};
    const auto size = input.varint();
    if (size == 0 || size > kMaxLinkFrameBytes) throw binary::Malformed{"a frame's size is wrong"};
    if (input.rest().size() < size) break;
    const auto frame = input.rest().substr(0, size);
    rest = input.rest().substr(size);
    dispatch(static_cast<FrameKind>(frame.front()), binary::Input{frame.substr(1)});
  }

  return bytes.size() - rest.size();
}

void Link::dispatch(FrameKind kind, binary::Input body) {
  if (kind == FrameKind::heartbeat) return hear(binary::decode<Heartbeat>(body.rest()));
  if (peer_incarnation_ == 0) throw binary::Malformed{"it did not introduce itself"};
  if (kind == FrameKind::refused) {
    constexpr std::size_t kMaxReasonBytes = 1000;
    const auto reason = binary::decode<ControlFrame>(body.rest()).text;
    if (reason.size() > kMaxReasonBytes) throw binary::Malformed{"a refusal is too long"};
    return shut("it refused the link: " + reason);
  }
  if (kind == FrameKind::adverts) {
    const auto frame = binary::decode<AdvertsFrame>(body.rest());
    return node_.links->heard(*this, frame, !std::exchange(up_, true));
  }
  if (auto* service = find_or_default(by_kind_, kind)) service->receive(kind, body);
}

void Link::hear(const Heartbeat& heartbeat) {
  if (heartbeat.clock < -kMaxClockMicros || heartbeat.clock > kMaxClockMicros) {
    throw binary::Malformed{"its clock is out of range"};
  }
  // A heartbeat's delay makes the peer's clock look earlier, never later.
  clock_offset_ = Duration{heartbeat.clock} - node_.loop.now().time_since_epoch();
  if (peer_incarnation_ != 0) return;
  if (heartbeat.version != kLinkVersion || heartbeat.incarnation == 0) {
    throw binary::Malformed{"it speaks link version " + std::to_string(heartbeat.version) +
                            " and this node " + std::to_string(kLinkVersion) + "; upgrade " +
                            (heartbeat.version < kLinkVersion ? peer_ : node_.self()) +
                            ", and the writes that wait in outboxes will cross"};
  }
  peer_incarnation_ = heartbeat.incarnation;
  takes_escapes_ = holds(heartbeat.features, kEscapedPayloads);
  peer_timeout_ = Millis{std::clamp<std::int64_t>(heartbeat.timeout, 40, 3'600'000)};
  beat_timer_.by(node_.loop.now() + peer_timeout_ / 4);
  node_.links->introduced(*this);
}

// Any bytes count as life, so a heartbeat need not overtake a backlog. A node that was itself held
// up may not have read them yet, so it looks once more.
void Link::beat() {
  const auto timeout = node_.config.link_timeout;
  const auto now = node_.loop.now();
  const bool held_up = now - std::exchange(last_beat_, now) > timeout / 2;
  if (!held_up && now - last_heard_ > timeout + grace_) {
    return shut("it has been silent for " + std::to_string(timeout.count()) + " ms");
  }
  if (transport_.backlog() == 0) {
    send(FrameKind::heartbeat, Heartbeat{now.time_since_epoch().count()});
  }
  beat_timer_.after(std::min(timeout, peer_timeout_) / 4);
}

void Link::send(FrameKind kind, std::uint64_t id, std::string_view body) {
  binary::put_varint(out_, 1 + binary::varint_bytes(id) + body.size());
  out_.push_back(static_cast<char>(kind));
  binary::put_varint(out_, id);
  out_.append(body);
  queued();
}

void Link::queued() {
  if (out_.size() >= kFlushBytes) return flush();
  flush_timer_.last();
}

void Link::flush() {
  if (!closed_ && !out_.empty()) {
    transport_.send(out_);
    transport_backlog_ = transport_.backlog();
  }
  const auto now = node_.loop.now();
  if (now - counted_since_ > Millis{1000})
    std::tie(counted_since_, counted_bytes_) = std::pair{now, 0};
  if ((counted_bytes_ += out_.size()) > kFastBytesPerSecond) fast_until_ = now + Millis{2000};
  out_.clear();
  release_if_large(out_);
}

void Link::drained() {
  if (closed_) return;
  transport_backlog_ = transport_.backlog();
  if (congested()) return;
  for (const auto& service : services_) service->drained();
}

}  // namespace blaster
