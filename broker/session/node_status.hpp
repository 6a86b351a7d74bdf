#pragma once

#include "broker/session/session_context.hpp"

namespace blaster {

Reply hello_reply(const SessionContext& node);

// It names only the domains that the user has some right to, unless the user is an admin.
Reply status_reply(const SessionContext& node, const std::string& user);

}  // namespace blaster
