#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "client/wire/error.hpp"
#include "client/wire/types.hpp"

namespace blaster {

// A topic's key as XPath sees it: `<xmlBlaster><key oid= domain=
// contentMime=>meta</key></xmlBlaster>`. Empty attributes are left out.
struct KeyView {
  std::string_view domain;
  std::string_view topic;
  std::string_view content_type;
  std::string_view meta;                // Has passed check_meta.
  const Headers* attributes = nullptr;  // Further attributes of the key.
};

// Refuses `meta` that is not well-formed element content, has a DTD, or passes the limits on
// nesting and nodes that keep XPath cheap.
Fault check_meta(std::string_view meta);

// A compiled XPath 1.0 query whose cost on any accepted key is bounded. Thread-safe.
class XPath {
 public:
  // What the query will be tried against. Content may be larger, so its queries must be plainer.
  enum class Subject { key, content };

  // `bad_request` for bad syntax or a result that is no node set; `too_large` past the cost limit.
  static Result<std::shared_ptr<const XPath>> compile(std::string_view text,
                                                      Subject subject = Subject::key);

  virtual ~XPath() = default;
  virtual bool matches(const KeyView& key) const = 0;
  // About how long matches() may take on a key of this size, reading it included.
  virtual std::size_t worst_nanos(std::size_t key_bytes) const = 0;
  // For content filters. False for a malformed document, `too_large` for one past the bounds.
  virtual Result<bool> matches_document(std::string_view xml) const = 0;
};

}  // namespace blaster
