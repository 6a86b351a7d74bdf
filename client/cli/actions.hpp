#pragma once

// What the commands do.

#include "client/cli/command.hpp"

namespace blaster::cli {

// The options, with a password asked for on the terminal if the node turns out to want one.
const client::Options& log_in(Invocation& invocation);

// Reads a line from the terminal without showing it. Empty if there is no terminal.
std::optional<std::string> ask_secret(const std::string& prompt);

void wait_for_signal();

Exit run_call(Invocation& invocation);  // Follows `next` to the last page.
Exit run_over_http(Invocation& invocation);
Exit run_write(Invocation& invocation);  // One payload, or a file of them.
Exit run_get(Invocation& invocation);
Exit run_query(Invocation& invocation);
Exit run_register(Invocation& invocation);
Exit run_listen(Invocation& invocation);
Exit run_unsubscribe(Invocation& invocation);
Exit run_serve(Invocation& invocation);
Exit run_pause(Invocation& invocation);
Exit run_resume(Invocation& invocation);
Exit run_schedule(Invocation& invocation);
Exit run_result(Invocation& invocation);
Exit run_work(Invocation& invocation);
Exit run_token(Invocation& invocation);
Exit run_passwd(Invocation& invocation);
Exit run_backup(Invocation& invocation);
Exit run_completion(Invocation& invocation);

}  // namespace blaster::cli
