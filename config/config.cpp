#include "config/config.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "config/file.hpp"
#include "config/machine.hpp"
#include "config/machine_store.hpp"
#include "config/reading.hpp"
#include "config/text.hpp"

namespace blaster {
namespace {

using namespace loading;
using Action = Invocation::Action;

struct CommandLine {
  Action action = Action::run;
  Names files;
  Headers settings;
};

std::optional<Action> action_named(std::string_view flag) {
  if (flag == "check") return Action::check;
  if (flag == "help" || flag == "h" || flag == "?") return Action::help;
  if (flag == "version") return Action::version;
  return std::nullopt;
}

// Any key is a flag, and the next argument is its value even if that starts with a dash.
Result<CommandLine> parse_command_line(const Names& arguments) {
  CommandLine line;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    std::string_view flag = arguments[i];
    if (!flag.starts_with('-') || flag.find_first_not_of('-') == std::string_view::npos) {
      // Not quoted, since it may be a password.
      return Error{
          Code::bad_request,
          fmt::format("argument {} is not a flag; write -KEY VALUE, or -propertyFile FILE", i + 1)};
    }
    flag.remove_prefix(flag.starts_with("--") ? 2 : 1);
    if (const auto action = action_named(flag)) {
      line.action = *action;
      if (*action == Action::check) continue;
      break;
    }
    const std::size_t equals = flag.find('=');
    if (equals == std::string_view::npos && ++i == arguments.size()) {
      return Error{Code::bad_request,
                   fmt::format("-{0} has no value; write -{0} VALUE, or see -help", flag)};
    }
    Header setting{std::string{flag.substr(0, equals)}, equals == std::string_view::npos
                                                            ? arguments[i]
                                                            : std::string{flag.substr(equals + 1)}};
    if (setting.name == "propertyFile") {
      line.files.push_back(std::move(setting.value));
    } else {
      line.settings.push_back(std::move(setting));
    }
  }
  return line;
}

// In the working folder, or else the home folder.
std::optional<std::string> locate(const std::string& name) {
  std::error_code ignored;
  if (std::filesystem::exists(name, ignored)) return name;
  const auto home = home_folder();
  if (!home) return std::nullopt;
  const auto path = std::filesystem::path{*home} / name;
  return std::filesystem::exists(path, ignored) ? std::optional{path.string()} : std::nullopt;
}

Fault add_files(Properties& properties, const Names& named) {
  Names paths;
  if (auto base = locate("xmlBlaster.properties")) paths.push_back(std::move(*base));
  for (const std::string& name : named) paths.push_back(locate(name).value_or(name));
  for (const std::string& path : paths) {
    const auto text = read_settings_file(path);
    if (!text) return text.error();
    if (auto fault = properties.add_file(*text, path)) return fault;
  }
  return std::nullopt;
}

Fault check_files_readable(const Reading& reading) {
  const Config& config = reading.draft.config;
  for (const auto& [setting, path] : Headers{{"security/htpasswd", config.security.htpasswd},
                                             {"security/jwt/keys", config.security.jwt.keys},
                                             {"tls/cert", config.tls.cert},
                                             {"tls/key", config.tls.key},
                                             {"tls/ca", config.tls.ca}}) {
    if (path.empty() || access(path.c_str(), R_OK) == 0) continue;
    const std::string cause = std::generic_category().message(errno);
    // A key pasted in place of its path is not repeated.
    return reading.origin(setting)->error(
        fmt::format("cannot read {}: {}; give the path of a file that this user may read",
                    text::contains(path, "-----") ? "it" : path, cause));
  }
  return std::nullopt;
}

Fault read_with_flags(Reading& reading, const CommandLine& line) {
  for (const Header& setting : line.settings)
    reading.properties.add_flag(setting.name, setting.value);
  return read_config(reading);
}

// Messages quote keys and values, and end up on terminals and in logs.
std::string without_controls(std::string message) {
  std::replace_if(message.begin(), message.end(), text::is_control, '?');
  return message;
}

Result<Config> outcome(Reading& reading, const Fault& fault) {
  if (fault) return Error{fault->code, without_controls(fault->message)};
  for (std::string& notice : reading.draft.config.notices) notice = without_controls(notice);
  return std::move(reading.draft.config);
}

}  // namespace

Result<Invocation> load_invocation(const Names& arguments) {
  const auto line = parse_command_line(arguments);
  if (!line) return line.error();
  if (line->action == Action::help || line->action == Action::version)
    return Invocation{line->action};
  Reading reading;
  Fault fault = add_files(reading.properties, line->files);
  if (!fault) fault = read_with_flags(reading, *line);
  if (!fault) fault = check_files_readable(reading);
  if (!fault) find_machine_store(reading.draft.config);
  auto config = outcome(reading, fault);
  if (!config) return config.error();
  return Invocation{line->action, std::move(*config)};
}

Result<Config> parse_config(std::string_view text, const std::string& source, const Names& flags) {
  const auto line = parse_command_line(flags);
  if (!line) return line.error();
  Reading reading;
  Fault fault = reading.properties.add_file(text, source);
  if (!fault) fault = read_with_flags(reading, *line);
  return outcome(reading, fault);
}

std::string usage() {
  std::string text =
      "Usage: blasterd [-propertyFile FILE] [-KEY VALUE]...   run a node\n"
      "       blasterd -check [...]                           validate, and print the routes\n"
      "       blasterd -help | -version\n"
      "\n"
      "Settings come from xmlBlaster.properties in the working or else the home folder, then from\n"
      "FILE, then from flags; the last wins. SIGHUP reads the files again. With their "
      "defaults:\n\n";
  Draft defaults;
  for (const Setting& setting : settings_of(defaults)) {
    const std::string value = setting.show();
    text += fmt::format("  -{}{}{}\n      {}\n", setting.key, value.empty() ? "" : " ", value,
                        setting.meaning);
  }
  return text;
}

}  // namespace blaster
