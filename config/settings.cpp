#include "config/settings.hpp"

namespace blaster::loading {
namespace {

using Amount = Setting::Amount;
using Family = Setting::Family;
using Path = Setting::Path;
using Port = Setting::Port;

// clang-format off
std::vector<Setting> cluster_settings(Draft& draft) {
  Config& config = draft.config;
  return {
    {"cluster.node.id", &config.node_id, "This node's name. By default, the host's name."},
    {"cluster.node[ID]", Family{}, "A <clusternode>: how to reach a node, and what it is master of."},
    {"cluster.node.info[ID]", Family{}, "The same. Entries for one node add up."},
    {"cluster.node.master[ID]", Family{}, "The same."},
    {"cluster", &draft.cluster, "With false, the topology is ignored."},
    {"passwd[ID]", Family{}, "The password with which node ID logs in to others."},
    {"cluster/etcd", &config.etcd, "etcd's client URLs, comma-separated, for members of a group."},
    {"cluster/electionTimeout", &config.election_timeout, "Silence after which a group's leader is replaced."},
    {"cluster/linkTimeout", &config.link_timeout, "Silence after which a link is dead."},
    {"cluster/grace", &config.grace, "Silence after which a node's clients lose their leases."},
    {"cluster/mirror", &config.mirror, "Domains whose values a slave keeps on disk, to serve while their master is out of reach."},
    {"dispatch/connection/delay", &config.link_delay, "The longest pause between dials of a neighbour.", {"dispatch/delay"}},
    {"plugin/socket/compress/type", Setting::Choice{&draft.compression, {"zlib", "zlib:stream"}}, "With zlib or zlib:stream, the links that this node dials are compressed."},
  };
}

std::vector<Setting> listener_settings(Config& config) {
  return {
    {"plugin/websocket/port", Port{&config.websocket.port}, "WebSocket, HTTP and links; 0 is off. The node's own WEBSOCKET address overrides the default.", {"bootstrapPort"}},
    {"plugin/websocket/hostname", &config.websocket.hostname, "Where to listen. Off loopback needs security/htpasswd and TLS.", {"bootstrapHostname"}},
    {"plugin/socket/port", Port{&config.socket.port}, "xmlBlaster's SOCKET protocol; 0 is off. The node's own SOCKET address overrides the default."},
    {"plugin/socket/hostname", &config.socket.hostname, "Where to listen for SOCKET clients, under the same conditions.", {"bootstrapHostname"}},
    {"plugin/socket/SSL", &config.tls.socket_ssl, "The SOCKET port takes TLS only, and SOCKET addresses are dialled with TLS."},
    {"plugin/mqtt/port", Port{&config.mqtt.port}, "MQTT; 0 is off. The other ports take MQTT too."},
    {"plugin/mqtt/hostname", &config.mqtt.hostname, "Where to listen for MQTT clients, under the same conditions."},
  };
}

std::vector<Setting> socket_client_settings(SocketSettings& socket) {
  return {
    {"loginEvent", &socket.login_event, "Each new SOCKET session is announced on __sys__Login."},
    {"logoutEvent", &socket.logout_event, "The end of each is announced on __sys__Logout."},
    {"userListEvent", &socket.user_list_event, "The logins that have SOCKET sessions are listed on __sys__UserList."},
    {"DispatchPlugin/defaultPlugin", &socket.dispatch_plugin, "With Priority,1.0, SOCKET sessions that name no dispatch plugin get that one."},
    {"PriorizedDispatchPlugin/config", &socket.dispatch_markup, "A <msgDispatch>: the rules of the Priority dispatch plugin."},
    {"MsgDistributorPlugin/defaultPlugin", &socket.distributor_plugin, "With ConsumableQueue,1.0, topics that SOCKET clients make give each message to one of them."},
  };
}

std::vector<Setting> security_settings(SecuritySettings& security, TlsSettings& tls) {
  return {
    {"security/htpasswd", Path{&security.htpasswd}, "The users' file, as `blaster passwd` writes it. Once it is set, everyone logs in.", {kOriginalUsersFile}},
    {"security/read[USER]", Family{}, "What USER may read, as in NEWS,SHOP[carts/%u/#]. * is a wildcard in domains and in USER."},
    {"security/write[USER]", Family{}, "What USER may change. (default) names the default domain."},
    {"security/nodes", &security.nodes, "Logins that may link as nodes; * is a wildcard. By default, the nodes in the topology."},
    {"security/admins", &security.admins, "Logins that may administer."},
    {"security/origins", &security.origins, "Web origins that may connect, beside the node's own."},
    {"security/hosts", &security.hosts, "Host header values accepted, beside the node's own names."},
    {"security/proxies", &security.proxies, "Addresses or networks of the proxies whose forwarding headers are believed."},
    {"security/jwt/secret", &security.jwt.secret, "The secret of HS256 tokens, at least 32 bytes. It turns logins on."},
    {"security/jwt/keys", Path{&security.jwt.keys}, "A PEM or JWKS file of public keys for RS256, ES256 and EdDSA tokens. It turns logins on."},
    {"security/jwt/issuer", &security.jwt.issuer, "If set, a token's `iss` must be this."},
    {"security/jwt/audience", &security.jwt.audience, "If set, a token's `aud` must name this."},
    {"security/anonymous", &security.anonymous, "With true, a client that has not logged in is the user `anonymous`."},
    {"tls/cert", Path{&tls.cert}, "This node's certificate chain, as PEM."},
    {"tls/key", Path{&tls.key}, "Its private key, as PEM."},
    {"tls/ca", Path{&tls.ca}, "The authorities that vouch for other nodes and clients, as PEM."},
    {"tls/etcd/cert", Path{&tls.etcd_cert}, "The certificate shown to etcd, from an authority that is not in tls/ca. By default, tls/cert."},
    {"tls/etcd/key", Path{&tls.etcd_key}, "Its private key, as PEM."},
    {"tls/etcd/ca", Path{&tls.etcd_ca}, "The authorities that vouch for etcd. By default, tls/ca."},
    {"tls/required", &tls.required, "With false, passwords may cross a network in the clear."},
  };
}

std::vector<Setting> storage_settings(Config& config) {
  return {
    {"store/dir", Path{&config.store_dir}, "All of the node's data. By default, blaster/ID in the XDG state folder."},
    {"store/maxBytes", &config.store_max_bytes, "Past it, persistent writes get `full`. By default, the free disk less a reserve."},
    {"queue/callback/maxEntries", Amount{&config.callback_entries, Unit::count}, "Undelivered updates of a SOCKET session."},
  };
}

std::vector<Setting> limit_settings(Config& config) {
  Limits& limits = config.limits;
  return {
    {"limits/messageBytes", Amount{&limits.message_bytes, Unit::bytes, 1, 512 * kMiB}, "A payload."},
    {"limits/metaBytes", Amount{&limits.meta_bytes, Unit::bytes, 1, kMiB}, "A message's `meta`."},
    {"limits/headerBytes", Amount{&limits.header_bytes, Unit::bytes, 1, 16 * kMiB}, "A message's headers together."},
    {"limits/durableBytes", Amount{&limits.durable_bytes, Unit::bytes}, "Log that one durable subscription may hold back."},
    {"limits/logMemoryBytes", Amount{&limits.log_memory_bytes, Unit::bytes}, "Recent messages of all logs and caches, in memory."},
    {"limits/valueBytes", Amount{&limits.value_bytes, Unit::bytes}, "Topics' kept values, all domains together."},
    {"limits/inputBytes", Amount{&limits.input_bytes, Unit::bytes}, "Partly received requests, all connections together."},
    {"limits/outputBytes", Amount{&limits.output_bytes, Unit::bytes}, "Output that clients have yet to read, all connections together."},
    {"limits/connections", Amount{&limits.connections, Unit::count}, "Open connections."},
    {"limits/pendingLogins", Amount{&limits.pending_logins, Unit::count}, "Connections that have not logged in yet."},
    {"limits/handshakeMillis", Amount{&limits.handshake_millis, Unit::millis, 1, 86'400'000}, "Time to finish a handshake and log in."},
    {"limits/clientTimeout", &config.client_timeout, "Silence after which a client is dropped."},
    {"limits/domains", Amount{&limits.domains, Unit::count}, "Domains on the node."},
    {"limits/topics", Amount{&limits.topics, Unit::count}, "Topics on the node."},
    {"limits/subscriptions", Amount{&limits.subscriptions, Unit::count}, "Subscriptions on the node."},
    {"limits/connectionSubscriptions", Amount{&limits.connection_subscriptions, Unit::count}, "Subscriptions of one connection."},
    {"limits/xpathSubscriptions", Amount{&limits.xpath_subscriptions, Unit::count, 0}, "XPath subscriptions on the node."},
    {"limits/durables", Amount{&limits.durables, Unit::count}, "Durable subscriptions in a domain."},
    {"limits/queues", Amount{&limits.queues, Unit::count}, "Queues, elections and inboxes in a domain."},
    {"limits/jobs", Amount{&limits.jobs, Unit::count}, "Jobs in a domain."},
    {"limits/waitingPulls", Amount{&limits.waiting_pulls, Unit::count}, "Pulls waiting in a domain."},
    {"limits/registryIds", Amount{&limits.registry_ids, Unit::count}, "Ids in a domain's registries."},
  };
}

std::vector<Setting> quota_settings(QuotaSettings& quotas) {
  return {
    {"limits/userConnections", Amount{&quotas.user.standard.connections, Unit::count, 0}, "Connections of one user with a token. Here and in the next five, 0 is no limit."},
    {"limits/userSubscriptions", Amount{&quotas.user.standard.subscriptions, Unit::count, 0}, "Its subscriptions."},
    {"limits/userRate", Amount{&quotas.user.standard.rate, Unit::count, 0}, "Its requests in a second."},
    {"limits/addressConnections", Amount{&quotas.address.standard.connections, Unit::count, 0}, "Connections of the visitors at one address."},
    {"limits/addressSubscriptions", Amount{&quotas.address.standard.subscriptions, Unit::count, 0}, "Their subscriptions."},
    {"limits/addressRate", Amount{&quotas.address.standard.rate, Unit::count, 0}, "Their requests in a second."},
    {"limits/userConnections[USER]", Family{}, "limits/userConnections for each user that USER matches, with a token or a password."},
    {"limits/userSubscriptions[USER]", Family{}, "limits/userSubscriptions for each user that USER matches, with a token or a password."},
    {"limits/userRate[USER]", Family{}, "limits/userRate for each user that USER matches, with a token or a password."},
    {"limits/addressConnections[NETWORK]", Family{}, "limits/addressConnections for everyone at each address in NETWORK, or in *."},
    {"limits/addressSubscriptions[NETWORK]", Family{}, "limits/addressSubscriptions for everyone at each address in NETWORK, or in *."},
    {"limits/addressRate[NETWORK]", Family{}, "limits/addressRate for everyone at each address in NETWORK, or in *."},
  };
}

std::vector<Setting> logging_settings(Config& config) {
  return {
    {"logging/level", Setting::Choice{&config.log_level, {"trace", "debug", "info", "warn", "error", "off"}}, "trace, debug, info, warn, error or off."},
    {"logging/json", &config.log_json, "Log one JSON object on each line."},
  };
}

}  // namespace

std::vector<Setting> retention_settings(Limits& limits) {
  return {
    {"queue/history/maxEntries", Amount{&limits.history, Unit::count, 0}, "Values that a topic keeps."},
    {"log/dedupeKeys", Amount{&limits.dedupe_keys, Unit::count}, "`dedupe` keys that a domain remembers."},
    {"log/maxMessages", Amount{&limits.log_messages, Unit::count}, "Messages that a domain's log keeps for subscribers that resume."},
    {"log/maxBytes", Amount{&limits.log_bytes, Unit::bytes}, "The same in bytes."},
    {"log/maxAge", Amount{&limits.log_millis, Unit::millis, 0, 3'153'600'000'000}, "The age at which messages leave the log; 0 for never. This and the four before it can be set for one domain: log/maxAge[RADAR]."},
  };
}
// clang-format on

std::vector<Setting> settings_of(Draft& draft) {
  Config& config = draft.config;
  std::vector<Setting> all;
  for (const auto& part : {cluster_settings(draft), listener_settings(config),
                           socket_client_settings(config.socket_settings),
                           security_settings(config.security, config.tls), storage_settings(config),
                           retention_settings(config.limits), limit_settings(config),
                           quota_settings(config.quotas), logging_settings(config)}) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

}  // namespace blaster::loading
