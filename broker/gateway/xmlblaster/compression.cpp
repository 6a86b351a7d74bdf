#include "broker/gateway/xmlblaster/compression.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <boost/endian/conversion.hpp>
#include <new>
#include <utility>

#include "broker/gateway/xmlblaster/frame.hpp"
#include "config/limits.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kSliceBytes = 64 * kKiB;
constexpr std::size_t kMaxBlockBytes = 19'999;  // The Java client refuses larger blocks.
constexpr char kPlainBlock = 0;
constexpr char kPackedBlock = 1;
constexpr char kStreamStart = 0x78;
constexpr std::size_t kSizeBytes = 4;

const Bytef* zbytes(const char* bytes) { return reinterpret_cast<const Bytef*>(bytes); }
Bytef* zbytes(char* bytes) { return reinterpret_cast<Bytef*>(bytes); }

std::size_t block_size(std::string_view bytes) {
  const auto size = boost::endian::load_big_u32(zbytes(bytes.data()));
  if (size > kMaxBlockBytes) throw BrokenStream{"a zlib block is too large"};
  return size;
}

void append_block_size(std::string& out, std::size_t size) {
  out.resize(out.size() + kSizeBytes);
  boost::endian::store_big_u32(zbytes(&out[out.size() - kSizeBytes]),
                               static_cast<std::uint32_t>(size));
}

}  // namespace

struct Compression::Zlib {
  Zlib() {
    if (inflateInit(&in) != Z_OK) throw std::bad_alloc{};
    if (deflateInit(&out, Z_BEST_SPEED) == Z_OK) return;
    inflateEnd(&in);
    throw std::bad_alloc{};
  }
  ~Zlib() {
    inflateEnd(&in);
    deflateEnd(&out);
  }
  Zlib(const Zlib&) = delete;
  Zlib& operator=(const Zlib&) = delete;

  z_stream in{};
  z_stream out{};
};

Compression::Compression() = default;
Compression::~Compression() = default;

void Compression::feed(std::string_view bytes) {
  input_.erase(0, std::exchange(read_, 0));
  input_.append(bytes);
  if (mode_ != Mode::unknown || input_.empty()) return;
  if (input_.front() == kStreamStart) {
    zlib_ = std::make_unique<Zlib>();
    mode_ = Mode::stream;
  } else {
    const bool block = input_.front() == kPlainBlock || input_.front() == kPackedBlock;
    mode_ = block ? Mode::blocks : Mode::plain;
  }
}

std::string_view Compression::take() {
  std::string_view plain;
  if (mode_ == Mode::stream) {
    plain = take_from_stream();
  } else if (mode_ == Mode::blocks) {
    plain = take_block();
  } else {
    plain = unread().substr(0, kSliceBytes);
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
  auto& stream = zlib_->in;
  const auto input = unread();
  unpacked_.resize(kSliceBytes);
  stream.next_in = zbytes(input.data());
  stream.avail_in = static_cast<uInt>(input.size());
  stream.next_out = zbytes(unpacked_.data());
  stream.avail_out = static_cast<uInt>(unpacked_.size());
  const int result = inflate(&stream, Z_SYNC_FLUSH);
  read_ += input.size() - stream.avail_in;
  const auto plain = std::string_view{unpacked_}.substr(0, unpacked_.size() - stream.avail_out);
  const bool ended_well = result == Z_STREAM_END && unread().empty();
  if (result != Z_OK && result != Z_BUF_ERROR && !ended_well) {
    throw BrokenStream{"the zlib stream is damaged"};
  }
  return plain;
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
    uLongf length = unpacked_.size();
    if (uncompress(zbytes(unpacked_.data()), &length, zbytes(plain.data()), size) != Z_OK ||
        length != unpacked_.size()) {
      throw BrokenStream{"a zlib block is damaged"};
    }
    plain = unpacked_;
  }
  return plain;
}

std::string_view Compression::pack(std::string_view frame) {
  if (mode_ != Mode::stream && mode_ != Mode::blocks) return frame;
  if (packed_.capacity() > kSliceBytes) std::string{}.swap(packed_);
  packed_.clear();
  if (mode_ == Mode::stream) {
    pack_into_stream(frame);
  } else {
    for (std::size_t start = 0; start < frame.size(); start += kMaxBlockBytes) {
      pack_block(frame.substr(start, kMaxBlockBytes));
    }
  }
  return packed_;
}

void Compression::pack_into_stream(std::string_view frame) {
  auto& stream = zlib_->out;
  stream.next_in = zbytes(frame.data());
  stream.avail_in = static_cast<uInt>(frame.size());
  const auto room = compressBound(frame.size());
  do {
    packed_.resize(packed_.size() + room);
    stream.next_out = zbytes(&packed_[packed_.size() - room]);
    stream.avail_out = static_cast<uInt>(room);
    deflate(&stream, Z_SYNC_FLUSH);
  } while (stream.avail_out == 0);
  packed_.resize(packed_.size() - stream.avail_out);
}

void Compression::pack_block(std::string_view piece) {
  // With no more room than the piece takes, one that would grow fails and goes plain.
  std::string smaller(piece.size(), '\0');
  uLongf length = smaller.size();
  const bool shrank = compress2(zbytes(smaller.data()), &length, zbytes(piece.data()), piece.size(),
                                Z_BEST_SPEED) == Z_OK;
  packed_.push_back(shrank ? kPackedBlock : kPlainBlock);
  append_block_size(packed_, piece.size());
  if (shrank) append_block_size(packed_, length);
  packed_.append(shrank ? std::string_view{smaller}.substr(0, length) : piece);
}

}  // namespace blaster::xmlblaster
