#include <CLI/CLI.hpp>

#include "client/cli/command.hpp"
#include "client/wire/text.hpp"

namespace blaster::cli {
namespace {

constexpr const char* kFooter = R"(Examples:
  blaster sub 'scores/#'
  blaster pub scores/final 'We win'
  blaster enqueue encode holiday.mp4 --priority 9
  blaster work encode -- ./encode.sh

`blaster COMMAND --help` tells more. Options may come before or after the command. The password is
taken from BLASTER_PASSWORD, or asked for, and a token from BLASTER_TOKEN. A TIME is like 250ms,
30s, 5m, 2h or 1d; a bare number means milliseconds.

Exit status: 0 done, 1 refused or failed, 2 bad usage or request, 3 no node or master in reach (not
done), 4 not found, 5 login or permission refused, 6 not confirmed (perhaps done), 7 not elected,
8 the job is not finished.)";

std::string usage_of(const Command& command) {
  auto usage = "blaster " + command.name + " [OPTIONS]";
  for (const auto& operand : command.operands) usage += ' ' + operand.name;
  return usage;
}

class Help : public CLI::Formatter {
 public:
  explicit Help(std::string usage) : usage_{std::move(usage)} { column_width(28); }

  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return "Usage: " + usage_ + '\n';
  }

 private:
  std::string usage_;
};

void add_option(CLI::App& app, const Option& option, const char* group, Invocation& invocation) {
  const auto set = [&](const std::string& word) {
    try {
      option.set(invocation, word);
    } catch (const client::Failure& failure) {
      usage_error(option.name + ": " + failure.what());
    }
  };
  if (option.value.empty()) {
    app.add_flag_callback(
           option.name, [set] { set(""); }, option.help)
        ->group(group);
    return;
  }
  const CLI::callback_t set_each = [set](const CLI::results_t& words) {
    std::for_each(words.begin(), words.end(), set);
    return true;
  };
  auto* added = app.add_option(option.name, set_each, option.help);
  added->type_name(option.value)->group(group);
  if (option.repeats) added->take_all();
}

std::string hint_for(const std::string& word, const std::vector<std::string_view>& names) {
  const auto meant = near_miss(word, names);
  return meant.empty() ? "" : "did you mean " + std::string{meant} + "? ";
}

void refuse_unknown_options(const Command* command, const Names& words) {
  for (const auto& word : words) {
    if (word.size() < 2 || word[0] != '-' || (word[1] >= '0' && word[1] <= '9')) continue;
    std::vector<std::string_view> names;
    for (const auto& option : common_options()) names.push_back(option.name);
    if (command != nullptr) {
      for (const auto& option : command->options) names.push_back(option.name);
    }
    const auto name = word.substr(0, word.find('='));
    usage_error("there is no option " + name + " here; " + hint_for(name, names) +
                "See --help, and put -- before a word that only looks like an option");
  }
}

[[noreturn]] void refuse_command(const Names& words) {
  if (words.empty()) usage_error("no command is given; see blaster --help");
  std::vector<std::string_view> names;
  for (const auto& command : commands()) names.push_back(command.name);
  usage_error("there is no command \"" + words[0] + "\"; " + hint_for(words[0], names) +
              "See blaster --help");
}

// CLI11 would take a word such as [1,2] for a list, so operands are handed out here.
void set_operands(const Command& command, Names words, const Names& after_dashes,
                  Invocation& invocation) {
  const auto wrong = [&](const std::string& what) {
    usage_error(what + "; usage: " + usage_of(command));
  };
  const bool has_tail = !command.operands.empty() && command.operands.back().name.starts_with("--");
  if (!has_tail) words.insert(words.end(), after_dashes.begin(), after_dashes.end());
  auto word = words.cbegin();
  auto end = words.cend();
  for (const auto& operand : command.operands) {
    if (operand.name.starts_with("--")) {
      word = after_dashes.begin();
      end = after_dashes.end();
    }
    if (word == end && !operand.name.starts_with('[')) wrong(operand.name + " is missing");
    while (word != end) {
      operand.set(invocation, *word++);
      if (!operand.name.ends_with("...")) break;
    }
  }
  if (word != end) wrong('"' + *word + "\" is one word too many (quote text that has spaces)");
}

}  // namespace

const Command* parse(const Names& words, Invocation& invocation) {
  CLI::App app{"Publishes, subscribes and works on queues at a Blaster node.", "blaster"};
  app.allow_extras()->require_subcommand(0, 1);
  app.set_version_flag("--version", "blaster " BLASTER_VERSION, "Print the version and exit");
  for (const auto& command : commands()) {
    auto* sub = app.add_subcommand(command.name, command.summary);
    if (!command.alias.empty()) sub->alias(command.alias);
    sub->group(command.group)->footer(command.details);
    sub->formatter(std::make_shared<Help>(usage_of(command)));
    for (const auto& option : command.options) add_option(*sub, option, "Options", invocation);
    for (const auto& option : common_options())
      add_option(*sub, option, "Common options", invocation);
  }
  for (const auto& option : common_options()) add_option(app, option, "Options", invocation);
  app.footer(kFooter)->formatter(std::make_shared<Help>("blaster [OPTIONS] COMMAND ..."));

  const auto dashes = std::find(words.begin(), words.end(), "--");
  try {
    app.parse(Names{std::make_reverse_iterator(dashes), words.rend()});
  } catch (const CLI::Success& request) {
    app.exit(request);
    return nullptr;
  } catch (const CLI::ParseError& problem) {
    usage_error(std::string{problem.what()} + "; see --help");
  }
  const auto strays = app.remaining();
  refuse_unknown_options(nullptr, strays);
  if (!strays.empty() || app.get_subcommands().empty()) refuse_command(strays);

  const auto* sub = app.get_subcommands().front();
  const auto& command = *std::find_if(commands().begin(), commands().end(),
                                      [&](const auto& one) { return one.name == sub->get_name(); });
  refuse_unknown_options(&command, sub->remaining());
  invocation.request.op = command.op;
  set_operands(command, sub->remaining(),
               {dashes == words.end() ? dashes : dashes + 1, words.end()}, invocation);
  return &command;
}

}  // namespace blaster::cli
