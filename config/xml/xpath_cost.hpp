#pragma once

#include <set>
#include <string>
#include <string_view>

#include "config/xml/element.hpp"

namespace blaster::xml {

// A text is part of the string value of every element around it. Counted so, the texts of a
// document that XPath is to see may come to this many times its bound in bytes.
constexpr std::size_t kMaxMeanTextDepth = 8;

// About how many nanoseconds libxml2 could spend on a query, on the worst document of some size.
struct QueryCost {
  double work = 0;
  double merging = 0;  // Removing duplicates, which grows with the square of the nodes.
};

struct QueryAnalysis {
  QueryCost cost;
  // The query as libxml2 is to run it: true if the given one selects a node. It is in parentheses,
  // which keep libxml2 from using its pattern matcher, since that stops at no first find.
  std::string runnable;
  std::set<std::string> prefixes;  // Of the names that it tests.
};

// For a query whose syntax is right, and documents within `bounds` that nest `depth` elements.
// Refuses what libxml2 would find wrong only while it runs: variables, unknown functions, and
// values where nodes belong.
//
// libxml2's own limit on operations counts neither the work on strings nor the merging, and a query
// that it cut short would give a wrong answer. So the cost is known before a query is accepted.
Result<QueryAnalysis> analyse_query(std::string_view query, const Bounds& bounds,
                                    std::size_t depth = kMaxNesting + 2);

}  // namespace blaster::xml
