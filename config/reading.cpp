#include "config/reading.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "client/wire/text.hpp"
#include "config/address_range.hpp"
#include "config/machine.hpp"
#include "config/rights.hpp"
#include "config/text.hpp"

namespace blaster::loading {
namespace {

// The first of `keys` that has a value. An empty value leaves the default.
struct Given {
  const Property* property = nullptr;
  std::string value;
};

Result<Given> first_given(Properties& properties, const std::vector<std::string_view>& keys) {
  Given given;
  for (const std::string_view key : keys) {
    const Property* property = properties.find(key);
    if (property == nullptr || given.property != nullptr) continue;
    auto value = properties.value_of(*property);
    if (!value) return value.error();
    if (!value->empty()) given = {property, std::move(*value)};
  }
  return given;
}

Fault read_setting(Reading& reading, const Setting& setting) {
  if (std::holds_alternative<Setting::Family>(setting.target)) return std::nullopt;
  std::vector<std::string_view> keys{setting.key};
  keys.insert(keys.end(), setting.fallbacks.begin(), setting.fallbacks.end());
  const auto given = first_given(reading.properties, keys);
  if (!given) return given.error();
  const Property* property = given->property;
  if (property == nullptr || (property->key == kOriginalUsersFile && given->value == "NONE")) {
    return std::nullopt;
  }
  if (auto fault = setting.assign(given->value)) return property->error(fault->message);
  reading.origins[setting.key] = property;
  return std::nullopt;
}

// The node's id comes first, since `/node/ID/KEY` depends on it.
Fault read_settings(Reading& reading) {
  const std::vector<Setting> settings = settings_of(reading.draft);
  std::string& id = reading.draft.config.node_id;
  id = host_name();
  if (auto fault = reading.properties.expand_keys()) return fault;
  if (auto fault = read_setting(reading, settings.front())) return fault;
  if (auto fault = check_node_id(id)) {
    const Property* origin = reading.origin("cluster.node.id");
    return origin != nullptr ? origin->error(fault->message) : *fault;
  }
  reading.properties.select_node(id);
  for (auto setting = settings.begin() + 1; setting != settings.end(); ++setting) {
    if (auto fault = read_setting(reading, *setting)) return fault;
  }
  return std::nullopt;
}

Fault read_own_password(Reading& reading) {
  Config& config = reading.draft.config;
  reading.properties.family("passwd");  // Those of other nodes are no mistake.
  const auto given = first_given(reading.properties, {"passwd[" + config.node_id + "]", "passwd"});
  if (!given) return given.error();
  config.password = given->value;
  return std::nullopt;
}

// Sets `flag` by the first of `keys` that is given.
Fault read_boolean(Properties& properties, const std::vector<std::string_view>& keys, bool& flag) {
  const auto given = first_given(properties, keys);
  if (!given) return given.error();
  if (given->property == nullptr) return std::nullopt;
  if (auto fault = Setting{{}, &flag}.assign(given->value))
    return given->property->error(fault->message);
  return std::nullopt;
}

// The original's longer forms of a key speak of links alone.
Result<LinkDefaults> read_link_defaults(Reading& reading) {
  const auto compress = first_given(
      reading.properties,
      {"dispatch/connection/plugin/socket/compress/type", "dispatch/plugin/socket/compress/type"});
  if (!compress) return compress.error();
  LinkDefaults defaults{reading.draft.config.tls.socket_ssl,
                        !reading.draft.compression.empty() || compress->property != nullptr};
  if (auto fault =
          read_boolean(reading.properties,
                       {"dispatch/connection/plugin/socket/SSL", "dispatch/plugin/socket/SSL"},
                       defaults.socket_tls)) {
    return *fault;
  }
  return defaults;
}

Fault read_entry(Reading& reading, const Property& property, const LinkDefaults& defaults) {
  const auto markup = reading.properties.value_of(property);
  if (!markup) return markup.error();
  if (markup->empty()) return std::nullopt;
  auto entry = parse_clusternode(*markup, defaults);
  if (!entry) return property.error(entry.error().message);
  entry->property = &property;

  const std::string node = "/node/" + entry->id;
  bool tls = false;
  if (auto fault = read_boolean(
          reading.properties,
          {node + "/dispatch/connection/plugin/socket/SSL", node + "/plugin/socket/SSL"}, tls)) {
    return fault;
  }
  if (tls && entry->socket) entry->socket->tls = true;

  if (!property.hides.empty()) {
    entry->notices.push_back("it replaces the same key at " + property.hides +
                             "; rename one to keep both");
  }
  for (const std::string& notice : entry->notices)
    reading.draft.config.notices.push_back(property.say(notice));
  reading.entries.push_back(std::move(*entry));
  return std::nullopt;
}

// A node that its topology does not name is a slave, which a forgotten or mistyped id makes of it
// too.
void note_doubtful_id(Reading& reading) {
  Config& config = reading.draft.config;
  std::vector<std::string_view> ids;
  for (const ClusterNode& node : config.topology) ids.emplace_back(node.id);
  if (ids.empty() || std::find(ids.begin(), ids.end(), config.node_id) != ids.end()) return;
  if (reading.origin("cluster.node.id") != nullptr && near_miss(config.node_id, ids).empty())
    return;
  config.notices.push_back(
      fmt::format("this node, '{}', is not in the topology, so it is a slave; to be one of {}, set "
                  "cluster.node.id",
                  config.node_id, fmt::join(ids, ", ")));
}

Fault read_topology(Reading& reading) {
  Config& config = reading.draft.config;
  const auto defaults = read_link_defaults(reading);
  if (!defaults) return defaults.error();
  for (const auto* family : {"cluster.node", "cluster.node.info", "cluster.node.master"}) {
    for (const Property* property : reading.properties.family(family)) {
      if (!reading.draft.cluster) {
        config.notices.push_back(property->say("ignored, since cluster=false"));
      } else if (auto fault = read_entry(reading, *property, *defaults)) {
        return fault;
      }
    }
  }
  config.topology = merge_entries(reading.entries);
  note_doubtful_id(reading);
  return check_masters(reading.entries);
}

Fault read_rights(Reading& reading, std::string_view family, std::map<std::string, Names>& rights) {
  for (const Property* property : reading.properties.family(family)) {
    const auto value = reading.properties.value_of(*property);
    if (!value) return value.error();
    Names& domains = rights[std::string{index_of(*property)}];
    if (auto fault = Setting{family, &domains}.assign(*value))
      return property->error(fault->message);
    for (const auto& item : domains) {
      if (auto fault = check_right(item)) return property->error(fault->message);
    }
    std::replace(domains.begin(), domains.end(), std::string{"(default)"}, std::string{});
    if (!reading.draft.config.security.requires_login() && !domains.empty()) {
      return property->error(
          "with no users' file everyone may do everything; set security/htpasswd or "
          "security/jwt/secret, or remove this key");
    }
  }
  return std::nullopt;
}

Fault check_token_settings(Reading& reading) {
  constexpr std::size_t kLeastSecretBytes = 32;
  const JwtSettings& jwt = reading.draft.config.security.jwt;
  if (const Property* secret = reading.origin("security/jwt/secret")) {
    if (jwt.secret.size() < kLeastSecretBytes) {
      return secret->error(
          fmt::format("a secret this short could be guessed from any token; give at least {} "
                      "bytes, such as those of `openssl rand -hex 32`",
                      kLeastSecretBytes));
    }
    if (jwt.secret.starts_with("-----BEGIN")) {
      return secret->error("a PEM key is no secret; name its file in security/jwt/keys");
    }
  }
  for (const auto* key : {"security/jwt/issuer", "security/jwt/audience"}) {
    if (jwt.enabled() || reading.origin(key) == nullptr) continue;
    return reading.origin(key)->error(
        "no token is checked without a key; set security/jwt/secret or security/jwt/keys");
  }
  return std::nullopt;
}

Fault read_quota_rules(Reading& reading, const std::string& family, std::size_t Quota::*limit,
                       std::vector<QuotaRule>& rules) {
  for (const Property* property : reading.properties.family(family)) {
    const auto value = reading.properties.value_of(*property);
    if (!value) return value.error();
    if (value->empty()) continue;
    auto& rule = rules.emplace_back(QuotaRule{std::string{index_of(*property)}, limit});
    if (auto fault = Setting{family, Setting::Amount{&rule.value, Unit::count, 0}}.assign(*value)) {
      return property->error(fault->message);
    }
    if (text::contains(family, "address") && rule.index != "*" &&
        !AddressRange::parse(rule.index)) {
      return property->error("the brackets hold no IP address or network; write 10.0.0.0/8, or *");
    }
  }
  return std::nullopt;
}

Fault read_quotas(Reading& reading) {
  auto& [user, address] = reading.draft.config.quotas;
  for (const auto& [start, scope] :
       {std::pair{"limits/user", &user}, {"limits/address", &address}}) {
    for (const auto& [end, limit] : {std::pair{"Connections", &Quota::connections},
                                     {"Subscriptions", &Quota::subscriptions},
                                     {"Rate", &Quota::rate}}) {
      if (auto fault = read_quota_rules(reading, std::string{start} + end, limit, scope->rules)) {
        return fault;
      }
    }
  }
  return std::nullopt;
}

Fault read_access(Reading& reading) {
  Config& config = reading.draft.config;
  SecuritySettings& security = config.security;
  if (auto fault = read_rights(reading, "security/read", security.read)) return fault;
  if (auto fault = read_rights(reading, "security/write", security.write)) return fault;
  if (security.nodes.empty()) {
    for (const ClusterNode& node : config.topology) security.nodes.push_back(node.id);
  }
  const Property* users = reading.origin("security/htpasswd");
  if (users == nullptr || !security.read.empty() || !security.write.empty()) return std::nullopt;
  if (users->key == kOriginalUsersFile) {
    security.read["*"] = security.write["*"] = {"*"};
    config.notices.push_back(
        users->say("as in xmlBlaster, every user may read and write every domain; narrow that with "
                   "security/read[USER] and security/write[USER]"));
  } else if (!security.jwt.enabled()) {
    config.notices.push_back(
        users->say("no user has any right yet; add security/read[USER] and security/write[USER]"));
  }
  return std::nullopt;
}

void strip_brackets(std::string& hostname) {
  if (hostname.starts_with('[') && hostname.ends_with(']')) {
    hostname = hostname.substr(1, hostname.size() - 2);
  }
}

// Whether anyone chose the listener's port: by a setting, or else by the node's own address.
bool choose_port(Reading& reading, std::string_view name, Listener& listener,
                 std::optional<Address> NodeEntry::*kind) {
  Config& config = reading.draft.config;
  strip_brackets(listener.hostname);
  const bool given = reading.origin(fmt::format("plugin/{}/port", name)) != nullptr;
  for (const NodeEntry& entry : reading.entries) {
    const std::optional<Address>& address = entry.*kind;
    if (entry.id != config.node_id || !address) continue;
    if (!given) listener.port = address->port;
    if (is_loopback(listener.hostname) && !is_loopback(address->host)) {
      config.notices.push_back(entry.property->say(fmt::format(
          "this node's address is on {}, but it listens on {} only; set plugin/{}/hostname",
          address->host, listener.hostname, name)));
    }
    return true;
  }
  return given;
}

// Several nodes on one machine each choose one port, and must not collide on the other's default.
Fault settle_listeners(Reading& reading) {
  Listener& websocket = reading.draft.config.websocket;
  Listener& socket = reading.draft.config.socket;
  const bool websocket_chosen = choose_port(reading, "websocket", websocket, &NodeEntry::websocket);
  const bool socket_chosen = choose_port(reading, "socket", socket, &NodeEntry::socket);
  websocket.optional = !websocket_chosen && socket_chosen && socket.port != 0;
  socket.optional = !socket_chosen && websocket_chosen && websocket.port != 0;
  Listener& mqtt = reading.draft.config.mqtt;
  strip_brackets(mqtt.hostname);
  mqtt.optional = reading.origin("plugin/mqtt/port") == nullptr;
  if (websocket.port != socket.port || socket.port == 0) return std::nullopt;
  if (websocket.optional || socket.optional) {
    (socket.optional ? socket : websocket).port = 0;
    return std::nullopt;
  }
  if (websocket.hostname != socket.hostname) return std::nullopt;
  const std::string clash = fmt::format(
      "WebSocket and SOCKET would both listen on port {}; change plugin/websocket/port or "
      "plugin/socket/port",
      socket.port);
  const Property* origin = reading.origin("plugin/socket/port");
  if (origin == nullptr) origin = reading.origin("plugin/websocket/port");
  return origin != nullptr ? origin->error(clash) : Error{Code::bad_request, clash};
}

Fault settle_store(Reading& reading) {
  Config& config = reading.draft.config;
  if (!config.store_dir.empty()) return std::nullopt;
  const auto state = state_folder();
  if (!state)
    return Error{Code::bad_request, "there is no home folder to keep the data in; set store/dir"};
  config.store_dir = *state + "/blaster/" + config.node_id;
  config.store_named_by_machine = reading.origin("cluster.node.id") == nullptr;
  return std::nullopt;
}

Fault check_membership(const Reading& reading) {
  const Config& config = reading.draft.config;
  const auto has_address = [&](const std::string& id) {
    return std::any_of(config.topology.begin(), config.topology.end(),
                       [&](const ClusterNode& node) { return node.id == id && node.address; });
  };
  // Its own file need not give this node's address; a port is enough for others to dial.
  const bool listens = config.websocket.port != 0 || config.socket.port != 0;
  std::set<std::string> groups;
  for (const NodeEntry& entry : reading.entries) {
    for (const Rule& rule : entry.rules) {
      if (entry.id != config.node_id || rule.group.empty()) continue;
      groups.insert(rule.group);
      if (config.etcd.empty()) {
        return entry.property->error(fmt::format(
            "this node is in group '{}', which needs etcd to elect its leader; set cluster/etcd",
            rule.group));
      }
    }
  }
  std::map<std::string, std::string> undialled;  // By group: a member that has no address.
  for (const NodeEntry& entry : reading.entries) {
    for (const Rule& rule : entry.rules) {
      if (!groups.contains(rule.group) || has_address(entry.id)) continue;
      if (entry.id == config.node_id && listens) continue;
      const std::string& other = undialled.try_emplace(rule.group, entry.id).first->second;
      if (other == entry.id) continue;
      return entry.property->error(
          fmt::format("{} and {} of group '{}' have no address, so neither can dial the other; "
                      "give one an <address>",
                      entry.id, other, rule.group));
    }
  }
  return std::nullopt;
}

}  // namespace

Fault read_config(Reading& reading) {
  // Unused keys come before the checks, whose failure a mistyped key would explain.
  for (const auto step : {read_settings, read_retention, read_own_password, read_topology,
                          check_token_settings, read_access, read_quotas, read_socket_settings,
                          check_unused_keys, settle_listeners, settle_store}) {
    if (auto fault = step(reading)) return fault;
  }
  if (auto fault = check_membership(reading)) return fault;
  note_false_patterns(reading);
  return check_safety(reading);
}

}  // namespace blaster::loading
