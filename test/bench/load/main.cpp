// The one load generator behind test/bench/run.py:
//
//   bench_load work=stream protocol=json port=3412 per_frame=64

#include <csignal>
#include <cstdio>
#include <map>
#include <span>

#include "test/bench/load/text.hpp"
#include "test/bench/load/workloads.hpp"

namespace blaster::bench {
namespace {

// Refuses what would measure something other than was asked for.
void check(const Options& it) {
  const auto require = [](bool holds, const char* rule) {
    if (!holds) throw std::runtime_error{rule};
  };
  const bool answered = it.confirmed || it.persistent;
  const bool full_featured = it.protocol == "json" || it.protocol == "nats";
  require(
      it.window > 0 && it.per_frame > 0 && it.senders > 0 && it.subscribers > 0 && it.topics > 0,
      "window, per_frame, senders, subscribers and topics must be above 0");
  require(!(it.mixed || it.header || it.meta) || (full_featured && it.work == "stream"),
          "mixed, header and meta need work=stream, and protocol=json or protocol=nats");
  require(!answered || full_featured || it.protocol == "bin" || it.protocol.starts_with("mqtt"),
          "confirmed and persistent need protocol=json, bin, nats, mqtt or mqtt-ws");
  require(answered || (it.senders == 1 && it.sender_protocol != "http"),
          "several senders, and HTTP, need confirmed=1 or persistent=1");
  require(it.workers == 1 || (it.workers > 1 && full_featured && !it.plain),
          "several workers need protocol=json or protocol=nats, and rule out plain");
  require((it.members == 0 && it.work != "requests") ||
              (full_featured && it.senders == 1 && it.subscribers == 1 && !answered && !it.mixed &&
               !it.plain),
          "members and work=requests need protocol=json or protocol=nats, and ordinary traffic");
  require(it.senders == 1 || !(it.mixed || it.plain), "several senders rule out mixed and plain");
}

Options read_options(std::span<char*> arguments) {
  Options it;
  const std::map<std::string_view, std::string*> texts{
      {"work", &it.work}, {"protocol", &it.protocol}, {"sender_protocol", &it.sender_protocol},
      {"ca", &it.ca},     {"tokens", &it.tokens},     {"domain", &it.domain}};
  const std::map<std::string_view, std::size_t*> numbers{
      {"port", &it.port},
      {"receiver_port", &it.receiver_port},
      {"replicas", &it.replicas},
      {"warm_millis", &it.warm_millis},
      {"millis", &it.millis},
      {"bytes", &it.bytes},
      {"window", &it.window},
      {"per_frame", &it.per_frame},
      {"persistent", &it.persistent},
      {"confirmed", &it.confirmed},
      {"header", &it.header},
      {"meta", &it.meta},
      {"mixed", &it.mixed},
      {"plain", &it.plain},
      {"world", &it.world},
      {"witness_port", &it.witness_port},
      {"senders", &it.senders},
      {"subscribers", &it.subscribers},
      {"members", &it.members},
      {"ordered", &it.ordered},
      {"topics", &it.topics},
      {"workers", &it.workers},
      {"blocked", &it.blocked},
      {"others", &it.others},
  };
  for (std::string_view value : arguments) {
    const auto name = take_until(value, "=").value_or(value);
    if (texts.contains(name)) {
      *texts.at(name) = value;
    } else if (numbers.contains(name)) {
      *numbers.at(name) = to_number(value);
    } else {
      throw std::runtime_error{"no option " + std::string{name} + "; options.hpp lists them"};
    }
  }
  if (it.sender_protocol.empty()) it.sender_protocol = it.protocol;
  if (it.receiver_port == 0) it.receiver_port = it.port;
  check(it);
  return it;
}

void run(const Options& options) {
  if (options.work == "stream") return run_stream(options);
  if (options.work == "requests") return run_requests(options);
  if (options.work == "jobs") return run_jobs(options);
  if (options.work == "browsers") return run_browsers(options);
  if (options.work == "idle") return run_idle(options);
  throw std::runtime_error{"say work=stream, work=requests, work=jobs, work=browsers or work=idle"};
}

}  // namespace
}  // namespace blaster::bench

int main(int count, char** arguments) {
  std::signal(SIGPIPE, SIG_IGN);
  try {
    blaster::bench::run(blaster::bench::read_options({arguments + 1, arguments + count}));
    return 0;
  } catch (const std::exception& problem) {
    std::fprintf(stderr, "bench_load: %s\n", problem.what());
    return 1;
  }
}
