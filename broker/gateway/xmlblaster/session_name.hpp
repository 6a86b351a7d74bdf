#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace blaster::xmlblaster {

// `[/node/NODE/]client/LOGIN[/[session/]N]`, or `LOGIN[/N]`.
struct SessionName {
  std::string node;
  std::string login;
  // 0 stands for all the login's sessions. Clients choose positive numbers, and nodes negative.
  std::int64_t number = 0;

  static SessionName parse(std::string_view text);  // Throws XmlBlasterError.
  std::string text() const;

  static void fields(auto& self, auto&& visit) {
    visit(1, "node", self.node);
    visit(2, "login", self.login);
    visit(3, "number", self.number);
  }
};

}  // namespace blaster::xmlblaster
