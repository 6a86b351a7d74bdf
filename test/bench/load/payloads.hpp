#pragma once

#include <cstdint>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>

namespace blaster::bench {

// Payload number N is N's eight low hex digits, then random letters that shift with N. So a
// receiver that counts knows every byte that must come next.
class Payloads {
 public:
  explicit Payloads(std::size_t bytes) : bytes_{bytes} {
    if (bytes < kDigits) throw std::runtime_error{"a payload needs at least 8 bytes"};
    std::minstd_rand random{bytes};
    while (letters_.size() < bytes + kShifts) letters_ += static_cast<char>('a' + random() % 26);
  }

  std::size_t bytes() const { return bytes_; }

  void append(std::string& out, std::uint64_t number) const {
    const auto head = digits(number);
    out.append(text(head)).append(tail(number));
  }

  void check(std::string_view payload, std::uint64_t number) const {
    const auto head = digits(number);
    if (payload.starts_with(text(head)) && payload.substr(kDigits) == tail(number)) return;
    throw std::runtime_error{
        "delivery " + std::to_string(number) +
        " is lost, out of order or damaged; this came: " + std::string{payload.substr(0, 200)}};
  }

 private:
  static constexpr std::size_t kDigits = 8;
  static constexpr std::size_t kShifts = 256;

  // A letter from 'a' to 'p' in each byte.
  static std::uint64_t digits(std::uint64_t number) {
    return (number & 0x0f0f'0f0f) + ((number & 0xf0f0'f0f0) << 28) + 0x6161'6161'6161'6161;
  }
  static std::string_view text(const std::uint64_t& word) {
    return {reinterpret_cast<const char*>(&word), sizeof word};
  }
  std::string_view tail(std::uint64_t number) const {
    return {letters_.data() + number % kShifts, bytes_ - kDigits};
  }

  std::size_t bytes_;
  std::string letters_;
};

}  // namespace blaster::bench
