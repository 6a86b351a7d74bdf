#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

struct z_stream_s;

namespace blaster {

// A connection's two zlib streams, one in each direction.
class ZlibStreams {
 public:
  enum class Level { fastest, usual };
  explicit ZlibStreams(Level level);

  // Appends to `out`, flushed, so that the peer can read all of `plain` at once.
  void deflate(std::string_view plain, std::string& out);
  // Takes bytes off the front of `packed` until `space` is full, and returns the part that it has
  // filled. If that is all of it, more may follow without more input. Empty if the stream is
  // damaged.
  std::optional<std::string_view> inflate(std::string_view& packed, std::span<char> space);

 private:
  std::unique_ptr<z_stream_s, void (*)(z_stream_s*)> in_;
  std::unique_ptr<z_stream_s, void (*)(z_stream_s*)> out_;
};

// As a stream of its own, at the fastest level. Empty if that would be longer than `plain`.
std::optional<std::string> deflate_whole(std::string_view plain);
// False unless `packed` is a whole stream that fills `plain` exactly.
bool inflate_whole(std::string_view packed, std::span<char> plain);

}  // namespace blaster
