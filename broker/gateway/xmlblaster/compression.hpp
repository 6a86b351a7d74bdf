#pragma once

#include "broker/net/zlib.hpp"

namespace blaster::xmlblaster {

// What lies between the frames and the connection: nothing, `zlib:stream`, or the blocks of `zlib`.
// It is not negotiated. The client's first byte tells which, and the answers use the same.
class Compression {
 public:
  void choose(bool blocks);  // For the end that speaks first.
  void feed(std::string_view bytes);
  // Some more of the plain stream, valid until the next call; empty when more must be fed. What is
  // fed is unpacked only as it is taken, 64 KiB at most at a time. Throws BrokenStream.
  std::string_view take();

  bool packs() const { return mode_ == Mode::stream || mode_ == Mode::blocks; }
  // Output as it goes on the wire, valid until the next call.
  std::string_view pack(std::string_view plain);

 private:
  enum class Mode { unknown, plain, stream, blocks };

  std::string_view unread() const { return std::string_view{input_}.substr(read_); }
  std::string_view take_from_stream();
  std::string_view take_block();
  void pack_block(std::string_view piece);

  Mode mode_ = Mode::unknown;
  std::optional<ZlibStreams> zlib_;  // In Mode::stream.
  std::string input_;
  std::size_t read_ = 0;
  std::string unpacked_;
  std::string packed_;
};

}  // namespace blaster::xmlblaster
