#include <iostream>

#include "client/cli/actions.hpp"

namespace blaster::cli {
namespace {

std::string option_names(const std::vector<Option>& options) {
  std::string names;
  for (const auto& option : options) names += option.name + ' ';
  return names;
}

// Sets `choices` from the words before the cursor, which are its arguments. Both shells run it.
void print_choices_function() {
  std::string with_value;
  for (const auto& option : common_options()) {
    if (!option.value.empty()) with_value += (with_value.empty() ? "" : "|") + option.name;
  }
  std::string names;
  std::string cases;
  for (const auto& command : commands()) {
    names += command.name + ' ';
    cases += "    " + command.name + (command.alias.empty() ? "" : '|' + command.alias) +
             ") choices=\"" + option_names(command.options) + "\" ;;\n";
  }
  std::cout << "_blaster_choices() {\n"
               "  while [ $# -gt 0 ]; do\n"
               "    case $1 in\n"
               "      "
            << with_value
            << ") shift; [ $# -gt 0 ] || return ;;\n"
               "      -*) ;;\n"
               "      *) break ;;\n"
               "    esac\n"
               "    shift\n"
               "  done\n"
               "  case ${1-} in\n"
            << cases << "    *) choices=\"" << names
            << "--version \" ;;\n"
               "  esac\n"
               "  case ${1-}:$current in\n"
               "    *:-*) choices=\"${choices}"
            << option_names(common_options())
            << "--help\" ;;\n"
               "    list:*) choices='queues schedules registries elections durables groups "
               "connections sessions' ;;\n"
               "    completion:*) choices='bash zsh' ;;\n"
               "    ?*:*) choices= ;;\n"
               "  esac\n"
               "}\n";
}

// COMP_WORDS would split a URL at its colons.
constexpr const char* kBash = R"sh(_blaster() {
  local choices= current=$2 line=${COMP_LINE:0:COMP_POINT} before
  read -ra before <<< "${line% *}"
  _blaster_choices "${before[@]:1}"
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}
complete -o default -F _blaster blaster
)sh";

constexpr const char* kZsh = R"sh(_blaster() {
  local choices= current=$PREFIX
  _blaster_choices "${(@)words[2,CURRENT-1]}"
  compadd -- ${=choices} || _files
}
if [ "${funcstack[1]}" = _blaster ]; then _blaster; else compdef _blaster blaster; fi
)sh";

}  // namespace

Exit run_completion(Invocation& invocation) {
  const auto& shell = invocation.request.name;
  if (shell != "bash" && shell != "zsh") usage_error("SHELL must be bash or zsh");
  if (shell == "zsh") std::cout << "#compdef blaster\n";
  print_choices_function();
  std::cout << (shell == "zsh" ? kZsh : kBash);
  return Exit::ok;
}

}  // namespace blaster::cli
