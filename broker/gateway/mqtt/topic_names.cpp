#include "broker/gateway/mqtt/topic_names.hpp"

#include <algorithm>

#include "broker/base/names.hpp"
#include "broker/gateway/mqtt/decoder.hpp"
#include "broker/log/selector.hpp"

namespace blaster::mqtt {
namespace {

using Levels = std::optional<std::string_view>;

// What is left of the pattern when the domain's levels have matched its first. Empty if they do
// not, or if nothing is left.
Levels pattern_below(std::string_view domain, std::string_view whole) {
  Levels pattern = whole;
  for (Levels rest = domain; rest && pattern && pattern != "#";) {
    const auto wanted = take_level(pattern);
    if (const auto level = take_level(rest); wanted != "+" && wanted != level) return {};
  }
  return pattern;
}

}  // namespace

std::optional<TopicFilter> TopicFilter::parse(std::string_view text) {
  TopicFilter filter;
  if (skip_prefix(text, "$share/")) {
    filter.group = take_until(text, '/');
    if (!is_topic_name(filter.group)) return std::nullopt;
  }
  filter.pattern = text;
  for (Levels rest = text; rest;) {
    const auto level = take_level(rest);
    const bool wild = level.find_first_of("+#") != std::string_view::npos;
    if (wild && (level.size() > 1 || (level == "#" && rest))) return std::nullopt;
  }
  return text.empty() ? std::nullopt : std::optional{filter};
}

TopicNames::TopicNames(const Names& domains) {
  for (const auto& domain : domains) {
    if (domain == "*" || !is_topic_name(domain)) continue;
    domains_.push_back(domain);
    longest_ = std::max(longest_, domain.size());
  }
}

std::size_t TopicNames::domain_bytes(std::string_view name) const {
  std::size_t found = 0;
  // The topic must not be empty.
  for (auto slash = name.find('/'); slash <= longest_ && slash + 1 < name.size();
       slash = name.find('/', slash + 1)) {
    if (std::binary_search(domains_.begin(), domains_.end(), name.substr(0, slash))) found = slash;
  }
  return found;
}

std::vector<DomainFilter> TopicNames::resolve(const TopicFilter& filter) const {
  const auto whole = filter.pattern;
  const auto wildcard_at = whole.find_first_of("+#");
  if (wildcard_at == std::string_view::npos) {
    const auto [domain, topic] = resolve(whole);
    return {{std::string{domain}, std::string{topic}}};
  }
  // All that it matches lies in this domain or in longer ones, but for `HOME` and `HOME/`.
  const auto [home, below_home] = resolve(whole.substr(0, wildcard_at + 1));
  const auto wild = whole.substr(wildcard_at);
  const bool matches_home = below_home.size() == 1 && (wild == "#" || wild == "+" || wild == "+/#");
  const auto home_size = home.size();
  std::vector<DomainFilter> parts;
  const auto add = [&](const std::string& domain, Levels pattern) {
    const bool incidental = domain.size() < home_size;
    if (!pattern || pattern->empty() || (incidental && !matches_home)) return;
    parts.push_back({domain, std::string{*pattern}, incidental});
  };
  add("", whole);
  for (const auto& domain : domains_) add(domain, pattern_below(domain, whole));
  return parts;
}

}  // namespace blaster::mqtt
