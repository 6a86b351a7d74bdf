// The commands that subscribe.

#include <map>

#include "client/cli/actions.hpp"
#include "client/cli/output.hpp"
#include "client/cli/program.hpp"
#include "client/worker.hpp"

namespace blaster::cli {
namespace {

// A message counts as handled only once it has left this process.
class Handled {
 public:
  Handled(client::Client& node, client::Subscription& events) : node_{node}, events_{events} {}

  void add(Event event) {
    if (!event.receipt.empty()) {
      receipts_.push_back(std::move(event.receipt));
    } else if (client::marks_position(event)) {
      last_[event.log] = std::move(event);
    }
    if (++unreported_ >= 500) report();
  }

  void report() {
    flush_output();
    unreported_ = 0;
    for (const auto& entry : std::exchange(last_, {})) events_.ack(entry.second);
    if (receipts_.empty()) return;
    try {
      node_.call(client::Done{.receipts = std::exchange(receipts_, {})});
    } catch (const client::Failure& failure) {
      tell(std::string{"messages may come again: "} + failure.what());
    }
  }

 private:
  client::Client& node_;
  client::Subscription& events_;
  std::map<std::string, Event> last_;  // By log.
  Names receipts_;
  std::size_t unreported_ = 0;
};

void print_event(const Invocation& invocation, const Event& event) {
  if (event.kind == Event::Kind::gap) {
    tell("some messages of the domain \"" + event.domain +
         (event.seq > 0 ? "\" are no longer held, and were missed" : "\" may have been missed"));
  }
  if (invocation.json) return print_json(event);
  if (event.kind == Event::Kind::erased || event.erased) {
    tell(event.topic + " was erased");
  } else if (event.kind != Event::Kind::gap) {
    print_message(invocation, event);
  }
}

// The command knows the default domain as the one that is not named.
void name_domain_of_durable(Request& request) {
  if (!request.durable.empty() && !request.domain) request.domain = "";
}

void answer(client::Client& node, const Program& program, const Event& request) {
  auto variables = payload_variables(request.content_type, request.headers);
  variables["BLASTER_TOPIC"] = request.topic;
  KeptOutput output{node.max_payload_bytes()};
  const auto running = program.start(std::move(variables), request.data, &output);
  running.watch([&] { return output.has_overflowed(); });
  const auto status = running.take_status();
  try {
    if (output.has_overflowed()) throw std::runtime_error{output.overflow_message()};
    if (status != 0) throw std::runtime_error{program.ending(status)};
    node.call(client::Respond{.to = request.reply_to, .data = output.read()});
  } catch (const std::runtime_error& problem) {
    tell("a request on " + request.topic + " gets no answer: " + problem.what());
  }
}

}  // namespace

Exit run_listen(Invocation& invocation) {
  name_domain_of_durable(invocation.request);
  client::Client node{log_in(invocation)};
  auto events = node.subscribe(invocation.request);
  const auto stop = client::stop_on_signals();
  Handled handled{node, events};
  bool warned = false;
  for (std::int64_t messages = 0; messages != invocation.count && !stop.stop_requested();) {
    auto event = events.next(client::Millis{});
    if (!event) {
      handled.report();
      event = events.next(std::chrono::hours{1}, stop);
    }
    if (!event) continue;
    if (event->stale && !std::exchange(warned, true)) {
      tell("the master is out of reach, so the first values may be out of date");
    }
    print_event(invocation, *event);
    if (event->kind == Event::Kind::message) ++messages;
    handled.add(std::move(*event));
  }
  handled.report();
  events.close();
  return Exit::ok;
}

Exit run_serve(Invocation& invocation) {
  const Program program{invocation.program};
  invocation.request.initial = false;
  client::Client node{log_in(invocation)};
  auto events = node.subscribe(invocation.request);
  const auto stop = client::stop_on_signals();
  for (std::int64_t requests = 0; requests != invocation.count && !stop.stop_requested();) {
    const auto event = events.next(std::chrono::hours{1}, stop);
    if (!event || event->reply_to.empty()) continue;
    answer(node, program, *event);
    ++requests;
  }
  return Exit::ok;
}

}  // namespace blaster::cli
