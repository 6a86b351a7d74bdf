#include "broker/link/link.hpp"

#include <cstring>

#include "broker/link/links.hpp"
#include "broker/link/send_queue.hpp"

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
      clock_sent_{node.loop.now()},
      pulse_{node.loop, *this, node.config.link_timeout},
      pieces_{std::make_unique<Pieces>(node.links->shelf(), *this)} {
  const auto clock = node.loop.now().time_since_epoch().count();
  const Names features{std::string{kEscapedPayloads}};
  send(FrameKind::heartbeat,
       Heartbeat{clock, kLinkVersion, node.incarnation, pulse_.timeout().count(), features,
                 node.loop.wall_millis()});
  node_.links->opened(*this);
}

// A node of link version 1 hangs up on hearing of another, before it has said its own.
Link::~Link() {
  close_services(peer_incarnation_ != 0
                     ? "the connection ended"
                     : "it hung up without a word; if it speaks link version 1, upgrade it");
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
  pulse_.stop();
}

void Link::receive(std::string_view bytes) {
  if (closed_) return;
  try {
    if (in_.empty()) {
      in_ = bytes.substr(take_frames(bytes));
    } else {
      in_.append(bytes);
      in_.erase(0, take_frames(in_));
      release_if_large(in_);
    }
    if (!closed_) pulse_.heard_bytes(bytes.empty() || !in_.empty());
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
  if (kind == FrameKind::beat || kind == FrameKind::rest) {
    return pulse_.heard_beat(kind == FrameKind::rest);
  }
  pulse_.heard_work();
  if (kind == FrameKind::probe) return answer_probe();
  if (kind == FrameKind::receipt) return take_receipt(body);
  if (kind >= FrameKind::piece_start && kind <= FrameKind::piece_stop) {
    return pieces_->receive(kind, body);
  }
  if (kind == FrameKind::joined) return take_joined(body);
  if (kind == FrameKind::backlog) {
    return node_.links->heard_backlog(*this, binary::decode<Backlog>(body.rest()));
  }
  if (kind == FrameKind::refused) {
    return take_refusal(binary::decode<ControlFrame>(body.rest()).text);
  }
  if (kind == FrameKind::adverts) {
    const auto frame = binary::decode<AdvertsFrame>(body.rest());
    return node_.links->heard(*this, frame, !std::exchange(up_, true));
  }
  if (auto* service = find_or_default(by_kind_, kind)) service->receive(kind, body);
}

void Link::answer_probe() {
  send_with(FrameKind::receipt, [this](std::string& out) {
    binary::put_varint(out, binary::zigzag(node_.loop.now().time_since_epoch().count()));
  });
}

void Link::take_joined(binary::Input body) {
  const auto frame = pieces_->join(body);
  const auto inner = static_cast<FrameKind>(frame.front());
  if (inner == FrameKind::joined) throw binary::Malformed{"a frame is joined twice"};
  slow_parcel_ = pieces_->slow_parcel_of(body);
  if (slow_parcel_) slow_parcel_->awaited = inner == FrameKind::write;
  dispatch(inner, binary::Input{std::string_view{frame}.substr(1)});
  slow_parcel_.reset();
}

void Link::take_refusal(const std::string& reason) {
  constexpr std::size_t kMaxReasonBytes = 1000;
  if (reason.size() > kMaxReasonBytes) throw binary::Malformed{"a refusal is too long"};
  shut("it refused the link: " + reason);
}

// A frame's delay makes the peer's clock look earlier, never later, so the later of two counts.
void Link::set_peer_clock(std::int64_t clock) {
  if (clock < -kMaxClockMicros || clock > kMaxClockMicros) {
    throw binary::Malformed{"its clock is out of range"};
  }
  const auto offset = Duration{clock} - node_.loop.now().time_since_epoch();
  former_clock_offset_ = peer_incarnation_ == 0 ? offset : clock_offset_;
  clock_offset_ = offset;
}

void Link::take_receipt(binary::Input body) {
  if (!meter_.awaits_receipt()) throw binary::Malformed{"a receipt answers no probe"};
  const auto clock = binary::unzigzag(body.varint());
  set_peer_clock(clock);
  meter_.take_receipt(Duration{clock}, node_.loop.now());
  probe_if_due();
  drained();
}

void Link::hear(const Heartbeat& heartbeat) {
  set_peer_clock(heartbeat.clock);
  if (peer_incarnation_ != 0) return;
  if (heartbeat.version != kLinkVersion || heartbeat.incarnation == 0) {
    throw binary::Malformed{"it speaks link version " + std::to_string(heartbeat.version) +
                            " and this node " + std::to_string(kLinkVersion) + "; upgrade " +
                            (heartbeat.version < kLinkVersion ? peer_ : node_.self()) +
                            ", and the writes that wait in outboxes will cross"};
  }
  peer_incarnation_ = heartbeat.incarnation;
  takes_escapes_ = holds(heartbeat.features, kEscapedPayloads);
  pulse_.set_peer_timeout(Millis{std::clamp<std::int64_t>(heartbeat.timeout, 40, 3'600'000)});
  if (auto* peer = node_.links->find(peer_); peer != nullptr && heartbeat.wall_millis > 0) {
    const auto now = std::chrono::floor<Millis>(node_.loop.now().time_since_epoch());
    peer->wall_lead = std::min(heartbeat.wall_millis, kMaxClockMicros) - now.count();
  }
  node_.links->introduced(*this);
}

// Clocks drift, so now and then a beat brings this one's along.
bool Link::send_beat(bool rests) {
  if (transport_.backlog() > 0) return false;
  if (const auto now = node_.loop.now(); now - clock_sent_ > std::chrono::minutes{2}) {
    clock_sent_ = now;
    put_own(FrameKind::heartbeat, binary::encode(Heartbeat{now.time_since_epoch().count()}));
  }
  put_own(rests ? FrameKind::rest : FrameKind::beat);
  return true;
}

void Link::fell_silent(Millis silence) {
  shut("it has been silent for " + std::to_string(silence.count()) + " ms");
}

// For frames that count neither as work nor against the window.
void Link::put_own(FrameKind kind, std::string_view body) {
  binary::put_varint(out_, 1 + body.size());
  out_.push_back(static_cast<char>(kind));
  out_.append(body);
  flush_timer_.last();
}

void Link::probe_if_due() {
  if (!meter_.wants_probe()) return;
  meter_.probed(node_.loop.now());
  pulse_.sent_work();
  put_own(FrameKind::probe);
}

std::size_t Link::large_bytes() {
  meter_.age(node_.loop.now());
  probe_if_due();
  return std::max(2 * kLeastPieceBytes, window() / 2);
}

void Link::send(FrameKind kind, std::uint64_t id, std::string_view body) {
  const auto start = out_.size();
  binary::put_varint(out_, 1 + binary::varint_bytes(id) + body.size());
  out_.push_back(static_cast<char>(kind));
  binary::put_varint(out_, id);
  out_.append(body);
  queued(start);
}

// `start` is where the frame begins that has just been added.
void Link::queued(std::size_t start) {
  if (ahead_ != nullptr) leave_out_sent_ahead(start);
  meter_.sent(flow_, out_.size() - start, node_.loop.now());
  pulse_.sent_work();
  probe_if_due();
  if (out_.size() >= kFlushBytes) return flush();
  flush_timer_.last();
}

// A frame that turns out not to have those bytes, such as a repeat, stays as it is.
void Link::leave_out_sent_ahead(std::size_t start) {
  const auto frame = binary::Input{std::string_view{out_}.substr(start)}.bytes();
  const auto body = frame.substr(1);
  const auto sent = ahead_->bytes();
  const auto* found =
      static_cast<const char*>(memmem(body.data(), body.size(), sent.data(), sent.size()));
  if (found == nullptr) return;
  const auto place = static_cast<std::size_t>(found - frame.data());
  std::string joined(1, static_cast<char>(FrameKind::joined));
  binary::put_varint(joined, ahead_->id());
  binary::put_varint(joined, place);
  joined.append(frame.substr(0, place)).append(frame.substr(place + sent.size()));
  out_.resize(start);
  binary::put_bytes(out_, joined);
}

void Link::flush() {
  if (!closed_ && !out_.empty()) {
    transport_.send(out_);
    transport_backlog_ = transport_.backlog();
  }
  const auto now = node_.loop.now();
  if (now - counted_since_ > Millis{1000}) {
    counted_since_ = now;
    counted_bytes_ = 0;
  }
  if ((counted_bytes_ += out_.size()) > kFastBytesPerSecond) fast_until_ = now + Millis{2000};
  out_.clear();
  release_if_large(out_);
}

void Link::drained() {
  if (closed_) return;
  transport_backlog_ = transport_.backlog();
  serve_lines();
  if (backed_up() && congested()) return;
  for (const auto& service : services_) service->drained();
}

void Link::serve_lines() {
  for (std::size_t flow = 0; flow < kFlows; ++flow) {
    while (!lines_[flow].empty() && !congested(static_cast<Flow>(flow))) {
      lines_[flow].front()->take_turn();
    }
  }
}

}  // namespace blaster
