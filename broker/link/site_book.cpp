#include "broker/link/site_book.hpp"

namespace blaster {
namespace {

std::string site_key(std::string_view name) { return std::string{"n"}.append(name); }

}  // namespace

std::map<std::string, SiteRecord> SiteBook::load() {
  std::map<std::string, SiteRecord> records;
  const auto take = [&](std::string_view key, std::string_view value) {
    records.emplace(key.substr(1), binary::decode<SiteRecord>(value));
    return true;
  };
  journal_.scan_intact(starting_with(site_key("")), take, [](std::string_view /*key*/) {});
  return records;
}

void SiteBook::store(std::string_view name, const SiteRecord& record) {
  if (!journal_.check_free_space()) journal_.put(site_key(name), binary::encode(record));
}

void SiteBook::erase(std::string_view name) { journal_.erase(site_key(name)); }

}  // namespace blaster
