// The C++ client under test/integration/client_drivers.py, which says what a driver does.

#include <fstream>
#include <iostream>
#include <map>
#include <set>
#include <thread>

#include "client/wire/json.hpp"
#include "client/wire/op_fields.hpp"
#include "client/wire/request_reader.hpp"
#include "client/worker.hpp"

namespace blaster::client {
namespace {

constexpr Millis kDriverPoll{10};

void print_line(const auto& record) {
  static std::mutex mutex;
  std::string line;
  json::append(line, record);
  const std::lock_guard lock{mutex};
  std::fputs((line + '\n').c_str(), stdout);
  std::fflush(stdout);
}

void print_answer(const std::string& id, const auto& get_reply) {
  Reply reply;
  try {
    reply = get_reply();
  } catch (const Failure& failure) {
    reply = refusal({failure.code(), failure.what()});
  }
  reply.id = id;
  print_line(reply);
}

Options driver_options(const Names& words) {
  Options options{.urls = {}};
  for (const auto& word : words) {
    const auto name = word.substr(0, word.find('='));
    const auto value = word.substr(name.size() + 1);
    if (name == "url") options.urls.push_back(value);
    if (name == "ca") options.ca_file = value;
    if (name == "timeout") options.timeout = Millis{std::stoi(value)};
    if (name == "linger") options.linger = Millis{std::stoi(value)};
    if (name == "buffer") options.subscription_bytes = std::stoul(value) * 100;
    if (name != "tokens") continue;
    options.token_source = [value] {
      std::string token;
      std::getline(std::ifstream{value}, token);
      return token;
    };
  }
  return options;
}

WorkerSettings driver_loop(const Names& words) {
  WorkerSettings loop{.lease = Millis{1500}};
  for (const auto& word : words) {
    const auto value = word.substr(word.find('=') + 1);
    if (word.starts_with("lease=")) loop.lease = Millis{std::stoi(value)};
    if (word.starts_with("jobs=")) loop.jobs = std::stoi(value);
  }
  return loop;
}

class Driver {
 public:
  Driver(Options options, WorkerSettings loop)
      : options_{std::move(options)}, loop_{std::move(loop)}, client_{options_} {}

  void obey(Request request) {
    const auto id = request.id;
    if (request.op == Op::ping) slow_may_read_ = true;
    if (request.op == Op::subscribe || request.op == Op::ack || request.op == Op::worker) {
      return print_answer(id, [&] { return obey_locally(request); });
    }
    threads_.emplace_back([id, answer = client_.start(std::move(request))]() mutable {
      print_answer(id, [&] { return answer.get(); });
    });
  }

 private:
  Reply obey_locally(const Request& request) {
    if (request.op == Op::subscribe) {
      auto& events = subscriptions_.emplace(request.sub, client_.subscribe(request)).first->second;
      threads_.emplace_back([this, &events, sub = request.sub](const std::stop_token& stop) {
        relay(events, sub, stop);
      });
    } else if (request.op == Op::ack) {
      const std::lock_guard lock{mutex_};
      const auto oldest = unacked_.extract(unacked_.lower_bound(request.seq));
      subscriptions_.at(request.sub).ack(oldest.mapped());
    } else {
      threads_.emplace_back([this, queue = request.queue](const std::stop_token& stop) {
        std::stop_source own;
        const std::stop_callback forward{stop, [&] { own.request_stop(); }};
        const auto work = [&](const Task& task) {
          if (task.data == "stop") own.request_stop();
          return perform(task);
        };
        auto settings = loop_;
        settings.queues = {queue};
        run_worker(options_, settings, work, own.get_token());
      });
    }
    return {};
  }

  void relay(Subscription& events, const std::string& sub, const std::stop_token& stop) try {
    while (sub == "slow" && !slow_may_read_ && !stop.stop_requested()) {
      std::this_thread::sleep_for(kDriverPoll);
    }
    while (auto event = events.next(std::chrono::hours{1}, stop)) {
      const std::lock_guard lock{mutex_};
      unacked_.emplace(event->seq, *event);
      event->sub = sub;
      print_line(*event);
    }
  } catch (const Failure& failure) {
    print_line(
        Event{.kind = Event::Kind::error, .sub = sub, .error = {{failure.code(), failure.what()}}});
  }

  std::optional<std::string> perform(const Task& task) {
    const auto note = [&](const std::string& what) {
      print_line(Event{.sub = "worker", .data = what + ' ' + std::to_string(task.attempt)});
    };
    note(task.data);
    if (task.data == "throw") throw std::runtime_error{"it broke"};
    if (task.data == "give up") throw GiveUp{"it is hopeless"};
    if (task.data == "snooze" && snoozed_.insert(task.job).second) throw Snooze{Millis{100}};
    if (task.data == "too much") return std::string(5000, 'x');
    if (task.data != "hold" || task.attempt > 1) return "did " + task.data;
    for (int percent = 1; percent <= 50; ++percent) task.report_progress(percent);
    while (!task.lease.lost()) std::this_thread::sleep_for(kDriverPoll);
    note("lost");
    throw std::runtime_error{"the lease is lost"};
  }

  const Options options_;
  const WorkerSettings loop_;
  Client client_;
  std::map<std::string, Subscription> subscriptions_;
  std::mutex mutex_;
  std::multimap<Seq, Event> unacked_;
  std::set<std::string> snoozed_;
  std::atomic<bool> slow_may_read_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace
}  // namespace blaster::client

int main(int argc, char** argv) {
  using namespace blaster;
  const Names words{argv + 1, argv + argc};
  client::Driver driver{client::driver_options(words), client::driver_loop(words)};
  for (std::string line; std::getline(std::cin, line);) {
    RequestReader reader;
    std::string_view text = line;
    if (const auto fault = reader.read_json(text)) throw client::Failure{*fault};
    driver.obey(reader.request());
  }
}
