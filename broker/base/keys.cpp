#include "broker/base/keys.hpp"

#include <optional>

namespace blaster {
namespace {

constexpr std::size_t kNumberBytes = 8;

std::uint64_t big_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<std::uint8_t>(byte);
  return number;
}

}  // namespace

std::string domain_prefix(const DomainId& domain) {
  return 'd' + domain.name + '\0' + static_cast<char>(domain.partition >> 8) +
         static_cast<char>(domain.partition);
}

std::vector<DomainId> stored_domains(const RecordSource& records) {
  std::vector<DomainId> domains;
  for (auto rest = starting_with("d");;) {
    std::optional<DomainId> first;
    records.scan(rest, [&](std::string_view key, std::string_view /*value*/) {
      const auto end = key.find('\0');
      first = {std::string{key.substr(1, end - 1)},
               static_cast<std::uint32_t>(big_endian(key.substr(end + 1, 2)))};
      return false;
    });
    if (!first) return domains;
    rest.from = starting_with(domain_prefix(*first)).to;
    domains.push_back(std::move(*first));
  }
}

std::string numbered(std::string_view prefix, std::uint64_t number) {
  std::string key;
  key.reserve(prefix.size() + kNumberBytes);
  key.append(prefix);
  for (int shift = 56; shift >= 0; shift -= 8) key.push_back(static_cast<char>(number >> shift));
  return key;
}

std::uint64_t number_of(std::string_view key) {
  return big_endian(key.substr(key.size() - kNumberBytes));
}

KeyRange starting_with(std::string prefix) {
  auto end = prefix;
  while (end.back() == '\xff') end.pop_back();
  end.back() = static_cast<char>(static_cast<std::uint8_t>(end.back()) + 1);
  return {std::move(prefix), std::move(end)};
}

}  // namespace blaster
