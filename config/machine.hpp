#pragma once

// What defaults and variables take from the machine.

#include <optional>
#include <string>

namespace blaster::loading {

std::optional<std::string> environment(const std::string& name);
std::optional<std::string> home_folder();
std::optional<std::string> state_folder();  // XDG's.
std::string working_folder();
std::string host_name();

}  // namespace blaster::loading
