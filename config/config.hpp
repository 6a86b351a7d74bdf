#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/wire/error.hpp"
#include "client/wire/types.hpp"
#include "config/limits.hpp"
#include "config/socket_settings.hpp"
#include "config/topology.hpp"

namespace blaster {

struct Listener {
  std::string hostname = "127.0.0.1";
  std::uint16_t port = 0;  // 0 is off.
  // Nobody asked for this port, and the node has another. If it is taken, warn and carry on.
  bool optional = false;
};

struct TlsSettings {
  std::string cert;
  std::string key;
  std::string ca;
  // `tls/etcd/*`, which take the place of the three above towards etcd.
  std::string etcd_cert;
  std::string etcd_key;
  std::string etcd_ca;
  bool required = true;     // Passwords cross no network in the clear.
  bool socket_ssl = false;  // `plugin/socket/SSL`: the SOCKET port takes TLS only.
};

struct JwtSettings {
  bool enabled() const { return !secret.empty() || !keys.empty(); }

  std::string secret;
  std::string keys;  // A PEM or JWKS file.
  std::string issuer;
  std::string audience;
};

struct SecuritySettings {
  // If not, everyone may do everything.
  bool requires_login() const { return !htpasswd.empty() || jwt.enabled() || anonymous; }

  std::string htpasswd;
  std::map<std::string, Names> read;  // By user, or by a pattern of users; see RightText.
  std::map<std::string, Names> write;
  Names nodes;
  Names admins;
  Names origins;
  Names hosts;    // Host header values accepted beside the node's own names.
  Names proxies;  // Addresses and networks whose forwarding headers are believed.
  JwtSettings jwt;
  bool anonymous = false;
};

// `limits/userRate[INDEX]` and the like.
struct QuotaRule {
  std::string index;
  std::size_t Quota::*limit = nullptr;
  std::size_t value = 0;
};

struct QuotaSettings {
  struct Scope {
    Quota standard;
    std::vector<QuotaRule> rules;
  };
  Scope user{{100, 2'000, 2'000}};     // The standard is for users with tokens.
  Scope address{{256, 5'000, 1'000}};  // The standard is for visitors.
};

// Everything that a node is told, validated.
struct Config {
  std::string node_id;
  Topology topology;
  std::string password;  // With which this node logs in to others.
  Names etcd;
  Names mirror;  // Domains whose values this node keeps on disk as a slave.

  Listener websocket;
  Listener socket;
  Listener mqtt;
  SocketSettings socket_settings;
  TlsSettings tls;
  SecuritySettings security;

  std::string store_dir;
  bool store_named_by_machine = false;  // Neither it nor the node's id was given.
  std::optional<std::uint64_t> store_max_bytes;
  Limits limits;
  QuotaSettings quotas;
  std::size_t callback_entries = 1000;  // `queue/callback/maxEntries`, for SOCKET sessions.

  std::chrono::milliseconds link_timeout{10'000};    // Silence after which a link is dead.
  std::chrono::milliseconds link_delay{1'000};       // The longest pause between dials.
  std::chrono::milliseconds client_timeout{60'000};  // Silence after which a client is dropped.
  std::chrono::milliseconds grace{10'000};  // Silence after which a node's clients lose leases.
  std::chrono::milliseconds election_timeout{600};  // Silence after which a leader is replaced.

  std::string log_level = "info";
  bool log_json = false;

  Names notices;  // To log once at start: unused keys and the like.
};

// What blasterd was asked to do.
struct Invocation {
  enum class Action { run, check, help, version };
  Action action = Action::run;
  Config config;
};

// Reads the flags (without the program's name) and the files that they lead to.
Result<Invocation> load_invocation(const Names& arguments);

// Reads one properties text, touching no file. `source` names it in errors.
Result<Config> parse_config(std::string_view text, const std::string& source,
                            const Names& flags = {});

// Whether a host, as written, is this machine alone. Names other than `localhost` are not.
bool is_loopback(const std::string& host);

// What `blasterd -help` prints.
std::string usage();

}  // namespace blaster
