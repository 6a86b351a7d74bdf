#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "broker/base/names.hpp"
#include "broker/gateway/xmlblaster/error.hpp"
#include "config/text.hpp"

namespace blaster::xmlblaster {

// `[/node/NODE/]client/LOGIN[/[session/]N]`, or `LOGIN[/N]`.
struct SessionName {
  std::string node;
  std::string login;
  // 0 stands for all the login's sessions. Clients choose positive numbers, and nodes negative.
  std::int64_t number = 0;

  // Throws XmlBlasterError.
  static SessionName parse(std::string_view text) {
    SessionName name;
    auto rest = text::trim(text);
    if (skip_prefix(rest, "/node/")) name.node = take_until(rest, '/');
    skip_prefix(rest, "client/");
    name.login = take_until(rest, '/');
    skip_prefix(rest, "session/");
    const auto number = rest.empty() ? 0 : text::number<std::int64_t>(rest);
    if (!number || name.login.empty() || text.size() > kMaxNameBytes ||
        std::ranges::any_of(name.login, text::is_control)) {
      throw XmlBlasterError{codes::kIllegalArgument,
                            "{} is not a client's name; write client/LOGIN, client/LOGIN/NUMBER or "
                            "/node/NODE/client/LOGIN",
                            cite(text)};
    }
    name.number = *number;
    return name;
  }

  std::string text() const {
    auto name = (node.empty() ? "client/" : "/node/" + node + "/client/") + login;
    return number == 0 ? name : name + '/' + std::to_string(number);
  }

  static void fields(auto& self, auto&& visit) {
    visit(1, "node", self.node);
    visit(2, "login", self.login);
    visit(3, "number", self.number);
  }
};

}  // namespace blaster::xmlblaster
