#pragma once

#include <bit>
#include <optional>
#include <utility>

#include "test/bench/load/options.hpp"
#include "test/bench/load/stencil.hpp"

namespace blaster::bench {

constexpr std::string_view kName =
    "bench";  // Of the measured queue, and every topic's first level.

// A message, with the holes of a Stencil in its texts.
struct Shape {
  std::string topic;
  std::string payload;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string meta;
  std::optional<std::size_t> priority;
  std::optional<std::size_t> ttl;
};

// The messages of a run. All of message N follows from N, so a receiver that counts knows every
// byte that must come next.
class Traffic {
 public:
  // What stands before the serial in a payload of JSON text, quotes aside.
  static constexpr std::string_view kSerialKey = "serial";

  explicit Traffic(const Options& options);

  const std::vector<Shape>& shapes() const { return shapes_; }

  // One for each shape, of the bytes that `encode` makes of it.
  std::vector<Stencil> stencils(auto encode) const {
    std::vector<Stencil> all;
    all.reserve(shapes_.size());
    for (const auto& shape : shapes_) all.emplace_back(encode(shape));
    return all;
  }

  // The first messages give each topic a value. From then on topics and shapes are drawn at random,
  // since in a repeating order a broker would walk its memory as it had allocated it.
  Stamp stamp(std::uint64_t number) const {
    auto random = number * 0x9e37'79b9'7f4a'7c15;
    random = (random ^ random >> 32) * 0xd6e8'feb8'6659'fd93;
    const auto topic = number < topics_ ? number : (random >> 32) * topics_ >> 32;
    return {digits(number % 100'000'000), digits(topic), random >> 24 & shape_mask_};
  }

 private:
  // Splits into halves, quarters and eighths, all of a kind in one multiplication.
  static std::uint64_t digits(std::uint64_t number) {
    static_assert(std::endian::native == std::endian::little);
    const auto fours = number / 10'000 | number % 10'000 << 32;
    const auto hundreds = fours * 10'486 >> 20 & 0x7f'0000'007f;
    const auto twos = hundreds | (fours - 100 * hundreds) << 16;
    const auto tens = twos * 103 >> 10 & 0x000f'000f'000f'000f;
    return tens | (twos - 10 * tens) << 8 | 0x3030'3030'3030'3030;
  }

  std::uint64_t topics_;
  std::vector<Shape> shapes_;
  std::size_t shape_mask_ = 0;
};

}  // namespace blaster::bench
