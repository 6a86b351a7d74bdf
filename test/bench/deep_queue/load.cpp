// The load of the deep-queue benchmark. It prints the seconds that its timed part took.
//
//   deep_queue_load URL fill JOBS            enqueues jobs of random priority
//   deep_queue_load URL drain JOBS BATCH     pulls and finishes them, BATCH to a request

#include <boost/asio/io_context.hpp>
#include <iostream>
#include <limits>
#include <random>

#include "client/async_client.hpp"

namespace {

using namespace blaster;
using namespace blaster::client;

constexpr std::size_t kPayloadBytes = 128;
constexpr std::int64_t kJobsInFlight = 256;
constexpr std::int64_t kEnqueuesInFlight = 4096;
constexpr auto kQueue = "deep";

std::string payload_for(std::int64_t priority) {
  auto payload = std::to_string(priority);
  payload.resize(kPayloadBytes, '.');
  return payload;
}

class Load {
 public:
  Load(const std::string& url, std::int64_t jobs)
      : node_{io_.get_executor(), {.urls = {url}}}, unstarted_{jobs}, unfinished_{jobs} {}

  double fill() {
    return timed(kEnqueuesInFlight, [this] { enqueue(); });
  }
  double drain(std::int64_t batch) {
    return timed(kJobsInFlight / batch, [this, batch] { pull(batch); });
  }

 private:
  double timed(std::int64_t lanes, const std::function<void()>& start_lane) {
    std::chrono::steady_clock::time_point start;
    node_.async_call(Ping{}, [&](const Result<Ok>& pong) {
      expect(pong);
      start = std::chrono::steady_clock::now();
      for (std::int64_t lane = 0; lane < lanes; ++lane) start_lane();
    });
    io_.run();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  static void expect(const auto& result) {
    if (!result) throw Failure{result.error()};
  }

  void finished(std::int64_t jobs) {
    unfinished_ -= jobs;
    if (unfinished_ == 0) io_.stop();
  }

  void enqueue() {
    if (unstarted_ == 0) return;
    --unstarted_;
    const auto priority = static_cast<std::int32_t>(random_());
    node_.async_call(Enqueue{.queue = kQueue, .data = payload_for(priority), .priority = priority},
                     [this](const Result<Enqueued>& enqueued) {
                       expect(enqueued);
                       finished(1);
                       enqueue();
                     });
  }

  void pull(std::int64_t batch) {
    const auto wanted = std::min(batch, unstarted_);
    if (wanted == 0) return;
    unstarted_ -= wanted;
    node_.async_call(Pull{.queue = kQueue, .max = wanted}, [=, this](Result<Jobs> pulled) {
      expect(pulled);
      if (std::ssize(pulled->jobs) != wanted) throw std::runtime_error{"jobs are missing"};
      Done done;
      for (auto& job : pulled->jobs) {
        check(job);
        done.receipts.push_back(std::move(*job.receipt));
      }
      node_.async_call(std::move(done), [=, this](const Result<Ok>& accepted) {
        expect(accepted);
        finished(wanted);
        pull(batch);
      });
    });
  }

  void check(const Job& job) {
    if (job.priority > std::exchange(last_priority_, job.priority) || job.attempt != 1 ||
        job.data != payload_for(job.priority)) {
      throw std::runtime_error{"job " + job.job + " is out of order, repeated or altered"};
    }
  }

  boost::asio::io_context io_{1};
  AsyncClient node_;
  std::int64_t unstarted_;
  std::int64_t unfinished_;
  std::int64_t last_priority_ = std::numeric_limits<std::int64_t>::max();
  std::mt19937 random_{std::random_device{}()};
};

}  // namespace

int main(int count, char** words) {
  try {
    const Names arguments{words + 1, words + count};
    Load load{arguments.at(0), std::stoll(arguments.at(2))};
    std::cout << (arguments[1] == "fill" ? load.fill() : load.drain(std::stoll(arguments.at(3))))
              << '\n';
  } catch (const std::exception& problem) {
    std::cerr << "deep_queue_load: " << problem.what() << '\n';
    return 1;
  }
}
