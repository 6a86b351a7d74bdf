#include "broker/routing/router_report.hpp"

#include <algorithm>

namespace blaster {
namespace {

// Characters, not bytes.
std::size_t printed_width(const std::string& text) {
  return static_cast<std::size_t>(
      std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xC0) != 0x80; }));
}

std::string aligned_columns(const std::vector<Names>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Names& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], printed_width(row[i]));
  }
  std::string text;
  for (const Names& row : rows) {
    text += "  ";
    for (std::size_t i = 0; i < row.size(); ++i) {
      text.append(row[i]).append(widths[i] - printed_width(row[i]) + 3, ' ');
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string names_joined(const Names& names, std::string_view separator) {
  std::string text;
  for (const std::string& name : names) text.append(text.empty() ? "" : separator).append(name);
  return text;
}

Names route_row(std::string label, const Hop& hop) {
  std::string target = "this node";
  if (!hop.group.empty()) {
    target = "group " + hop.group + " (" + names_joined(hop.nodes, ", ") + ")";
  } else if (!hop.local()) {
    target = (hop.stratum > 1 ? "via " : "") + names_joined(hop.nodes, " or ");
  }
  return {std::move(label), target, std::to_string(hop.stratum), hop.dirty_read ? "yes" : "no"};
}

std::string condition_of(const Rule& rule) {
  Names conditions;
  for (const std::string& topic : rule.topics) conditions.push_back("topic " + topic);
  conditions.insert(conditions.end(), rule.descriptions.begin(), rule.descriptions.end());
  std::string text = "  if " + names_joined(conditions, " or ");
  std::replace_if(
      text.begin(), text.end(), [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

std::string neighbours_table(const std::string& self, const Topology& topology) {
  std::vector<Names> rows{{"NEIGHBOUR", "LINK"}};
  for (const ClusterNode& node : topology) {
    if (node.id == self) continue;
    std::string link = "waits for it to dial in";
    if (const auto& address = node.address) {
      const bool bracketed = address->host.find(':') != std::string::npos;
      link = "dials " + (bracketed ? "[" + address->host + "]" : address->host) + ":" +
             std::to_string(address->port) + (address->tls ? ", TLS" : "") +
             (address->compress ? ", compressed" : "");
    }
    rows.push_back({node.id, link});
  }
  return rows.size() > 1 ? "\n" + aligned_columns(rows) : "";
}

}  // namespace

std::string report_routes(const Router& router, const std::string& self, const Topology& topology,
                          const ContentRoutesOf& content_routes) {
  std::vector<Names> rows{{"DOMAIN", "MASTER", "STRATUM", "DIRTY READ"}};
  const auto add = [&](std::string_view domain, const std::string& label) {
    const auto& partitions = router.partitions(domain);
    for (const std::uint32_t partition : partitions) {
      const std::string suffix =
          partitions.size() > 1 ? ", partition " + std::to_string(partition) : "";
      rows.push_back(route_row(label + suffix, router.route(domain, partition)));
      if (partition != 0) continue;
      for (const ContentRoute& route : content_routes(domain)) {
        rows.push_back(route_row(condition_of(*route.rule), *route.hop));
      }
    }
  };
  for (const std::string& domain : router.domains()) {
    if (!domain.empty() && domain != "*") add(domain, domain);
  }
  add("", "(default)");
  add("*", "(any other)");
  return "Routes of node " + self + "\n\n" + aligned_columns(rows) +
         neighbours_table(self, topology);
}

}  // namespace blaster
