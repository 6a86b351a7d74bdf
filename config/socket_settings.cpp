#include "config/socket_settings.hpp"

#include <fmt/core.h>

#include "config/reading.hpp"
#include "config/text.hpp"

namespace blaster::loading {
namespace {

std::string not_offered(std::string_view written, std::string_view offered) {
  return fmt::format("the plugin '{}' is not offered; write {},1.0 or undef", written, offered);
}

Fault check_default_plugin(const Reading& reading, std::string_view setting,
                           std::string_view written, std::string_view offered) {
  if (is_plugin(written, "undef") || is_plugin(written, offered)) return std::nullopt;
  return reading.origin(setting)->error(not_offered(written, offered));
}

Fault read_dispatch_rules(Reading& reading) {
  constexpr std::string_view kSetting = "PriorizedDispatchPlugin/config";
  auto& settings = reading.draft.config.socket_settings;
  const auto* origin = reading.origin(kSetting);
  for (const auto* property : reading.properties.family(kSetting)) {
    if (!is_plugin(index_of(*property), "Priority")) continue;
    auto markup = reading.properties.value_of(*property);
    if (!markup) return markup.error();
    if (markup->empty()) continue;
    settings.dispatch_markup = std::move(*markup);
    origin = property;
  }
  if (origin == nullptr) return std::nullopt;
  auto rules = DispatchRules::parse(settings.dispatch_markup);
  if (!rules) return origin->error(rules.error().message);
  settings.dispatch_rules = std::move(*rules);
  return std::nullopt;
}

// Nothing happens if the key is absent or empty.
Fault read_into(Reading& reading, const std::string& key, const Setting::Target& target) {
  const auto* property = reading.properties.find(key);
  if (property == nullptr) return std::nullopt;
  const auto value = reading.properties.value_of(*property);
  if (!value) return value.error();
  const auto fault = value->empty() ? Fault{} : Setting{key, target}.assign(*value);
  return fault ? Fault{property->error(fault->message)} : std::nullopt;
}

// xmlBlaster's template has this second spelling, and sets it to undef.
Fault read_callbacks_plugin(Reading& reading) {
  const std::string key = "dispatch/callback/DispatchPlugin/defaultPlugin";
  std::string written;
  if (auto fault = read_into(reading, key, &written)) return fault;
  if (is_plugin(written, "Priority")) {
    reading.draft.config.socket_settings.dispatch_plugin = written;
  } else if (!written.empty() && !is_plugin(written, "undef")) {
    return reading.properties.find(key)->error(not_offered(written, "Priority"));
  }
  return std::nullopt;
}

// The plugins file is not read, so only a listener's name tells that it speaks SOCKET.
bool names_a_socket_port(std::string_view key) {
  const auto name = text::lower(key);
  return name.starts_with("plugin/") && name.ends_with("/port") &&
         std::ranges::count(name, '/') == 2 && text::contains(name, "socket") &&
         !text::contains(name, "websocket") && !text::contains(name, "udp");
}

// Compression is told from a client's first byte, on any port.
Fault read_port(Reading& reading, const Property& property) {
  auto& config = reading.draft.config;
  SocketPort port{property.key.substr(0, property.key.rfind('/')), config.socket.hostname};
  reading.properties.find(port.setting + "/compress/type");
  if (auto fault = read_into(reading, property.key, Setting::Port{&port.port})) return fault;
  if (auto fault = read_into(reading, port.setting + "/hostname", &port.hostname)) return fault;
  const auto* hostname = reading.properties.find(port.setting + "/hostname");
  reading.origins[std::string_view{property.key}.substr(0, port.setting.size())] =
      hostname != nullptr ? hostname : &property;
  if (port.port != 0) config.socket_settings.ports.push_back(std::move(port));
  return std::nullopt;
}

void note_peers(Reading& reading) {
  auto& config = reading.draft.config;
  for (const auto& node : config.topology) {
    SocketPeer peer{.id = node.id, .zlib_blocks = reading.draft.compression == "zlib"};
    bool socket = false;
    bool websocket = false;
    for (const auto& entry : reading.entries) {
      if (entry.id != node.id) continue;
      socket = socket || entry.socket || entry.dials_in;
      websocket = websocket || entry.websocket;
      peer.dials_in = peer.dials_in || entry.dials_in;
      peer.accepts_tunnel = peer.accepts_tunnel || entry.accepts_tunnel;
      if (!entry.compression.empty()) peer.zlib_blocks = entry.compression == "zlib";
      if (!peer.password) peer.password = entry.password;
    }
    if (socket && !websocket && node.id != config.node_id) {
      config.socket_settings.peers.push_back(std::move(peer));
    }
  }
}

}  // namespace

Fault read_socket_settings(Reading& reading) {
  const auto& settings = reading.draft.config.socket_settings;
  for (const auto* property : reading.properties.unused()) {
    // It makes a tunnel's session early, which only the original has need of.
    if (property->key.starts_with("cluster/securityService/"))
      reading.properties.find(property->key);
    if (auto fault = names_a_socket_port(property->key) ? read_port(reading, *property) : Fault{}) {
      return fault;
    }
  }
  note_peers(reading);
  for (const auto& fault : {check_default_plugin(reading, "DispatchPlugin/defaultPlugin",
                                                 settings.dispatch_plugin, "Priority"),
                            check_default_plugin(reading, "MsgDistributorPlugin/defaultPlugin",
                                                 settings.distributor_plugin, "ConsumableQueue")}) {
    if (fault) return fault;
  }
  if (auto fault = read_callbacks_plugin(reading)) return fault;
  return read_dispatch_rules(reading);
}

}  // namespace blaster::loading
