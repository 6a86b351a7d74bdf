#include <algorithm>
#include <iostream>

#include "client/cli/command.hpp"
#include "client/cli/output.hpp"
#include "client/cli/words.hpp"
#include "client/wire/json.hpp"
#include "client/wire/op_fields.hpp"

namespace blaster::cli {
namespace {

Exit exit_for(Code code) {
  switch (code) {
    case Code::bad_request:
      return Exit::usage;
    case Code::unauthenticated:
    case Code::forbidden:
      return Exit::denied;
    case Code::not_found:
      return Exit::not_found;
    case Code::unavailable:
      return Exit::unavailable;
    case Code::timeout:
      return Exit::unconfirmed;
    default:
      return Exit::failed;
  }
}

// Options come before the environment, and there a token before a user.
void choose_login(Invocation& invocation) {
  auto& options = invocation.options;
  if (const auto& path = invocation.token_file; !path.empty()) {
    if (!options.user.empty()) usage_error("a token names its user; drop --user or --token-file");
    first_line_of(path);
    options.token_source = [path] { return first_line_of(path); };
    return;
  }
  if (options.user.empty()) options.token = from_environment("BLASTER_TOKEN");
  if (options.user.empty() && options.token.empty())
    options.user = from_environment("BLASTER_USER");
  if (!options.user.empty()) options.password = from_environment("BLASTER_PASSWORD");
}

void fill_in_defaults(Invocation& invocation) {
  auto& options = invocation.options;
  if (options.urls.empty()) {
    const auto urls = from_environment("BLASTER_URL");
    for (const auto url : split_names(urls, ",")) options.urls.emplace_back(url);
  }
  if (options.urls.empty()) options.urls = client::Options{}.urls;
  choose_login(invocation);
  options.connect_timeout = std::min(options.connect_timeout, options.timeout);
  options.on_notice = tell;
  const auto fields = fields_of(invocation.request.op);
  if (std::count(fields.begin(), fields.end(), "domain") > 0) {
    invocation.request.domain = invocation.domain;
  }
  // With no certificate to go with it, --key can only be a job's.
  const bool takes_key = std::count(fields.begin(), fields.end(), "key") > 0;
  if (takes_key && options.cert_file.empty() && invocation.request.key.empty()) {
    invocation.request.key = std::exchange(options.key_file, {});
  }
}

Exit run(const Names& words) {
  Invocation invocation{.options = {.urls = {}, .timeout = std::chrono::seconds{15}}};
  try {
    auto status = Exit::ok;
    if (const auto* command = parse(words, invocation)) {
      fill_in_defaults(invocation);
      status = command->run(invocation);
    }
    flush_output();
    return status;
  } catch (const client::Failure& failure) {
    if (invocation.json) print_json(refusal({failure.code(), failure.what()}));
    tell(failure.what());
    return exit_for(failure.code());
  } catch (const std::exception& problem) {
    tell(problem.what());
    return Exit::failed;
  }
}

}  // namespace
}  // namespace blaster::cli

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);
  return static_cast<int>(blaster::cli::run({argv + 1, argv + argc}));
}
