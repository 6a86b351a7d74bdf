#include "config/address_range.hpp"

#include <arpa/inet.h>

#include "config/text.hpp"

namespace blaster {

std::optional<AddressRange> AddressRange::parse(std::string_view text) {
  const auto slash = text.find('/');
  const std::string address{text.substr(0, slash)};
  const bool ipv6 = text::contains(address, ":");
  AddressRange range;
  if (inet_pton(AF_INET6, (ipv6 ? address : "::ffff:" + address).c_str(), &range.bytes_) != 1) {
    return std::nullopt;
  }
  if (slash == std::string_view::npos) return range;
  const unsigned most = ipv6 ? 128 : 32;
  const auto bits = text::number<unsigned>(text.substr(slash + 1));
  if (!bits || *bits > most) return std::nullopt;
  range.bits_ -= most - *bits;
  return range;
}

bool AddressRange::contains(std::string_view address) const {
  const auto other = text::contains(address, "/") ? std::nullopt : parse(address);
  return other && holds(*other);
}

bool AddressRange::holds(const AddressRange& address) const {
  for (unsigned bit = 0; bit < bits_; ++bit) {
    if (((bytes_[bit / 8] ^ address.bytes_[bit / 8]) & (0x80U >> bit % 8)) != 0) return false;
  }
  return true;
}

std::string AddressRange::household() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (AddressRange::parse("0.0.0.0/0")->holds(*this)) {
    return inet_ntop(AF_INET, &bytes_[12], text.data(), text.size());
  }
  auto network = bytes_;
  std::fill(network.begin() + 8, network.end(), 0);
  return std::string{inet_ntop(AF_INET6, &network, text.data(), text.size())} + "/64";
}

}  // namespace blaster
