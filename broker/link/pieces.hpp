#pragma once

// Bytes that are too many for one frame. They cross a link ahead of their frame and in pieces, so
// that other frames can pass between, and after a break they go on where they stopped. A `joined`
// frame then carries the rest of their frame, and says where they belong in it.

#include "broker/link/link.hpp"
#include "broker/link/parcels.hpp"
#include "broker/log/slice.hpp"

namespace blaster {

// Such bytes at their sender, who may have them for many links.
class Cargo {
 public:
  explicit Cargo(std::string bytes);
  // The first message's payload, as a link that is not fast sends it.
  static std::shared_ptr<const Cargo> of(const Slice& messages);
  Cargo(BlockPtr block, std::string_view bytes);
  Cargo(const Cargo&) = delete;
  Cargo& operator=(const Cargo&) = delete;

  std::string_view bytes() const { return bytes_; }
  const std::string& digest() const { return digest_; }

 private:
  BlockPtr block_;  // One of these two holds them.
  std::string own_;
  std::string_view bytes_;
  std::string digest_;
};
using CargoPtr = std::shared_ptr<const Cargo>;

// One cargo on its way over one link. Destroy it after its frames, and before the link goes.
class Transfer {
 public:
  Transfer(Pieces& pieces, CargoPtr cargo);
  ~Transfer();
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  std::uint64_t id() const { return id_; }
  std::string_view bytes() const { return cargo_->bytes(); }
  bool done() const { return offset_ == bytes().size(); }
  void send_piece();

 private:
  friend class Pieces;

  Pieces& pieces_;
  std::uint64_t id_;
  CargoPtr cargo_;
  std::size_t offset_ = 0;
};

// The transfers of one link, in both directions.
class Pieces {
 public:
  Pieces(ParcelShelf& shelf, Link& link) : shelf_{shelf}, link_{link} {}

  // Those who send the same bytes at once share one. Null while too many are open. The peer says
  // if it has a part already, and the transfer then jumps past that.
  std::shared_ptr<Transfer> start(CargoPtr cargo);

  // These throw binary::Malformed.
  void receive(FrameKind kind, binary::Input body);
  // The kind and body of the frame that a `joined` one stands for.
  std::string join(binary::Input body) const;
  ParcelPtr slow_parcel_of(binary::Input joined) const;

 private:
  friend class Transfer;
  void take_start(const ControlFrame& frame);
  void take_piece(binary::Input body);
  void take_skip(const ControlFrame& frame);
  void take_stop(std::uint64_t id);

  ParcelShelf& shelf_;
  Link& link_;
  std::uint64_t last_id_ = 0;
  std::map<std::uint64_t, Transfer*> outgoing_;
  std::map<std::string, std::weak_ptr<Transfer>> by_digest_;
  std::map<std::uint64_t, ParcelPtr> incoming_;
};

}  // namespace blaster
