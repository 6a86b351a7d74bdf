#include "broker/base/keys.hpp"

namespace blaster {
namespace {

constexpr std::size_t kNumberBytes = 8;
constexpr std::size_t kPartitionBytes = 2;

std::uint64_t big_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<std::uint8_t>(byte);
  return number;
}

// A damaged record still shows that its domain is there, and is for that domain to deal with.
std::optional<std::string> first_key_even_if_damaged(const RecordSource& records,
                                                     const KeyRange& range) {
  std::optional<std::string> first;
  try {
    records.scan(range, [&](std::string_view key, std::string_view /*value*/) {
      first = key;
      return false;
    });
  } catch (const DamagedRecord& damage) {
    if (!first && range.contains(damage.key())) first = damage.key();
  }
  return first;
}

}  // namespace

std::string domain_prefix(const DomainId& domain) {
  return 'd' + domain.name + '\0' + static_cast<char>(domain.partition >> 8) +
         static_cast<char>(domain.partition);
}

std::string_view prefix_of(std::string_view key) {
  return key.substr(0, key.find('\0') + 1 + kPartitionBytes);
}

DomainId domain_of(std::string_view prefix) {
  if (prefix.size() < 2 + kPartitionBytes) return {};
  const auto partition = prefix.size() - kPartitionBytes;
  return {std::string{prefix.substr(1, partition - 2)},
          static_cast<std::uint32_t>(big_endian(prefix.substr(partition)))};
}

std::vector<DomainId> stored_domains(const RecordSource& records) {
  std::vector<DomainId> domains;
  for (auto rest = starting_with("d"); const auto key = first_key_even_if_damaged(records, rest);) {
    domains.push_back(domain_of(prefix_of(*key)));
    rest.from = std::max(starting_with(domain_prefix(domains.back())).to, *key + '\0');
  }
  return domains;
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
