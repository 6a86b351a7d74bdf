#include <fmt/core.h>

#include <algorithm>

#include "config/address_range.hpp"
#include "config/reading.hpp"

namespace blaster::loading {
namespace {

Fault check_certificate(const Reading& reading) {
  const TlsSettings& tls = reading.draft.config.tls;
  if (tls.cert.empty() != tls.key.empty()) {
    return reading.origin(tls.key.empty() ? "tls/cert" : "tls/key")
        ->error("a certificate and its key go together; set both tls/cert and tls/key");
  }
  if (tls.etcd_cert.empty() != tls.etcd_key.empty()) {
    return reading.origin(tls.etcd_key.empty() ? "tls/etcd/cert" : "tls/etcd/key")
        ->error("a certificate and its key go together; set both tls/etcd/cert and tls/etcd/key");
  }
  if (tls.socket_ssl && tls.cert.empty()) {
    return reading.origin("plugin/socket/SSL")
        ->error(
            "TLS needs a certificate, and Java key stores are not read; export it as PEM, and set "
            "tls/cert and tls/key");
  }
  return std::nullopt;
}

Fault check_listener(const Config& config, const Listener& listener, const Property* origin) {
  if (listener.port == 0 || is_loopback(listener.hostname)) return std::nullopt;
  const bool open = !config.security.requires_login();
  const bool clear = config.tls.cert.empty() && config.tls.required;
  if (!open && !clear) return std::nullopt;
  return origin->error(fmt::format(
      "listening on {} would {}; set {}{}{}", listener.hostname,
      open ? "let in anyone on the network" : "take passwords in the clear",
      open ? "security/htpasswd" : "", open && clear ? ", and " : "",
      clear ? "tls/cert and tls/key (or, on a network that you trust, tls/required=false)" : ""));
}

Fault check_listeners(const Reading& reading) {
  const Config& config = reading.draft.config;
  for (const auto& [listener, setting] : {std::pair{config.websocket, "plugin/websocket/hostname"},
                                          {config.socket, "plugin/socket/hostname"},
                                          {config.mqtt, "plugin/mqtt/hostname"}}) {
    if (auto fault = check_listener(config, listener, reading.origin(setting))) return fault;
  }
  for (const auto& [setting, hostname, port] : config.socket_settings.ports) {
    if (auto fault = check_listener(config, {hostname, port}, reading.origin(setting)))
      return fault;
  }
  return std::nullopt;
}

Fault check_links(const Reading& reading) {
  const Config& config = reading.draft.config;
  for (const ClusterNode& node : config.topology) {
    const auto& address = node.address;
    if (node.id == config.node_id || !address || address->tls || !config.tls.required) continue;
    const auto& proxy = address->proxy;
    const auto& host = proxy && !is_loopback(proxy->host) ? proxy->host : address->host;
    if (is_loopback(host) || address->password.value_or(config.password).empty()) continue;
    const auto entry = std::find_if(
        reading.entries.begin(), reading.entries.end(), [&](const NodeEntry& candidate) {
          return candidate.id == node.id && (candidate.websocket || candidate.socket);
        });
    return entry->property->error(
        fmt::format("this node's password would go to {} in the clear; use a wss:// address (or, "
                    "on a network that you trust, tls/required=false)",
                    host));
  }
  return std::nullopt;
}

Fault check_etcd(const Reading& reading) {
  const Config& config = reading.draft.config;
  const Property* origin = reading.origin("cluster/etcd");
  for (const std::string& written : config.etcd) {
    const auto url = parse_url(written);
    if (!url) return origin->error(url.error().message);
    if ((url->scheme != "http" && url->scheme != "https") || url->port.value_or(1) <= 0) {
      return origin->error(fmt::format(
          "'{}' is not one of etcd's client URLs; write https://HOST:2379, or http:// on loopback",
          written));
    }
    if (url->scheme == "http" && !is_loopback(url->host) && config.tls.required) {
      return origin->error(
          fmt::format("anyone on the way to {} could choose the group's leader; use https:// (or, "
                      "on a network that you trust, tls/required=false)",
                      url->host));
    }
  }
  return std::nullopt;
}

Fault check_proxies(const Reading& reading) {
  for (const std::string& proxy : reading.draft.config.security.proxies) {
    if (AddressRange::parse(proxy)) continue;
    return reading.origin("security/proxies")
        ->error(fmt::format("'{}' is no IP address or network; write it as 127.0.0.1, ::1 or "
                            "10.0.0.0/8",
                            proxy));
  }
  return std::nullopt;
}

}  // namespace

Fault check_safety(const Reading& reading) {
  for (const Fault& fault : {check_certificate(reading), check_listeners(reading),
                             check_links(reading), check_etcd(reading), check_proxies(reading)}) {
    if (fault) return fault;
  }
  return std::nullopt;
}

}  // namespace blaster::loading
