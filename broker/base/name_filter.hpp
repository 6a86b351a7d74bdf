#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/wire/types.hpp"

namespace blaster {

// Takes the first `/`-separated level off `rest`, which is empty after the last.
inline std::string_view take_level(std::optional<std::string_view>& rest) {
  const auto text = rest.value_or("");
  const auto slash = text.find('/');
  rest.reset();
  if (slash != std::string_view::npos) rest = text.substr(slash + 1);
  return text.substr(0, slash);
}

// A level `+` of the pattern matches one level of the name, and a level `#` all the rest.
bool matches_levels(std::string_view pattern, std::string_view name);
// What all names that match start with.
std::string_view literal_prefix(std::string_view pattern);

// Some of a domain's topics, queues, registries and elections: those that match any of its
// patterns. By default, all.
class NameFilter {
 public:
  NameFilter() = default;
  explicit NameFilter(Names patterns);

  bool all() const { return !patterns_; }
  bool none() const { return patterns_ && patterns_->empty(); }
  bool admits(std::string_view name) const { return all() || admits_by_pattern(name); }
  // Whether one of its patterns matches all that this one does.
  bool covers(std::string_view pattern) const;
  // The names that both admit.
  NameFilter operator&(const NameFilter& other) const;

  // Sorted and distinct. Not for all().
  const Names& patterns() const { return patterns_.value(); }
  // Every admitted name starts with exactly one of these, which are sorted.
  std::vector<std::string_view> prefixes() const;

  auto operator<=>(const NameFilter&) const = default;

 private:
  bool admits_by_pattern(std::string_view name) const;

  std::optional<Names> patterns_;
};

// One right of one user, with the user's name filled in.
struct Grant {
  struct Entry {
    std::string domain;  // `*` stands for any text.
    std::string names;   // A pattern, as in NameFilter.

    static void fields(auto& self, auto&& visit) {
      visit(1, "domain", self.domain);
      visit(2, "names", self.names);
    }
  };

  static Grant everywhere(const NameFilter& names);
  NameFilter names_in(std::string_view domain) const;

  std::vector<Entry> entries;

  static void fields(auto& self, auto&& visit) { visit(1, "entries", self.entries); }
};

// A node's own domain, `__node/ID`, counts as the default domain.
inline std::string_view domain_for_rights(std::string_view domain) {
  return domain.starts_with("__node/") ? std::string_view{} : domain;
}

}  // namespace blaster
