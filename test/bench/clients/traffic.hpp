#pragma once

// The messages of a run, by number. load.mjs makes the same.

#include <cstdint>
#include <string>
#include <vector>

namespace blaster::bench_clients {

class Traffic {
 public:
  // `separator` divides a topic's levels.
  Traffic(std::size_t topics, char separator, const std::string& payload_end)
      : payload_{R"({"n":"0000000000)" + payload_end} {
    for (std::size_t i = 0; i < topics; ++i) {
      topics_.push_back(std::string{"bench"} + separator + "sensor" + separator +
                        std::to_string(i));
    }
  }

  const std::string& topic(std::uint64_t number) const {
    const std::uint32_t scattered = static_cast<std::uint32_t>(number) * 2654435761U;
    return topics_[(scattered >> 8) % topics_.size()];
  }

  // Valid until the next call.
  const std::string& payload(std::uint64_t number) {
    for (auto digit = kNumberEnd; digit > kNumberEnd - kDigits; number /= 10) {
      payload_[--digit] = static_cast<char>('0' + number % 10);
    }
    return payload_;
  }

 private:
  static constexpr std::size_t kDigits = 10;
  static constexpr std::size_t kNumberEnd = 16;

  std::vector<std::string> topics_;
  std::string payload_;
};

}  // namespace blaster::bench_clients
