#include "config/clusternode.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "client/wire/text.hpp"
#include "config/settings.hpp"
#include "config/text.hpp"
#include "config/values.hpp"
#include "config/xml/element.hpp"

namespace blaster::loading {
namespace {

using xml::Element;
using Words = std::vector<std::string_view>;

constexpr xml::Bounds kMarkupBounds{16 * kMiB, 100'000};

template <class... Arguments>
Error bad_markup(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  return {Code::bad_request, fmt::format(format, std::forward<Arguments>(arguments)...)};
}

std::string remedy_among(std::string_view typed, const Words& known) {
  const std::string_view meant = near_miss(typed, known);
  if (!meant.empty()) return fmt::format("did you mean '{}'?", meant);
  return known.empty() ? "remove it" : fmt::format("use one of {}", fmt::join(known, ", "));
}

Fault check_attributes(const Element& element, const Words& known) {
  for (const Header& attribute : element.attributes) {
    if (std::find(known.begin(), known.end(), attribute.name) != known.end()) continue;
    return bad_markup("<{}> has no attribute '{}'; {}", element.name, attribute.name,
                      remedy_among(attribute.name, known));
  }
  return std::nullopt;
}

Fault check_children(const Element& element, const Words& known) {
  for (const Element& child : element.children) {
    if (std::any_of(known.begin(), known.end(), [&](auto tag) { return child.is(tag); })) continue;
    return bad_markup("<{}> cannot hold <{}>; {}", element.name, child.name,
                      remedy_among(child.name, known));
  }
  return std::nullopt;
}

Result<Element> parse_markup(std::string_view markup) {
  auto root = xml::parse(markup, kMarkupBounds);
  if (root || !root.error().message.starts_with("malformed")) return root;
  for (const std::string_view quote : {"‘", "’", "“", "”", "„"}) {
    if (text::contains(markup, quote)) {
      return bad_markup("malformed XML with typographic quotes; use ' or \" around attributes");
    }
  }
  if (text::contains(markup, "\u00A0")) {
    return bad_markup("malformed XML with no-break spaces; use plain ones");
  }
  // Xerces quotes the text at fault, which may be a password.
  std::string cause = root.error().message;
  if (text::contains(markup, "passwd")) cause.erase(std::min(cause.find(':'), cause.size()));
  if (cause.find(" line 1,") != std::string::npos) cause.erase(cause.find(" line 1,"), 8);
  return bad_markup("{}; correct it, and end each of its lines but the last with a backslash",
                    cause);
}

// --- <master>

Fault read_flag(const Element& master, std::string_view name, bool& flag) {
  const std::string* written = master.attribute(name);
  if (written == nullptr) return std::nullopt;
  // The original takes `yes` and `1` for false, so they cannot be guessed at.
  const std::string word = text::lower(text::trim(*written));
  if (word != "true" && word != "false")
    return bad_markup("{}='{}': write true or false", name, word);
  flag = word == "true";
  return std::nullopt;
}

template <class Number>
Fault read_ordinal(const Element& master, std::string_view name, Number& number) {
  const std::string_view written = master.attribute_or(name, "0");
  const auto parsed = text::number<std::uint16_t>(text::trim(written));
  if (!parsed) return bad_markup("{}='{}': write a number from 0 to 65535", name, written);
  number = *parsed;
  return std::nullopt;
}

Fault read_key(const Element& key, Rule& rule) {
  if (auto fault = check_attributes(
          key, {"queryType", "domain", "oid", "contentMime", "contentMimeExtended"}))
    return fault;
  if (key.child("filter") != nullptr)
    return bad_markup("move <filter> out of <key>, into <master>");
  const std::string* domain = key.attribute("domain");
  const std::string_view oid = key.attribute_or("oid");
  const std::string_view query = text::trim(key.text);
  const std::string_view implied = !oid.empty() ? "EXACT" : query.empty() ? "DOMAIN" : "XPATH";
  const std::string_view type = key.attribute_or("queryType", implied);

  if (text::same_letters(type, "DOMAIN")) {
    if (domain == nullptr) return bad_markup("a DOMAIN <key> names no domain; add domain='NAME'");
    if (domain->starts_with("__node/"))
      return bad_markup("domains that start with __node/ are reserved; rename it");
    if (text::contains(*domain, "**")) {
      return bad_markup("domain='{}': one * stands for any text; remove the other", *domain);
    }
    rule.domains.push_back(*domain);
    return domain->empty() ? std::nullopt : check_label(*domain, "a domain");
  }
  if (text::same_letters(type, "EXACT")) {
    rule.topics.emplace_back(oid);
    return check_label(oid, "an EXACT <key>'s oid");
  }
  if (!text::same_letters(type, "XPATH")) {
    return bad_markup("queryType='{}': write DOMAIN, EXACT or XPATH", type);
  }
  const auto xpath = XPath::compile(query);
  if (!xpath) return xpath.error();
  rule.xpaths.push_back(*xpath);
  rule.descriptions.push_back(fmt::format("XPath {}", query));
  return std::nullopt;
}

Fault read_filter(const Element& element, Rule& rule) {
  if (auto fault = check_attributes(element, {"type", "version"})) return fault;
  const std::string_view type = element.attribute_or("type");
  const std::string_view query = text::trim(element.text);
  const auto filter = ContentFilter::compile(type, query);
  if (!filter) return filter.error();
  rule.filters.push_back(*filter);
  rule.descriptions.push_back(fmt::format("{} {}", type, query));
  return std::nullopt;
}

Fault read_conditions(const Element& master, Rule& rule) {
  if (auto fault = check_children(master, {"key", "filter"})) return fault;
  for (const Element& child : master.children) {
    if (auto fault = child.is("key") ? read_key(child, rule) : read_filter(child, rule))
      return fault;
  }
  const std::string_view wrapped = text::trim(master.text);
  if (wrapped.empty()) return std::nullopt;
  if (!wrapped.starts_with('<')) {
    return bad_markup(
        "<master> holds text outside any <key>; remove it, or make it an <!-- XML comment -->");
  }
  const auto unwrapped = parse_markup(fmt::format("<master>{}</master>", wrapped));  // From CDATA.
  if (!unwrapped) return unwrapped.error();
  if (!text::trim(unwrapped->text).empty())
    return bad_markup("CDATA in <master> may hold only <key> and <filter>; remove the rest");
  return read_conditions(*unwrapped, rule);
}

Fault check_rule(const Rule& rule) {
  const bool by_content = !rule.topics.empty() || !rule.descriptions.empty();
  if ((!rule.group.empty() || rule.partition != 0) && (by_content || rule.domains.empty())) {
    return bad_markup(
        "a group or a partition holds whole domains; give this <master> DOMAIN keys, and no "
        "others");
  }
  if (!rule.group.empty() && rule.stratum != 0) {
    return bad_markup(
        "the members of group '{}' are masters, at stratum 0; for a relay, remove `group`",
        rule.group);
  }
  return rule.group.empty() ? std::nullopt : check_label(rule.group, "a group's name");
}

Result<Rule> read_rule(const Element& master) {
  Rule rule;
  rule.group = master.attribute_or("group");
  if (master.attribute_or("type", "DomainToMaster") != "DomainToMaster") {
    return bad_markup("<master type='{}'> is not offered; write type='DomainToMaster'",
                      master.attribute_or("type"));
  }
  for (const Fault& fault :
       {check_attributes(master, {"type", "version", "stratum", "dirtyRead", "acceptDefault",
                                  "acceptOtherDefault", "group", "partition", "refid", "refId"}),
        read_ordinal(master, "stratum", rule.stratum),
        read_ordinal(master, "partition", rule.partition),
        read_flag(master, "dirtyRead", rule.dirty_read),
        read_flag(master, "acceptDefault", rule.accept_default),
        read_flag(master, "acceptOtherDefault", rule.accept_other_default),
        read_conditions(master, rule), check_rule(rule)}) {
    if (fault) return *fault;
  }
  return rule;
}

// --- <connect>

// `type` is in lower case.
bool is_other_protocol(std::string_view type) {
  const Words others{"ior",   "corba", "xmlrpc", "xml-rpc", "rmi",
                     "email", "local", "jdbc",   "soap",    "native"};
  return std::find(others.begin(), others.end(), type) != others.end();
}

// http://[USER:PASSWORD@]HOST:PORT. Errors do not quote it, since it may hold a password.
Result<HttpProxy> parse_proxy(std::string_view value) {
  constexpr std::string_view kScheme = "http://";
  const auto wrong =
      bad_markup("a proxy is written http://HOST:PORT or http://USER:PASSWORD@HOST:PORT");
  if (!value.starts_with(kScheme)) return wrong;
  value.remove_prefix(kScheme.size());
  HttpProxy proxy;
  if (const auto at = value.rfind('@'); at != std::string_view::npos) {
    const auto colon = value.find(':');
    if (colon == 0 || colon > at) return wrong;
    proxy.user = value.substr(0, colon);
    proxy.password = value.substr(colon + 1, at - colon - 1);
    value.remove_prefix(at + 1);
  }
  const auto url = parse_url(value);
  if (!url || !url->scheme.empty() || url->port.value_or(0) <= 0 || url->path.size() > 1)
    return wrong;
  proxy.host = url->host;
  proxy.port = static_cast<std::uint16_t>(*url->port);
  return proxy;
}

// An address may be the node's own, that of its clients (`/ws`), or that of its links.
Result<std::string> path_before_link(std::string_view path) {
  if (std::ranges::any_of(path,
                          [](char c) { return c < '!' || c > '~' || c == '?' || c == '#'; })) {
    return bad_markup("an address's path is plain ASCII, with no ? or #; write others as %XX");
  }
  while (path.ends_with('/')) path.remove_suffix(1);
  if (path.ends_with("/ws") || path.ends_with("/link")) path = path.substr(0, path.rfind('/'));
  return std::string{path};
}

Fault read_address_options(const Element& element, Address& address) {
  for (const Element& option : element.children) {
    const std::string_view name = option.attribute_or("name");
    if (option.is("compress")) address.compress = !option.attribute_or("type").empty();
    if (name.ends_with("compress/type")) address.compress = !text::trim(option.text).empty();
    if (name == "proxy" && !text::trim(option.text).empty()) {
      const auto proxy = parse_proxy(text::trim(option.text));
      if (!proxy) return proxy.error();
      address.proxy = *proxy;
    }
    if (name == "SSL" || name.ends_with("/SSL")) {
      const auto tls = parse_boolean(text::trim(option.text));
      if (!tls) return tls.error();
      address.tls = address.tls || *tls;
    }
  }
  return std::nullopt;
}

void read_socket_options(const Element& address, NodeEntry& entry) {
  for (const Element& option : address.children) {
    const std::string_view name = option.attribute_or("name");
    const std::string_view value = text::trim(option.text);
    const bool on = text::same_letters(value, "true");
    if (name == "useRemoteLoginAsTunnel") entry.dials_in = on;
    if (name == "acceptRemoteLoginAsTunnel") entry.accepts_tunnel = on;
    if (name.ends_with("compress/type")) entry.compression = value;
    if (option.is("compress")) entry.compression = option.attribute_or("type");
  }
}

Fault read_address(const Element& element, const LinkDefaults& defaults, NodeEntry& entry) {
  const std::string type = text::lower(element.attribute_or("type", "SOCKET"));
  if (is_other_protocol(type)) return std::nullopt;
  if (auto fault = check_attributes(
          element, {"type", "version", "bootstrapHostname", "hostname", "bootstrapPort", "port",
                    "retries", "delay", "pingInterval", "sessionId", "oneway", "dispatcherActive",
                    "dispatchPlugin", "useForSubjectQueue", "stallOnPingTimeout"})) {
    return fault;
  }
  read_socket_options(element, entry);
  if (entry.dials_in) return std::nullopt;
  const auto url = parse_url(text::trim(element.text));
  if (!url) return url.error();
  const bool ws_scheme = url->scheme == "ws" || url->scheme == "wss";
  if (!ws_scheme && !url->scheme.empty() && !url->scheme.starts_with("socket")) {
    return bad_markup("an address cannot start with {}://; write ws://, wss:// or socket://",
                      url->scheme);
  }
  // Installations name their SOCKET plugins freely: socket_ssl, SOCKET_ZLIB and so on.
  if (url->scheme.empty() && !text::contains(type, "socket")) {
    return bad_markup("<address type='{}'> is not offered; write WEBSOCKET or SOCKET",
                      element.attribute_or("type"));
  }
  const bool websocket = ws_scheme || type == "websocket";
  const int port = url->port.value_or(websocket ? kDefaultWebSocketPort : kDefaultSocketPort);
  if (port <= 0) return std::nullopt;  // The original's way to say that it does not listen.

  const auto named = [&](std::string_view part) {
    return text::contains(type + url->scheme, part);
  };
  Address address{url->host, static_cast<std::uint16_t>(port)};
  address.tls = named("wss") || named("ssl") || named("tls") || (!websocket && defaults.socket_tls);
  address.compress = named("z") || named("compress") || defaults.compress;
  const auto path = path_before_link(websocket ? url->path : "");
  if (!path) return path.error();
  address.path = *path;
  if (auto fault = read_address_options(element, address)) return fault;
  auto& slot = websocket ? entry.websocket : entry.socket;
  if (!slot) slot = std::move(address);
  return std::nullopt;
}

// <passwd> is a child, or stands in CDATA.
Fault read_password(const Element& service, NodeEntry& entry) {
  constexpr std::string_view kOpen = "<passwd>";
  constexpr std::string_view kEncoded = "__base64:";
  std::string_view password;
  const std::string_view wrapped = service.text;
  if (const Element* child = service.child("passwd")) {
    password = child->text;
  } else if (const auto open = wrapped.find(kOpen); open != std::string_view::npos) {
    password = wrapped.substr(0, wrapped.rfind("</passwd>")).substr(open + kOpen.size());
  }
  password = text::trim(password);
  if (password.empty()) return std::nullopt;
  entry.password = password.starts_with(kEncoded) ? from_base64(password.substr(kEncoded.size()))
                                                  : std::string{password};
  if (!entry.password)
    return bad_markup("the password after __base64: is not base64; encode it again");
  return std::nullopt;
}

// The rest of a connect QoS (queues, callbacks, sessions) has no counterpart on a link.
Fault read_connection(const Element& element, const LinkDefaults& defaults, NodeEntry& entry,
                      bool& has_address) {
  if (element.is("callback") || element.is("backupnode")) return std::nullopt;
  if (element.is("securityService")) return read_password(element, entry);
  if (element.is("master"))
    return bad_markup("<master> is misplaced; put it directly in <clusternode>");
  if (element.is("address")) {
    has_address = true;
    return read_address(element, defaults, entry);
  }
  if (!near_miss(element.name, {"address"}).empty()) {
    return bad_markup("<{}> is unknown; did you mean 'address'?", element.name);
  }
  for (const Element& child : element.children) {
    if (auto fault = read_connection(child, defaults, entry, has_address)) return fault;
  }
  return std::nullopt;
}

}  // namespace

Result<NodeEntry> parse_clusternode(std::string_view markup, const LinkDefaults& defaults) {
  const auto root = parse_markup(markup);
  if (!root) return root.error();
  if (!root->is("clusternode"))
    return bad_markup("the value starts with <{}>; put it in <clusternode id='NAME'>", root->name);
  NodeEntry entry;
  entry.id = text::trim(root->attribute_or("id"));
  if (auto fault = check_attributes(*root, {"id", "maxConnections"})) return *fault;
  if (entry.id.empty()) return bad_markup("<clusternode> names no node; add id='NAME'");
  if (auto fault = check_node_id(entry.id)) return *fault;
  if (auto fault = check_children(
          *root, {"connect", "master", "disconnect", "state", "info", "address", "attribute"}))
    return *fault;
  if (!text::trim(root->text).empty()) {
    return bad_markup(
        "<clusternode> holds stray text; within a value, a comment is <!-- written so -->");
  }

  bool has_address = false;
  for (const Element& child : root->children) {
    if (!child.is("master")) {
      if (auto fault = read_connection(child, defaults, entry, has_address)) return *fault;
      continue;
    }
    auto rule = read_rule(child);
    if (!rule) return rule.error();
    if (rule->domains.empty() && rule->topics.empty() && rule->descriptions.empty()) {
      entry.notices.emplace_back("a <master> with no <key> or <filter> matches nothing");
    }
    entry.rules.push_back(std::move(*rule));
  }
  if (has_address && !entry.dials_in && !entry.websocket && !entry.socket) {
    entry.notices.push_back(
        entry.id + " has no WEBSOCKET or SOCKET address with a port, so it has to dial in");
  }
  return entry;
}

Topology merge_entries(const std::vector<NodeEntry>& entries) {
  std::vector<NodeEntry> merged;
  for (const NodeEntry& entry : entries) {
    const auto same = std::find_if(merged.begin(), merged.end(),
                                   [&](const NodeEntry& other) { return other.id == entry.id; });
    if (same == merged.end()) {
      merged.push_back(entry);
      continue;
    }
    if (!same->websocket) same->websocket = entry.websocket;
    if (!same->socket) same->socket = entry.socket;
    if (!same->password) same->password = entry.password;
    same->rules.insert(same->rules.end(), entry.rules.begin(), entry.rules.end());
  }
  Topology topology;
  for (NodeEntry& entry : merged) {
    auto address = entry.websocket ? entry.websocket : entry.socket;
    if (address) address->password = entry.password;
    topology.push_back({entry.id, address, std::move(entry.rules)});
  }
  return topology;
}

}  // namespace blaster::loading
