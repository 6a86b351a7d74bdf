#pragma once

// The one table of settings, from which come parsing, `-help` and suggestions.

#include <chrono>
#include <limits>
#include <variant>
#include <vector>

#include "config/config.hpp"
#include "config/values.hpp"

namespace blaster::loading {

constexpr std::uint16_t kDefaultWebSocketPort = 3412;
constexpr std::uint16_t kDefaultSocketPort = 7607;
constexpr std::uint16_t kDefaultMqttPort = 1883;
constexpr std::string_view kOriginalUsersFile = "Security.Server.Plugin.htpasswd.secretfile";

// What the settings say, before the defaults that depend on one another are filled in.
struct Draft {
  Draft() {
    config.websocket.port = kDefaultWebSocketPort;
    config.socket.port = kDefaultSocketPort;
    config.mqtt.port = kDefaultMqttPort;
  }

  Config config;
  bool cluster = true;
  std::string compression;
};

struct Setting {
  struct Amount {
    std::size_t* value;
    Unit unit;
    std::uint64_t least = 1;
    std::uint64_t most = std::numeric_limits<std::int64_t>::max();
  };
  struct Choice {
    std::string* value;
    Names among;
  };
  struct Path {
    std::string* value;
  };
  struct Port {
    std::uint16_t* value;
  };
  struct Family {};  // `key[INDEX]`, which has a reader of its own.
  using Target = std::variant<Family, Amount, Choice, Path, Port, bool*, std::string*, Names*,
                              std::chrono::milliseconds*, std::optional<std::uint64_t>*>;

  std::string_view key;
  Target target;
  std::string_view meaning;
  std::vector<std::string_view> fallbacks;  // The original's keys for the same, best first.

  // Stores a value that is not empty. The error lacks the place.
  Fault assign(const std::string& value) const;
  // The target's present value as a user would write it.
  std::string show() const;
};

// Those that a domain can have for itself, as `key[DOMAIN]`.
std::vector<Setting> retention_settings(Limits& limits);
// Every setting, bound to the members of `draft`. The first is `cluster.node.id`.
std::vector<Setting> settings_of(Draft& draft);

}  // namespace blaster::loading
