#pragma once

// xmlBlaster's <clusternode> markup.

#include <optional>
#include <string>
#include <vector>

#include "config/properties.hpp"
#include "config/topology.hpp"

namespace blaster::loading {

// What holds for an address that does not say otherwise.
struct LinkDefaults {
  bool socket_tls = false;
  bool compress = false;
};

// One key's <clusternode>.
struct NodeEntry {
  const Property* property = nullptr;
  std::string id;
  std::optional<Address> websocket;  // The first address of each kind.
  std::optional<Address> socket;
  std::optional<std::string> password;
  bool dials_in = false;  // These three are for SocketPeer.
  bool accepts_tunnel = false;
  std::string compression;
  std::vector<Rule> rules;
  Names notices;  // They lack the place, as errors do.
};

Result<NodeEntry> parse_clusternode(std::string_view markup, const LinkDefaults& defaults);

// Adds up the entries of each node. A WEBSOCKET address is preferred.
Topology merge_entries(const std::vector<NodeEntry>& entries);

// Refuses rules that contradict one another.
Fault check_masters(const std::vector<NodeEntry>& entries);

}  // namespace blaster::loading
