#pragma once

#include <optional>
#include <string_view>

#include "config/xml/element.hpp"

namespace blaster::xml {

constexpr Bounds kKeyBounds{kDefaultMetaBytes, 2'048};

// A text is part of the string value of every element around it. Counted so, the texts of a
// document that XPath is to see may come to this many times its bound in bytes.
constexpr std::size_t kMaxMeanTextDepth = 8;

// About how many nanoseconds pugixml could spend on `query`, which it has already compiled, on the
// worst document within `bounds`. Empty if the query nests deeper than kMaxNesting.
//
// pugixml cannot be interrupted, so the cost has to be known before a query is accepted.
std::optional<double> worst_xpath_cost(std::string_view query, const Bounds& bounds);

}  // namespace blaster::xml
