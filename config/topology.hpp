#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/wire/error.hpp"
#include "client/wire/types.hpp"
#include "config/xml/xpath.hpp"

namespace blaster {

// One of xmlBlaster's content filters: GnuRegexFilter, ContentLenFilter or XPathFilter.
class ContentFilter {
 public:
  static Result<std::shared_ptr<const ContentFilter>> compile(std::string_view type,
                                                              std::string_view query);
  virtual ~ContentFilter() = default;
  virtual bool accepts(std::string_view content) const = 0;
};

// One that is asked with CONNECT.
struct HttpProxy {
  std::string host;
  std::uint16_t port = 0;
  std::string user;  // Empty: it asks for no login.
  std::string password;

  bool operator==(const HttpProxy&) const = default;
};

struct Address {
  std::string host;
  std::uint16_t port = 0;
  bool tls = false;
  bool compress = false;
  std::optional<std::string> password;  // From <securityService>, in place of Config::password.
  std::string path;                     // Before `/link`, for a reverse proxy.
  std::optional<HttpProxy> proxy;

  bool operator==(const Address&) const = default;
};

// A <master> element.
struct Rule {
  int stratum = 0;
  bool dirty_read = false;
  bool accept_default = true;
  bool accept_other_default = false;
  std::string group;
  std::uint32_t partition = 0;
  Names domains;  // `*` in one stands for any text.
  Names topics;
  std::vector<std::shared_ptr<const XPath>> xpaths;
  std::vector<std::shared_ptr<const ContentFilter>> filters;
  Names descriptions;  // The XPath and filter queries as written, for `-check`.
};

struct ClusterNode {
  std::string id;
  std::optional<Address> address;  // Empty: it dials in.
  std::vector<Rule> rules;
};

// The nodes that the settings name, in the order read. This node may be among them.
using Topology = std::vector<ClusterNode>;

}  // namespace blaster
