#pragma once

// The steps from merged properties to a Config.

#include <map>
#include <string_view>
#include <vector>

#include "config/clusternode.hpp"
#include "config/properties.hpp"
#include "config/settings.hpp"

namespace blaster::loading {

// What the steps share.
struct Reading {
  Properties properties;
  Draft draft;
  std::vector<NodeEntry> entries;
  std::map<std::string_view, const Property*> origins;  // By setting, for those that were given.

  const Property* origin(std::string_view setting) const {
    const auto found = origins.find(setting);
    return found != origins.end() ? found->second : nullptr;
  }
};

// Fills the draft, and validates it.
Fault read_config(Reading& reading);

// Steps of read_config.
Fault read_retention(Reading& reading);     // The settings for single domains.
Fault check_unused_keys(Reading& reading);  // Refuses slips and unmet requests for protection.
Fault read_socket_settings(Reading& reading);
Fault check_safety(const Reading& reading);
// Adds a notice for each name that looks like a pattern and is none.
void note_false_patterns(Reading& reading);

}  // namespace blaster::loading
