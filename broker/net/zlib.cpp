#include "broker/net/zlib.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <new>

namespace blaster {
namespace {

const Bytef* zbytes(const char* bytes) { return reinterpret_cast<const Bytef*>(bytes); }
Bytef* zbytes(char* bytes) { return reinterpret_cast<Bytef*>(bytes); }

template <int (*kEnd)(z_stream*)>
void destroy_stream(z_stream* stream) {
  kEnd(stream);
  delete stream;
}

// Leaves in `input` what zlib has not taken.
int run_stream(int (*step)(z_stream*, int), z_stream& stream, std::string_view& input,
               std::span<char> output) {
  stream.next_in = zbytes(input.data());
  stream.avail_in = static_cast<uInt>(input.size());
  stream.next_out = zbytes(output.data());
  stream.avail_out = static_cast<uInt>(output.size());
  const int result = step(&stream, Z_SYNC_FLUSH);
  input.remove_prefix(input.size() - stream.avail_in);
  return result;
}

}  // namespace

ZlibStreams::ZlibStreams(Level level)
    : in_{new z_stream{}, destroy_stream<inflateEnd>},
      out_{new z_stream{}, destroy_stream<deflateEnd>} {
  const int number = level == Level::fastest ? Z_BEST_SPEED : Z_DEFAULT_COMPRESSION;
  if (inflateInit(in_.get()) != Z_OK || deflateInit(out_.get(), number) != Z_OK) {
    throw std::bad_alloc{};
  }
}

void ZlibStreams::deflate(std::string_view plain, std::string& out) {
  const auto step = compressBound(plain.size());
  do {
    out.resize(out.size() + step);
    run_stream(::deflate, *out_, plain, std::span{out}.last(step));
  } while (out_->avail_out == 0);
  out.resize(out.size() - out_->avail_out);
}

std::optional<std::string_view> ZlibStreams::inflate(std::string_view& packed,
                                                     std::span<char> space) {
  const int result = run_stream(::inflate, *in_, packed, space);
  const bool ended_well = result == Z_STREAM_END && packed.empty();
  if (result != Z_OK && result != Z_BUF_ERROR && !ended_well) return std::nullopt;
  return std::string_view{space.data(), space.size() - in_->avail_out};
}

std::optional<std::string> deflate_whole(std::string_view plain) {
  std::string packed(plain.size(), '\0');
  uLongf size = packed.size();
  const int result =
      compress2(zbytes(packed.data()), &size, zbytes(plain.data()), plain.size(), Z_BEST_SPEED);
  if (result != Z_OK) return std::nullopt;
  packed.resize(size);
  return packed;
}

bool inflate_whole(std::string_view packed, std::span<char> plain) {
  uLongf size = plain.size();
  return uncompress(zbytes(plain.data()), &size, zbytes(packed.data()), packed.size()) == Z_OK &&
         size == plain.size();
}

}  // namespace blaster
