#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>

#include "broker/node/node.hpp"
#include "broker/routing/router.hpp"

namespace blaster {
namespace {

int complain(const Error& error) {
  fmt::print(stderr, "blasterd: {}\n", error.message);
  return EXIT_FAILURE;
}

int check(const Config& config) {
  if (const auto credentials = Credentials::load(config); !credentials) {
    return complain(credentials.error());
  }
  for (const auto& notice : config.notices) fmt::print("note: {}\n", notice);
  fmt::print("{}", Router{config.node_id, config.topology}.describe());
  return EXIT_SUCCESS;
}

void prepare_process() {
  umask(S_IRWXG | S_IRWXO);
  // A closed log pipe, or a limit on file size, is an error for the call that meets it.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

int serve(const Config& config, const Names& arguments) {
  prepare_process();
  ProcessHost host{config};
  Node node{host, arguments};
  try {
    const auto fault = node.run(config);
    if (!fault) return EXIT_SUCCESS;
    host.log(Severity::error, fault->message);
    return EXIT_FAILURE;
  } catch (const Damaged& damage) {
    host.log(Severity::error,
             fmt::format("the store is damaged: {}. It has been left as it is; restore a backup, "
                         "or move {} aside to start empty",
                         damage.what(), config.store_dir));
  } catch (const std::exception& failure) {
    host.log(Severity::error, fmt::format("cannot go on: {}", failure.what()));
  }
  // The core was stopped in mid-step, so none of it may run again, not even a destructor.
  std::_Exit(EXIT_FAILURE);
}

int run(const Names& arguments) {
  const auto invocation = load_invocation(arguments);
  if (!invocation) return complain(invocation.error());
  switch (invocation->action) {
    case Invocation::Action::help:
      fmt::print("{}", usage());
      return EXIT_SUCCESS;
    case Invocation::Action::version:
      fmt::print("blasterd {}\n", BLASTER_VERSION);
      return EXIT_SUCCESS;
    case Invocation::Action::check:
      return check(invocation->config);
    case Invocation::Action::run:
      break;
  }
  return serve(invocation->config, arguments);
}

}  // namespace
}  // namespace blaster

int main(int argc, char** argv) { return blaster::run({argv + 1, argv + argc}); }
