#include "broker/link/pieces.hpp"

#include "broker/base/string_map.hpp"

namespace blaster {
namespace {

constexpr std::size_t kMaxOpenTransfers = 1024;
constexpr std::size_t kMaxOpenBytes = 2 * kGiB;  // Of one link's transfers in one direction.
constexpr std::size_t kDigestBytes = 16;

std::string digest_of(std::string_view bytes) {
  const auto hash = XXH3_128bits(bytes.data(), bytes.size());
  return numbered(numbered("", hash.high64), hash.low64);
}

}  // namespace

Cargo::Cargo(std::string bytes)
    : own_{std::move(bytes)}, bytes_{own_}, digest_{digest_of(bytes_)} {}

Cargo::Cargo(BlockPtr block, std::string_view bytes)
    : block_{std::move(block)}, bytes_{bytes}, digest_{digest_of(bytes_)} {}

// A hub sends one message down all its links, so the last is remembered.
CargoPtr Cargo::of(const Slice& messages) {
  thread_local std::pair<std::uint64_t, std::uint32_t> last_place;
  thread_local std::weak_ptr<const Cargo> last;
  const std::pair place{messages.block->serial(), messages.from};
  auto cargo = last.lock();
  if (std::exchange(last_place, place) == place && cargo) return cargo;
  const Body body = messages.front();
  last = cargo = body.escaped && body.payload.find('\\') != std::string_view::npos
                     ? std::make_shared<const Cargo>(body.data())
                     : std::make_shared<const Cargo>(messages.block, body.payload);
  return cargo;
}

Transfer::Transfer(Pieces& pieces, CargoPtr cargo)
    : pieces_{pieces}, id_{++pieces.last_id_}, cargo_{std::move(cargo)} {
  pieces_.outgoing_[id_] = this;
  pieces_.link_.send(FrameKind::piece_start,
                     ControlFrame{.id = id_, .number = bytes().size(), .text = cargo_->digest()});
}

Transfer::~Transfer() {
  pieces_.outgoing_.erase(id_);
  pieces_.by_digest_.erase(cargo_->digest());
  pieces_.link_.send(FrameKind::piece_stop, ControlFrame{id_});
}

void Transfer::send_piece() {
  const auto piece = bytes().substr(offset_, pieces_.link_.piece_bytes());
  pieces_.link_.send_with(FrameKind::piece, [&](std::string& out) {
    binary::put_varint(out, id_);
    binary::put_varint(out, offset_);
    out.append(piece);
  });
  offset_ += piece.size();
}

std::shared_ptr<Transfer> Pieces::start(CargoPtr cargo) {
  if (const auto* known = find_or_null(by_digest_, cargo->digest())) return known->lock();
  auto open_bytes = cargo->bytes().size();
  for (const auto& [id, other] : outgoing_) open_bytes += other->bytes().size();
  if (outgoing_.size() >= kMaxOpenTransfers || open_bytes > kMaxOpenBytes) return nullptr;
  auto transfer = std::make_shared<Transfer>(*this, std::move(cargo));
  by_digest_[transfer->cargo_->digest()] = transfer;
  return transfer;
}

std::string Pieces::join(binary::Input body) const {
  const auto parcel = find_or_default(incoming_, body.varint());
  const auto place = body.varint();
  const auto around = body.rest();
  if (!parcel || parcel->bytes.size() != parcel->size || place == 0 || place > around.size()) {
    throw binary::Malformed{"a frame names pieces that have not all arrived"};
  }
  std::string frame;
  frame.reserve(around.size() + parcel->size);
  frame.append(around.substr(0, place)).append(parcel->bytes).append(around.substr(place));
  return frame;
}

ParcelPtr Pieces::slow_parcel_of(binary::Input joined) const {
  const auto parcel = find_or_default(incoming_, joined.varint());
  return parcel && shelf_.is_slow(*parcel) ? parcel : nullptr;
}

void Pieces::receive(FrameKind kind, binary::Input body) {
  if (kind == FrameKind::piece) return take_piece(body);
  const auto frame = binary::decode<ControlFrame>(body.rest());
  if (kind == FrameKind::piece_start) return take_start(frame);
  kind == FrameKind::piece_skip ? take_skip(frame) : take_stop(frame.id);
}

void Pieces::take_start(const ControlFrame& frame) {
  auto room = kMaxOpenBytes;
  for (const auto& [id, other] : incoming_) room -= other->size;
  if (incoming_.size() >= kMaxOpenTransfers || frame.number > room ||
      frame.text.size() != kDigestBytes) {
    throw binary::Malformed{"a transfer cannot be started"};
  }
  const auto parcel = shelf_.open(numbered(frame.text, frame.number) + link_.peer(), frame.number);
  incoming_[frame.id] = parcel;
  if (parcel->bytes.empty()) return;
  link_.send(FrameKind::piece_skip, ControlFrame{frame.id, parcel->bytes.size()});
}

// Pieces that left before the sender heard how much is here overlap with that.
void Pieces::take_piece(binary::Input body) {
  const auto parcel = find_or_default(incoming_, body.varint());
  const auto offset = body.varint();
  const auto piece = body.rest();
  if (!parcel || offset > parcel->bytes.size() || piece.size() > parcel->size - offset) {
    throw binary::Malformed{"a piece is out of its place"};
  }
  const auto known = parcel->bytes.size() - offset;
  if (known < piece.size()) shelf_.append(*parcel, piece.substr(known));
}

void Pieces::take_skip(const ControlFrame& frame) {
  auto* transfer = find_or_default(outgoing_, frame.id);
  if (transfer == nullptr) return;
  if (frame.number > transfer->bytes().size()) throw binary::Malformed{"a skip is past the end"};
  transfer->offset_ = std::max<std::size_t>(transfer->offset_, frame.number);
}

void Pieces::take_stop(std::uint64_t id) {
  if (const auto stopped = incoming_.extract(id)) shelf_.close(*stopped.mapped());
}

}  // namespace blaster
