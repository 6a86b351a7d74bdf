// The commands that make a request and print the reply.

#include <fcntl.h>
#include <unistd.h>

#include <condition_variable>
#include <iostream>
#include <mutex>
#include <sstream>

#include "client/cli/actions.hpp"
#include "client/cli/output.hpp"
#include "client/cli/whole_file.hpp"
#include "client/worker.hpp"

namespace blaster::cli {
namespace {

void for_each_page(Invocation& invocation, const std::function<void(const Reply&)>& use) {
  client::Client node{log_in(invocation)};
  for (auto request = invocation.request;;) {
    const auto reply = node.call(request);
    use(reply);
    if (reply.next.value_or("").empty()) return;
    if (request.limit) return tell("there are more; go on with --page '" + *reply.next + "'");
    request.page = *reply.next;
  }
}

}  // namespace

std::optional<std::string> ask_secret(const std::string& prompt) {
  // Without a terminal, getpass would read the payload from standard input.
  const int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
  if (terminal < 0) return {};
  close(terminal);
  const char* secret = getpass(prompt.c_str());
  return secret == nullptr ? "" : secret;
}

const client::Options& log_in(Invocation& invocation) {
  auto& options = invocation.options;
  if (options.user.empty() || !options.password.empty()) return options;
  try {
    client::Client{options}.call(client::Ping{});
  } catch (const client::Failure& failure) {
    if (failure.code() != Code::unauthenticated) {
      if (options.wait_for_node) return options;
      throw;
    }
    const auto password = ask_secret("Password for " + options.user + ": ");
    if (!password) {
      throw client::Failure{
          {Code::unauthenticated, "the node wants a password; set BLASTER_PASSWORD"}};
    }
    options.password = *password;
  }
  return options;
}

void wait_for_signal() {
  const auto stop = client::stop_on_signals();
  flush_output();
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait(lock, stop, [] { return false; });
}

Exit run_call(Invocation& invocation) {
  for_each_page(invocation, [&](const Reply& reply) { print_reply(invocation, reply); });
  return Exit::ok;
}

// A lease taken over a WebSocket would end with this command.
Exit run_over_http(Invocation& invocation) {
  const auto& options = log_in(invocation);
  if (options.wait_for_node) client::Client{options}.call(client::Ping{});
  const auto reply = client::call_over_http(options, invocation.request);
  print_reply(invocation, reply);
  const bool lost = !invocation.request.candidate.empty() && !reply.elected.value_or(false);
  return lost ? Exit::not_elected : Exit::ok;
}

Exit run_get(Invocation& invocation) {
  const auto& request = invocation.request;
  const bool exact =
      !request.topic.empty() && request.topic.find_first_of("+#") == std::string::npos;
  const bool plain = !output_is_terminal() && !invocation.topics && !request.history;
  std::size_t values = 0;
  for_each_page(invocation, [&](const Reply& reply) {
    values += reply.messages ? reply.messages->size() : 0;
    invocation.raw |= exact && plain && values == 1 && !reply.next;
    if (reply.stale.value_or(false)) tell("the master is out of reach, so this may be out of date");
    print_reply(invocation, reply);
  });
  if (values > 0 || !exact) return Exit::ok;
  tell("the topic " + request.topic + " has no value");
  return Exit::not_found;
}

Exit run_query(Invocation& invocation) {
  if (invocation.from || invocation.to) {
    auto& where = *invocation.request.where;
    if (where.kind != Where::Kind::set || where.from || where.to) {
      usage_error("--from and --to go with a set's name; put them into the JSON instead");
    }
    where.from = invocation.from;
    where.to = invocation.to;
  }
  return run_call(invocation);
}

Exit run_register(Invocation& invocation) {
  if (!invocation.request.ephemeral) return run_call(invocation);
  client::Client node{log_in(invocation)};
  const auto reply = node.call(invocation.request);
  print_reply(invocation, reply);
  wait_for_signal();
  return Exit::ok;
}

Exit run_unsubscribe(Invocation& invocation) {
  invocation.request.domain = invocation.domain.value_or("");
  return run_call(invocation);
}

Exit run_pause(Invocation& invocation) {
  invocation.request.paused = true;
  return run_call(invocation);
}

Exit run_resume(Invocation& invocation) {
  invocation.request.paused = false;
  return run_call(invocation);
}

Exit run_schedule(Invocation& invocation) {
  if (!invocation.request.data) invocation.request.data = "";
  return run_call(invocation);
}

// Standard output gets nothing but a result, so that no script takes a state for one.
Exit run_result(Invocation& invocation) {
  const auto reply = client::Client{log_in(invocation)}.call(invocation.request);
  if (invocation.json || reply.data) print_reply(invocation, reply);
  if (reply.state == "done") return Exit::ok;
  std::ostringstream text;
  text << "the job is " << reply.state.value_or("");
  if (const auto& progress = reply.progress) {
    text << "; progress: ";
    progress->number ? text << *progress->number : text << progress->text.value_or("");
  }
  if (reply.reason) text << "; it failed with: " << *reply.reason;
  tell(text.str());
  return reply.state == "dead" ? Exit::failed : Exit::unfinished;
}

Exit run_backup(Invocation& invocation) {
  if (invocation.file == "-") {
    if (output_is_terminal()) usage_error("a backup is not for a terminal; name a file");
    client::fetch_backup(log_in(invocation), [](std::string_view piece) {
      std::cout << piece;
      flush_output();
    });
    return Exit::ok;
  }
  const auto& options = log_in(invocation);
  WholeFile file{invocation.file};
  client::fetch_backup(options, [&](std::string_view piece) { file.write(piece); });
  file.commit();
  return Exit::ok;
}

}  // namespace blaster::cli
