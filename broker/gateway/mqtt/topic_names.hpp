#pragma once

// MQTT has topics and no domains. `NEWS/scores/final` is `scores/final` in NEWS if the topology
// names that domain, and any other name is a topic of the default domain. So each name means one
// topic, and a topic has one name or none.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/wire/types.hpp"

namespace blaster::mqtt {

struct DomainTopic {
  std::string_view domain;
  std::string_view topic;
};

// What a topic filter selects in one domain.
struct DomainFilter {
  std::string domain;
  std::string pattern;
  // It only adds `NEWS` itself to `NEWS/#`, so it does not decide whether the filter is granted.
  bool incidental = false;
};

// A topic filter, apart from any `$share/GROUP/` in front of it.
struct TopicFilter {
  std::string_view group;
  std::string_view pattern;

  static std::optional<TopicFilter> parse(std::string_view text);  // Empty if it is not valid.
  // Such a one matches no name that starts with `$`.
  bool starts_wild() const { return pattern.front() == '+' || pattern.front() == '#'; }
};

class TopicNames {
 public:
  TopicNames() = default;
  explicit TopicNames(const Names& domains);  // As Router::domains gives them.

  // The longest domain wins.
  DomainTopic resolve(std::string_view name) const {
    const auto size = domains_.empty() ? 0 : domain_bytes(name);
    return {name.substr(0, size), name.substr(size == 0 ? 0 : size + 1)};
  }
  std::vector<DomainFilter> resolve(const TopicFilter& filter) const;

 private:
  std::size_t domain_bytes(std::string_view name) const;

  Names domains_;  // Sorted.
  std::size_t longest_ = 0;
};

}  // namespace blaster::mqtt
