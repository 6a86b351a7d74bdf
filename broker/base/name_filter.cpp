#include "broker/base/name_filter.hpp"

#include <algorithm>

#include "broker/base/lookup.hpp"
#include "config/text.hpp"

namespace blaster {
namespace {

using Levels = std::optional<std::string_view>;

// The pattern of the names that match both; empty if there are none.
std::optional<std::string> overlap(Levels one, Levels other) {
  std::string both;  // Each level with a slash before it.
  while (one || other) {
    const auto rest_of = [&](const Levels& levels) {
      return (levels ? both.append("/").append(*levels) : both).substr(1);
    };
    if (one == "#") return rest_of(other);
    if (other == "#") return rest_of(one);
    if (!one || !other) return std::nullopt;
    const auto level = take_level(one);
    const auto other_level = take_level(other);
    if (level != other_level && level != "+" && other_level != "+") return std::nullopt;
    both.append("/").append(level == "+" ? other_level : level);
  }
  return both.substr(1);
}

}  // namespace

bool matches_levels(std::string_view pattern, std::string_view name) {
  Levels wanted = pattern;
  Levels rest = name;
  while (wanted) {
    const auto level = take_level(wanted);
    if (level == "#") return true;
    if (!rest) return false;
    if (const auto found = take_level(rest); level != "+" && level != found) return false;
  }
  return !rest;
}

// `a/#` matches `a` too, so the slash before `#` is no part of the prefix.
std::string_view literal_prefix(std::string_view pattern) {
  const auto wildcard = pattern.find_first_of("+#");
  if (wildcard == std::string_view::npos || wildcard == 0) return pattern.substr(0, wildcard);
  return pattern.substr(0, wildcard - (pattern[wildcard] == '#' ? 1 : 0));
}

NameFilter::NameFilter(Names patterns) {
  if (holds(patterns, "#")) return;
  std::ranges::sort(patterns);
  patterns.erase(std::unique(patterns.begin(), patterns.end()), patterns.end());
  patterns_ = std::move(patterns);
}

bool NameFilter::admits_by_pattern(std::string_view name) const {
  return std::ranges::any_of(patterns(), [&](auto& own) { return matches_levels(own, name); });
}

bool NameFilter::covers(std::string_view pattern) const {
  return all() || std::ranges::any_of(patterns(),
                                      [&](auto& own) { return overlap(own, pattern) == pattern; });
}

NameFilter NameFilter::operator&(const NameFilter& other) const {
  if (all() || other.all()) return all() ? other : *this;
  Names common;
  for (const auto& pattern : patterns()) {
    if (other.covers(pattern)) {
      common.push_back(pattern);
      continue;
    }
    for (const auto& other_pattern : other.patterns()) {
      if (auto both = overlap(pattern, other_pattern)) common.push_back(std::move(*both));
    }
  }
  return NameFilter{std::move(common)};
}

std::vector<std::string_view> NameFilter::prefixes() const {
  if (all()) return {""};
  std::vector<std::string_view> found;
  for (const auto& pattern : patterns()) found.push_back(literal_prefix(pattern));
  std::ranges::sort(found);
  std::vector<std::string_view> shortest;
  for (const auto prefix : found) {
    if (shortest.empty() || !prefix.starts_with(shortest.back())) shortest.push_back(prefix);
  }
  return shortest;
}

Grant Grant::everywhere(const NameFilter& names) {
  Grant grant;
  for (const auto& pattern : names.all() ? Names{"#"} : names.patterns()) {
    grant.entries.push_back({"*", pattern});
  }
  return grant;
}

NameFilter Grant::names_in(std::string_view domain) const {
  Names patterns;
  for (const auto& entry : entries) {
    if (text::matches(entry.domain, domain_for_rights(domain))) patterns.push_back(entry.names);
  }
  return NameFilter{std::move(patterns)};
}

}  // namespace blaster
