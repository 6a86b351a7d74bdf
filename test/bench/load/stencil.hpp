#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace blaster::bench {

// What sets one message apart from the others of its shape. Each word holds eight decimal digits.
struct Stamp {
  std::uint64_t serial = 0;
  std::uint64_t topic = 0;  // Its last six digits are used.
  std::size_t shape = 0;
};

// The bytes of a request or a delivery, with holes for a Stamp. Writing one is a copy and checking
// one is a comparison, whatever the protocol, so each broker's load costs about the same.
class Stencil {
 public:
  static constexpr std::string_view kSerial = "########";
  static constexpr std::string_view kTopic = "@@@@@@";

  Stencil() = default;  // Matches nothing.
  explicit Stencil(std::string pattern)
      : bytes_{std::move(pattern)}, serials_{find_all(kSerial)}, topics_{find_all(kTopic)} {}

  std::size_t size() const { return bytes_.size(); }

  // Lets a stretch hold anything, such as the broker's clock.
  void ignore(std::size_t at, std::size_t size) { ignored_.push_back({at, size}); }

  void append(std::string& out, const Stamp& stamp) const {
    out += bytes_;
    fill(out.data() + out.size() - bytes_.size(), stamp);
  }

  bool begins(std::string_view text, const Stamp& stamp) {
    if (text.size() < bytes_.size() || bytes_.empty()) return false;
    fill(bytes_.data(), stamp);
    for (const auto& [at, size] : ignored_) std::memcpy(&bytes_[at], &text[at], size);
    return std::memcmp(bytes_.data(), text.data(), bytes_.size()) == 0;
  }

  bool matches(std::string_view text, const Stamp& stamp) {
    return text.size() == size() && (text.empty() || begins(text, stamp));
  }

 private:
  struct Stretch {
    std::size_t at;
    std::size_t size;
  };

  std::vector<std::size_t> find_all(std::string_view hole) const {
    std::vector<std::size_t> found;
    for (auto at = bytes_.find(hole); at != std::string::npos;
         at = bytes_.find(hole, at + hole.size())) {
      found.push_back(at);
    }
    return found;
  }

  void fill(char* bytes, const Stamp& stamp) const {
    const auto* topic = reinterpret_cast<const char*>(&stamp.topic + 1) - kTopic.size();
    for (const auto at : serials_) std::memcpy(bytes + at, &stamp.serial, kSerial.size());
    for (const auto at : topics_) std::memcpy(bytes + at, topic, kTopic.size());
  }

  std::string bytes_;
  std::vector<std::size_t> serials_;
  std::vector<std::size_t> topics_;
  std::vector<Stretch> ignored_;
};

}  // namespace blaster::bench
