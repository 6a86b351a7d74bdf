#include "broker/gateway/xmlblaster/session_name.hpp"

#include <algorithm>

#include "broker/gateway/xmlblaster/error.hpp"
#include "broker/gateway/xmlblaster/markup.hpp"
#include "config/text.hpp"

namespace blaster::xmlblaster {
namespace {

bool skip_prefix(std::string_view& rest, std::string_view prefix) {
  if (!rest.starts_with(prefix)) return false;
  rest.remove_prefix(prefix.size());
  return true;
}

std::string_view take_level(std::string_view& rest) {
  const auto level = rest.substr(0, rest.find('/'));
  rest.remove_prefix(std::min(level.size() + 1, rest.size()));
  return level;
}

}  // namespace

SessionName SessionName::parse(std::string_view text) {
  SessionName name;
  auto rest = text::trim(text);
  if (skip_prefix(rest, "/node/")) name.node = take_level(rest);
  skip_prefix(rest, "client/");
  name.login = take_level(rest);
  skip_prefix(rest, "session/");
  const auto number = rest.empty() ? 0 : to_integer(rest);
  if (!number || name.login.empty() || text.size() > kMaxNameBytes ||
      std::any_of(name.login.begin(), name.login.end(), text::is_control)) {
    throw XmlBlasterError{codes::kIllegalArgument,
                          cite(text) +
                              " is not a client's name; write client/LOGIN, client/LOGIN/NUMBER "
                              "or /node/NODE/client/LOGIN"};
  }
  name.number = *number;
  return name;
}

std::string SessionName::text() const {
  auto name = (node.empty() ? "client/" : "/node/" + node + "/client/") + login;
  return number == 0 ? name : name + '/' + std::to_string(number);
}

}  // namespace blaster::xmlblaster
