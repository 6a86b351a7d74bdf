#pragma once

#include <algorithm>

namespace blaster {

bool holds(const auto& items, const auto& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

// The address of the key's value in a map.
template <class Map, class Key = typename Map::key_type>
auto* find_or_null(Map& map, const Key& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

// A copy of that value, for maps of pointers and numbers.
template <class Map, class Key = typename Map::key_type>
typename Map::mapped_type find_or_default(const Map& map, const Key& key) {
  const auto* value = find_or_null(map, key);
  return value == nullptr ? typename Map::mapped_type{} : *value;
}

}  // namespace blaster
