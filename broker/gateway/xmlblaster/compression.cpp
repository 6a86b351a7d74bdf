#include "broker/gateway/xmlblaster/compression.hpp"

#include <boost/endian/buffers.hpp>
#include <boost/endian/conversion.hpp>
#include <utility>

#include "broker/gateway/xmlblaster/frame.hpp"
#include "config/limits.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kStepBytes = 64 * kKiB;
constexpr std::size_t kMaxBlockBytes = 19'999;  // The Java client refuses larger blocks.
constexpr char kPlainBlock = 0;
constexpr char kPackedBlock = 1;
constexpr char kStreamStart = 0x78;
constexpr std::size_t kSizeBytes = 4;

std::size_t block_size(std::string_view bytes) {
  const auto size =
      boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(bytes.data()));
  if (size > kMaxBlockBytes) throw BrokenStream{"a zlib block is too large"};
  return size;
}

void append_block_size(std::string& out, std::size_t size) {
  const boost::endian::big_uint32_buf_t bytes{static_cast<std::uint32_t>(size)};
  out.append(bytes.data(), bytes.data() + kSizeBytes);
}

}  // namespace

void Compression::choose(bool blocks) {
  if (!blocks) zlib_.emplace(ZlibStreams::Level::fastest);
  mode_ = blocks ? Mode::blocks : Mode::stream;
}

void Compression::feed(std::string_view bytes) {
  input_.erase(0, std::exchange(read_, 0));
  input_.append(bytes);
  if (mode_ != Mode::unknown || input_.empty()) return;
  const bool block = input_.front() == kPlainBlock || input_.front() == kPackedBlock;
  mode_ = Mode::plain;
  if (block || input_.front() == kStreamStart) choose(block);
}

std::string_view Compression::take() {
  std::string_view plain;
  if (mode_ == Mode::stream) {
    plain = take_from_stream();
  } else if (mode_ == Mode::blocks) {
    plain = take_block();
  } else {
    plain = unread().substr(0, kStepBytes);
    read_ += plain.size();
  }
  if (plain.empty() && unread().empty()) {  // An idle connection keeps no buffers.
    std::string{}.swap(input_);
    std::string{}.swap(unpacked_);
    read_ = 0;
  }
  return plain;
}

std::string_view Compression::take_from_stream() {
  auto input = unread();
  unpacked_.resize(kStepBytes);
  const auto plain = zlib_->inflate(input, unpacked_);
  if (!plain) throw BrokenStream{"the zlib stream is damaged"};
  read_ = input_.size() - input.size();
  return *plain;
}

std::string_view Compression::take_block() {
  std::string_view plain;
  while (plain.empty() && !unread().empty()) {
    const auto input = unread();
    const bool packed = input.front() == kPackedBlock;
    if (!packed && input.front() != kPlainBlock) throw BrokenStream{"a zlib block is damaged"};
    const auto head = 1 + (packed ? 2 : 1) * kSizeBytes;
    if (input.size() < head) break;
    const auto size = block_size(input.substr(head - kSizeBytes));
    if (input.size() < head + size) break;
    read_ += head + size;
    plain = input.substr(head, size);
    if (!packed) continue;

    unpacked_.resize(block_size(input.substr(1)));
    if (!inflate_whole(plain, unpacked_)) throw BrokenStream{"a zlib block is damaged"};
    plain = unpacked_;
  }
  return plain;
}

std::string_view Compression::pack(std::string_view plain) {
  if (!packs()) return plain;
  if (packed_.capacity() > kStepBytes) std::string{}.swap(packed_);
  packed_.clear();
  if (mode_ == Mode::stream) {
    zlib_->deflate(plain, packed_);
  } else {
    for (std::size_t start = 0; start < plain.size(); start += kMaxBlockBytes) {
      pack_block(plain.substr(start, kMaxBlockBytes));
    }
  }
  return packed_;
}

void Compression::pack_block(std::string_view piece) {
  const auto smaller = deflate_whole(piece);
  packed_.push_back(smaller ? kPackedBlock : kPlainBlock);
  append_block_size(packed_, piece.size());
  if (smaller) append_block_size(packed_, smaller->size());
  packed_.append(smaller ? *smaller : piece);
}

}  // namespace blaster::xmlblaster
