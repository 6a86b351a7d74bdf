#pragma once

#include "broker/link/node_context.hpp"
#include "client/wire/reply.hpp"

namespace blaster {

Reply hello_reply(const NodeContext& node);

// It names only the domains that the user has some right to, unless the user is an admin.
Reply status_reply(const NodeContext& node, const std::string& user);

}  // namespace blaster
