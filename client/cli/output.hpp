#pragma once

// Results go to standard output, and all else to standard error. On a terminal, no byte from a
// message can act as a control sequence; into a pipe or file, payloads go as they are.

#include "client/cli/command.hpp"
#include "client/wire/reply.hpp"

namespace blaster::cli {

bool output_is_terminal();

// One line for the user. From any thread.
void tell(const std::string& text);

void print_json(const Reply& reply);
void print_json(const Event& event);
void print_reply(const Invocation& invocation, const Reply& reply);
// Into a pipe or file, exactly these bytes.
void print_payload(std::string_view payload);
void print_message(const Invocation& invocation, const Event& message);

// Throws if anything could not be written.
void flush_output();

}  // namespace blaster::cli
