#pragma once

#include <map>
#include <string>
#include <string_view>

#include "client/wire/text.hpp"

namespace blaster::xml {

// Writes UTF-8 with one byte for each character, because pugixml's string-length(), substring()
// and translate() work on bytes. A query and its documents must be written in one alphabet.
//
// The query's characters have bytes of their own. A document's others share the rest in turn, so
// two of those are taken for the same only where it has more of them than there are bytes left.
class NarrowAlphabet {
 public:
  static constexpr std::size_t kMaxQueryLetters = 64;

  static bool needed_by(std::string_view query) {
    const auto has = [query](std::string_view name) { return query.find(name) != query.npos; };
    return has("string-length") || has("substring") || has("translate");
  }

  std::string write(std::string_view text) {
    std::string narrow;
    while (!text.empty()) {
      const auto size = std::max<std::size_t>(1, (text[0] & 0x80) != 0 ? utf8_length(text) : 1);
      narrow += (text[0] & 0x80) != 0 ? byte_for(text.substr(0, size)) : text[0];
      text.remove_prefix(size);
    }
    return narrow;
  }

  std::size_t size() const { return bytes_.size(); }
  // Call it after writing the query.
  void reserve_those_so_far() { reserved_ = bytes_.size(); }

 private:
  char byte_for(std::string_view character) {
    const auto next = reserved_ + (bytes_.size() - reserved_) % (0x80 - reserved_);
    return bytes_.try_emplace(std::string{character}, static_cast<char>(0x80 + next)).first->second;
  }

  std::map<std::string, char> bytes_;
  std::size_t reserved_ = 0;
};

}  // namespace blaster::xml
