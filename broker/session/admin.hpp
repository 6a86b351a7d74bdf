#pragma once

#include "broker/session/common/session_context.hpp"

namespace blaster {

// `disconnect`, and a `list` of connections or sessions. They concern this node alone.
bool is_about_clients(const Request& request);
Reply administer_clients(SessionContext& node, const Caller& caller, const Request& request);

}  // namespace blaster
