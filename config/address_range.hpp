#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace blaster {

// An IP address, or a network such as 10.0.0.0/8. IPv4 is kept in its IPv6 form, in which a
// listener on `::` reports it.
class AddressRange {
 public:
  static std::optional<AddressRange> parse(std::string_view text);
  bool contains(std::string_view address) const;
  unsigned bits() const { return bits_; }
  // What one customer of a provider has: the IPv4 address, or the IPv6 address's /64.
  std::string household() const;

 private:
  bool holds(const AddressRange& address) const;

  std::array<unsigned char, 16> bytes_{};
  unsigned bits_ = 128;
};

}  // namespace blaster
