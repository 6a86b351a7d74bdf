#pragma once

// XPath 1.0 by libxml2. It is handed trees that Xerces has read, and never parses a document
// itself, so it meets no entity, file or network.
//
// Names match as they are written, prefix included, whatever namespaces a document declares.

#include <libxml/xpath.h>

#include <memory>
#include <set>
#include <string>

#include "config/xml/element.hpp"

namespace blaster::xml {

// `f(path)` finds what `path/descendant-or-self::node()` does, in time linear in the nodes.
constexpr const char* kSubtreesFunction = "subtrees";

class SearchTree {
 public:
  // `root` must outlive the tree, unchanged.
  explicit SearchTree(const Element& root);

 private:
  friend class CompiledQuery;

  std::unique_ptr<xmlDoc, decltype(&xmlFreeDoc)> document_;
};

class CompiledQuery {
 public:
  // Checks only the syntax.
  static Fault check(const std::string& text);

  // `text` is valid, and `prefixes` are those of the names in it.
  CompiledQuery(const std::string& text, std::set<std::string> prefixes);

  // Thread-safe.
  bool selects_any(const SearchTree& tree) const;

 private:
  std::unique_ptr<xmlXPathCompExpr, decltype(&xmlXPathFreeCompExpr)> expression_;
  std::set<std::string> prefixes_;
};

}  // namespace blaster::xml
