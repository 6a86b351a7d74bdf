#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "client/wire/write.hpp"

namespace blaster {

// Reads a `publish`, `send` or `enqueue` where it stands, without copying or decoding its payload.
//
// Invariant: it takes only what RequestReader would accept, and finds the same write. The rest is
// left for that reader, which knows the other ops and puts mistakes into words.
class WriteScanner {
 public:
  WriteScanner();

  // These take one request off the front. They return null, having taken nothing, for anything but
  // a sound write. The result is good until the next call, and while the input is.
  const Write* scan_json(std::string_view& text);
  const Write* scan_frame(std::string_view& frames);

 private:
  enum class Field : std::uint8_t;
  using Fields = std::uint32_t;  // A bit for each.
  struct Rule {
    Fields required = ~Fields{0};
    Fields allowed = 0;
  };
  static constexpr std::size_t kFields = 24;

  void start();
  bool give(Field field);
  bool add_header(std::string_view name, std::string_view value);
  bool header_names_repeat();
  const Write* finish();
  template <class Source>
  bool take_value(Field field, Source& source);

  class JsonSource;
  class FrameSource;

  std::array<Rule, 64> rules_;  // By op.
  std::array<Field, 128> by_tag_{};
  Write write_;
  Fields given_ = 0;
  ByteBuffer headers_;
  std::size_t header_count_ = 0;
  std::vector<std::size_t> header_names_;    // Their hashes.
  std::array<ByteBuffer, kFields> decoded_;  // For texts that have escapes.
};

}  // namespace blaster
