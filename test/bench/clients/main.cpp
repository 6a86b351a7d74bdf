// One end of a run, through Blaster's C++ client or libnats. drive.py describes the roles.

#include <iostream>
#include <map>

#include "test/bench/clients/library.hpp"
#include "test/bench/clients/traffic.hpp"

namespace blaster::bench_clients {
namespace {

using Arguments = std::map<std::string, std::string>;

bool is_nats(const Arguments& arguments) { return arguments.at("library") == "nats"; }

Traffic traffic_for(const Arguments& arguments) {
  return {std::stoul(arguments.at("topics")), is_nats(arguments) ? '.' : '/',
          arguments.at("payload_end")};
}

std::unique_ptr<Publisher> publisher_for(const Arguments& arguments) {
  const auto make = is_nats(arguments) ? nats_publisher : blaster_publisher;
  return make(arguments.at("url"), arguments.at("confirmed") == "1");
}

// Reading the input flushes the output, to which it is tied.
void take_steps(const Arguments& arguments, const auto& send) {
  auto traffic = traffic_for(arguments);
  const auto step = std::stoul(arguments.at("step"));
  for (std::uint64_t sent = 0; std::cin.get() != EOF;) {
    for (const auto end = sent + step; sent < end; ++sent) {
      send(traffic.topic(sent), traffic.payload(sent));
    }
  }
}

void publish(const Arguments& arguments) {
  const auto publisher = publisher_for(arguments);
  take_steps(arguments,
             [&](const auto& topic, const auto& text) { publisher->publish(topic, text); });
  publisher->finish();
}

void print(const Arguments& arguments) {
  take_steps(arguments, [](const auto& /*topic*/, const auto& text) { std::cout << text << '\n'; });
}

void publish_lines(const Arguments& arguments) {
  const auto topic = traffic_for(arguments).topic(0);
  const auto publisher = publisher_for(arguments);
  std::cin.tie(nullptr);
  for (std::string line; std::getline(std::cin, line);) publisher->publish(topic, line);
  publisher->finish();
}

void report_progress() { std::cout << '.' << std::flush; }

void subscribe(const Arguments& arguments) {
  auto expected = traffic_for(arguments);
  const auto step = std::stoul(arguments.at("step"));
  std::uint64_t received = 0;
  const auto receive = [&](std::string_view topic, std::string_view payload) {
    if (topic != expected.topic(received) || payload != expected.payload(received)) {
      fail_run("in place of message " + std::to_string(received) + " came \"" +
               std::string{payload} + "\" on \"" + std::string{topic} + '"');
    }
    if (++received % step == 0) report_progress();
  };
  const auto make = is_nats(arguments) ? nats_subscriber : blaster_subscriber;
  const auto subscriber = make(arguments.at("url"), receive);
  report_progress();
  std::cin.tie(nullptr);
  std::cin.get();
}

}  // namespace

void fail_run(const std::string& problem) {
  std::cerr << problem << '\n';
  std::_Exit(1);
}

}  // namespace blaster::bench_clients

int main(int count, char** words) {
  using namespace blaster::bench_clients;
  std::ios::sync_with_stdio(false);
  Arguments arguments;
  for (const std::string word : std::vector<char*>{words + 1, words + count}) {
    const auto equals = word.find('=');
    arguments[word.substr(0, equals)] = word.substr(equals + 1);
  }
  const std::map<std::string, void (*)(const Arguments&)> roles{
      {"publish", publish}, {"print", print}, {"lines", publish_lines}, {"subscribe", subscribe}};
  try {
    roles.at(arguments.at("role"))(arguments);
  } catch (const std::out_of_range&) {
    fail_run("an argument is missing or unknown; see test/bench/clients/drive.py");
  } catch (const std::exception& problem) {
    fail_run(problem.what());
  }
}
