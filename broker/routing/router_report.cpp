// The table of Router::describe.

#include <algorithm>

#include "broker/base/names.hpp"
#include "broker/routing/router.hpp"

namespace blaster {
namespace {

// Characters, not bytes.
std::size_t printed_width(const std::string& text) {
  return static_cast<std::size_t>(
      std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; }));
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

Names route_row(std::string label, const Hop& hop) {
  std::string target = "this node";
  if (!hop.group.empty()) {
    target = "group " + hop.group + " (" + join_names(hop.nodes, ", ") + ")";
  } else if (!hop.local()) {
    target = (hop.stratum > 1 ? "via " : "") + join_names(hop.nodes, " or ");
  }
  return {std::move(label), target, std::to_string(hop.stratum), hop.dirty_read ? "yes" : "no"};
}

std::string condition_of(const Rule& rule) {
  Names conditions;
  for (const std::string& topic : rule.topics) conditions.push_back("topic " + topic);
  conditions.insert(conditions.end(), rule.descriptions.begin(), rule.descriptions.end());
  std::string text = "  if " + join_names(conditions, " or ");
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' '; }, ' ');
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
      if (!address->path.empty()) link += ", at " + address->path;
      if (address->proxy) link += ", through the proxy " + address->proxy->host;
    }
    rows.push_back({node.id, link});
  }
  return rows.size() > 1 ? "\n" + aligned_columns(rows) : "";
}

}  // namespace

std::string Router::describe() const {
  std::vector<Names> rows{{"DOMAIN", "MASTER", "STRATUM", "DIRTY READ"}};
  const auto add = [&](std::string_view domain, const std::string& label) {
    const auto& partitions = this->partitions(domain);
    for (const std::uint32_t partition : partitions) {
      const std::string suffix =
          partitions.size() > 1 ? ", partition " + std::to_string(partition) : "";
      rows.push_back(route_row(label + suffix, route(domain, partition)));
      if (partition != 0) continue;
      for (const auto& [rule, hop] : find(domain).exceptions) {
        rows.push_back(route_row(condition_of(*rule), *hop));
      }
    }
  };
  for (const std::string& domain : names_) {
    if (!domain.empty() && domain != "*") add(domain, domain);
  }
  add("", "(default)");
  add("*", "(any other)");
  return "Routes of node " + self_ + "\n\n" + aligned_columns(rows) +
         neighbours_table(self_, topology_);
}

}  // namespace blaster
