#pragma once

// The settings that only xmlBlaster's clients and nodes have a use for.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/wire/error.hpp"

namespace blaster {

// 0 to 9, from a digit or a name such as HIGH.
std::optional<std::int32_t> priority_named(std::string_view text);
// Whether `TYPE[,VERSION]` names that plugin. Empty text names `undef`, which stands for none.
bool is_plugin(std::string_view written, std::string_view type);

// What the Priority dispatch plugin does with an update.
struct DispatchAction {
  enum class Kind : std::uint8_t { send, queue, destroy };
  Kind kind{};
  bool notify_sender = false;

  std::string text() const;  // As in `do='...'`.
};
using DispatchActions = std::array<DispatchAction, 10>;  // By priority.

// A <msgDispatch>.
struct DispatchRules {
  struct Status {
    std::string content;
    DispatchActions actions;
  };
  std::vector<std::string> oids;  // Their latest message gives the status.
  std::vector<Status> statuses;
  DispatchActions otherwise;               // Those of `defaultStatus`.
  std::optional<DispatchActions> polling;  // While a session's socket is down.

  static Result<DispatchRules> parse(std::string_view markup);
};

// How to deal with a neighbour, should it be an xmlBlaster node.
struct SocketPeer {
  std::string id;
  bool dials_in = false;        // `useRemoteLoginAsTunnel`: calls go over its own connection.
  bool accepts_tunnel = false;  // `acceptRemoteLoginAsTunnel`: it may call over this node's.
  bool zlib_blocks = false;     // If its address asks for compression: `zlib`, not `zlib:stream`.
  std::optional<std::string> password;

  bool operator==(const SocketPeer&) const = default;
};

// `plugin/NAME/...`: a further port for SOCKET clients.
struct SocketPort {
  std::string setting;  // `plugin/NAME`
  std::string hostname;
  std::uint16_t port = 0;
};

struct SocketSettings {
  bool login_event = true;
  bool logout_event = true;
  bool user_list_event = true;
  std::string dispatch_plugin;  // These three are as written.
  std::string distributor_plugin;
  std::string dispatch_markup;
  DispatchRules dispatch_rules;
  std::vector<SocketPort> ports;
  std::vector<SocketPeer> peers;  // Those with a SOCKET address and no WEBSOCKET one.
};

}  // namespace blaster
