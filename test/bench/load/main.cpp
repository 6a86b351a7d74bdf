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

Options read_options(std::span<char*> arguments) {
  Options it;
  const std::map<std::string_view, std::string*> texts{{"work", &it.work},
                                                       {"protocol", &it.protocol},
                                                       {"sender_protocol", &it.sender_protocol},
                                                       {"ca", &it.ca},
                                                       {"domain", &it.domain}};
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
      {"witness_port", &it.witness_port},
      {"senders", &it.senders},
      {"subscribers", &it.subscribers},
      {"topics", &it.topics},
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
  if (it.window == 0 || it.per_frame == 0 || it.senders == 0 || it.subscribers == 0 ||
      it.topics == 0) {
    throw std::runtime_error{"window, per_frame, senders, subscribers and topics must be above 0"};
  }
  if (it.senders > 1 && (it.mixed || it.plain || !(it.confirmed || it.persistent))) {
    throw std::runtime_error{"several senders need confirmed=1, and neither mixed nor plain"};
  }
  if (it.mixed && it.work != "stream") throw std::runtime_error{"mixed needs work=stream"};
  if (it.sender_protocol.empty()) it.sender_protocol = it.protocol;
  if (it.receiver_port == 0) it.receiver_port = it.port;
  return it;
}

void run(const Options& options) {
  if (options.work == "stream") return run_stream(options);
  if (options.work == "jobs") return run_jobs(options);
  if (options.work == "idle") return run_idle(options);
  throw std::runtime_error{"say work=stream, work=jobs or work=idle"};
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
