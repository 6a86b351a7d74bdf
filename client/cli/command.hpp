#pragma once

// The command line, described once: parsing, --help and shell completion all work from this.

#include <functional>

#include "client/options.hpp"
#include "client/wire/request.hpp"

namespace blaster::cli {

enum class Exit {
  ok,
  failed,
  usage,
  unavailable,
  not_found,
  denied,
  unconfirmed,
  not_elected,
  unfinished
};

// What `token` signs.
struct Claims {
  std::string user;
  client::Millis ttl = std::chrono::hours{1};
  std::string issuer;
  std::string audience;
  Names read;
  Names write;
};

// What the command line asks for.
struct Invocation {
  client::Options options;
  std::optional<std::string> domain;
  bool json = false;
  Request request;

  std::string file;
  std::optional<std::string> lines;  // A file of payloads.
  std::optional<std::int64_t> count;
  bool unconfirmed = false;
  bool raw = false;
  bool topics = false;
  bool remove = false;
  std::int64_t jobs = 1;
  std::optional<client::Millis> retry_delay;
  bool keeps_results = false;
  std::optional<std::int64_t> snooze_status;
  std::optional<std::int64_t> dead_status;
  std::string token_file;
  Claims claims;
  std::optional<Scalar> from;
  std::optional<Scalar> to;
  Names program;
};

// Throws client::Failure if the word will not do.
using Setter = std::function<void(Invocation&, const std::string& word)>;

struct Option {
  std::string name;   // With its dashes.
  std::string value;  // What --help calls its value; empty if it takes none.
  std::string help;
  Setter set;
  bool repeats = false;
};

// A word that is not an option. The name tells how many: `A`, `[A]`, `A...`, or `-- A...`.
struct Operand {
  std::string name;
  Setter set;
};

struct Command {
  std::string name;
  std::string alias;
  std::string group;
  std::string summary;
  std::string details;  // Ends with an example.
  Op op{};
  std::vector<Operand> operands;
  std::vector<Option> options;
  std::function<Exit(Invocation&)> run;
};

const std::vector<Command>& commands();
const std::vector<Option>& common_options();

[[noreturn]] inline void usage_error(const std::string& message) {
  throw client::Failure{{Code::bad_request, message}};
}

// Fills in `invocation`. Null if there is nothing to run, as after --help.
const Command* parse(const Names& words, Invocation& invocation);

}  // namespace blaster::cli
