#pragma once

// xmlBlaster's properties: the syntax of java.util.Properties, in UTF-8, with ${variables}.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "client/wire/error.hpp"

namespace blaster::loading {

struct Property {
  std::string key;
  std::string value;       // Trimmed, with its variables not yet replaced.
  std::string place;       // "FILE:LINE", or "command line".
  std::size_t source = 0;  // A later source is stronger.
  bool used = false;       // It was read as a setting or as a variable.
  std::string hides;       // The place of an equal key earlier in the same file.

  // "FILE:LINE: KEY: text"
  std::string say(std::string_view text) const;
  Error error(std::string_view cause_and_remedy) const;
};

// The sources merged. Add them weakest first, then settle the keys, then read.
class Properties {
 public:
  Fault add_file(std::string_view text, const std::string& name);
  void add_flag(std::string key, std::string_view value);

  // Replaces the variables within keys' brackets.
  Fault expand_keys();
  // Lets `/node/ID/KEY` stand for KEY on the node ID, unless a stronger source has KEY.
  void select_node(const std::string& id);

  // Both mark what they return as used. A family is the keys `name[...]`, sorted.
  const Property* find(std::string_view key);
  std::vector<const Property*> family(std::string_view name);

  // The value with its variables replaced: by other properties, else by the Java properties that
  // real files use, else from the environment.
  Result<std::string> value_of(const Property& property);

  std::vector<const Property*> unused() const;

 private:
  struct Expansion;

  void put(Property property);
  Fault expand(std::string_view text, Expansion& expansion, std::size_t depth);

  std::map<std::string, Property, std::less<>> entries_;
  std::size_t sources_ = 0;
};

// What stands between the brackets of `name[...]`.
std::string_view index_of(const Property& property);

}  // namespace blaster::loading
