#pragma once

#include <string_view>

#include "client/wire/error.hpp"

namespace blaster {

// One item of `security/read[USER]`, or of a token's claim: `DOMAIN` or `DOMAIN[NAMES]`. Either
// part may hold `%u`. Both are views of the item.
struct RightText {
  std::string_view domain;
  std::string_view names = "#";

  static RightText split(std::string_view item);
};

// Refuses an item whose brackets or wildcards are amiss.
Fault check_right(std::string_view item);

}  // namespace blaster
