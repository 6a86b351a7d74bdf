#include "test/bench/load/workloads.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <thread>

#include "test/bench/load/clients.hpp"

namespace blaster::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Millis = std::chrono::milliseconds;

constexpr std::size_t kWriteBytes = std::size_t{64} * 1024;

// A sender and its receivers. What is sent is numbered from 0.
class Flow {
 public:
  explicit Flow(const Options& options) : options_{options}, clients_{options} {}
  virtual ~Flow() = default;

  // Sends `first_pass` messages before the warm-up.
  void measure(std::uint64_t first_pass) {
    run_until(Clock::now(), first_pass);
    run_until(Clock::now() + Millis{options_.warm_millis}, 0);
    round_trips_.clear();
    const auto start = Clock::now();
    const auto cpu_start = std::clock();
    const auto first = sent_;
    run_until(start + Millis{options_.millis}, 0);
    const std::chrono::duration<double> took = Clock::now() - start;
    const auto cpu = static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC;
    const auto deliveries = static_cast<double>((sent_ - first) * options_.subscribers);
    std::printf(R"({"rate":%f,"sent":%f,"busy":%f)", deliveries / took.count(),
                static_cast<double>(sent_), cpu / took.count());
    std::sort(round_trips_.begin(), round_trips_.end());
    for (const std::size_t percent : {50, 99}) {
      if (round_trips_.empty()) break;
      std::printf(R"(,"p%zu":%f)", percent, round_trips_[round_trips_.size() * percent / 100]);
    }
    std::puts("}");
  }

 protected:
  virtual void send(std::uint64_t first, std::size_t count) = 0;
  virtual std::uint64_t completed() const = 0;

  // Sends at least `least` in all, and returns when all that was sent has arrived.
  virtual void run_until(Clock::time_point end, std::uint64_t least) {
    const auto frame = std::min(options_.per_frame, options_.window);
    const auto most = std::max(frame, kWriteBytes / options_.bytes);
    for (auto now = Clock::now(); now < end || sent_ < least; now = Clock::now()) {
      const auto room = sender_->blocked() ? 0 : options_.window - in_flight();
      const auto count = std::min(room, most) / frame * frame;
      if (count > 0) send(sent_, count);
      sent_ += count;
      sender_->flush();
      clients_.turn(room - count < frame || sender_->blocked());
      if (options_.window > 1) continue;
      drain();
      round_trips_.push_back(std::chrono::duration<double, std::micro>{Clock::now() - now}.count());
    }
    drain();
  }

  // Calls write(N) for `count` numbers, and ends a frame after every `per_frame`.
  void in_frames(Client& client, std::uint64_t first, std::size_t count, auto write) const {
    for (std::size_t written = 0, in_frame = 0; written < count; ++written) {
      write(first + written);
      if (++in_frame < options_.per_frame) continue;
      client.end_frame();
      in_frame = 0;
    }
  }

  const Options& options_;
  Clients clients_;
  Client* sender_ = nullptr;
  std::uint64_t sent_ = 0;

 private:
  std::size_t in_flight() const { return std::max(sent_ - completed(), sender_->awaited()); }

  void drain() {
    while (in_flight() > 0) clients_.turn(true);
  }

  std::vector<double> round_trips_;
};

std::string other_name(std::uint64_t number) { return "other/" + std::to_string(number); }

class StreamFlow : public Flow {
 public:
  explicit StreamFlow(const Options& options) : Flow{options} {
    if (options.others > 0) {
      auto& bystander = clients_.add(options.port);
      in_frames(bystander, 0, options.others,
                [&](auto n) { bystander.subscribe(other_name(n), false); });
      clients_.settle_newest();
    }
    while (subscribers_.size() < std::max(options.subscribers, options.members)) {
      add_subscriber(options.receiver_port);
    }
    if (options.witness_port != 0) add_subscriber(options.witness_port);
    sender_ = &clients_.add(options.port, options.sender_protocol);
    if (options.persistent) sender_->declare_storage();
    clients_.settle_newest();
    // NATS and Mosquitto confirm a subscription before the next server knows of it.
    if (options.receiver_port != options.port || options.witness_port != 0) {
      std::this_thread::sleep_for(Millis{200});
    }
  }

 protected:
  std::uint64_t completed() const override {
    auto slowest = subscribers_.front()->received();
    std::uint64_t together = 0;
    for (const auto* subscriber : subscribers_) {
      slowest = std::min(slowest, subscriber->received());
      together += subscriber->received();
    }
    return options_.members > 0 ? together : slowest;
  }

 private:
  void add_subscriber(std::size_t port) {
    subscribers_.push_back(&clients_.add(port));
    subscribers_.back()->subscribe(kName, true);
    clients_.settle_newest();
  }

  void send(std::uint64_t first, std::size_t count) override {
    in_frames(*sender_, first, count, [&](std::uint64_t number) { sender_->publish(number); });
  }

  std::vector<Client*> subscribers_;
};

// Many senders, each of which waits for the answer to one publish before it sends the next.
class LockstepFlow final : public StreamFlow {
 public:
  explicit LockstepFlow(const Options& options) : StreamFlow{options}, senders_{{sender_, 0}} {
    while (senders_.size() < options.senders) {
      senders_.push_back({&clients_.add(options.port, options.sender_protocol), senders_.size()});
    }
  }

 private:
  struct Sender {
    Client* client;
    std::uint64_t next;
  };

  void run_until(Clock::time_point end, std::uint64_t least) override {
    while (Clock::now() < end || sent_ < least) {
      for (auto& [client, next] : senders_) {
        if (client->awaited() > 0 || sent_ - completed() >= options_.window) continue;
        client->publish(next);
        next += senders_.size();
        ++sent_;
      }
      clients_.turn(true);
    }
    const auto waits = [](const Sender& sender) { return sender.client->awaited() > 0; };
    while (completed() < sent_ || std::ranges::any_of(senders_, waits)) clients_.turn(true);
  }

  std::vector<Sender> senders_;
};

// Each message is a request, which is complete when the sender has the subscriber's answer.
class ExchangeFlow final : public StreamFlow {
 public:
  explicit ExchangeFlow(const Options& options) : StreamFlow{options} {
    sender_->await_answers();
    clients_.settle_newest();
  }

 private:
  std::uint64_t completed() const override { return sender_->received(); }
};

class JobFlow final : public Flow {
 public:
  explicit JobFlow(const Options& options) : Flow{options} {
    sender_ = &clients_.add(options.port);
    sender_->declare_storage();
    in_frames(*sender_, 0, options.others, [&](auto n) { sender_->enqueue(other_name(n), n); });
    clients_.settle_newest();
    block_jobs();
    while (workers_.size() < options.workers) {
      workers_.push_back(&clients_.add(options.receiver_port));
    }
  }

 private:
  void block_jobs() {
    constexpr std::size_t kKeys = 1000;
    for (std::size_t made = 0; options_.blocked > 0 && made <= options_.blocked; made += kKeys) {
      in_frames(*sender_, 0, kKeys, [&](auto key) { sender_->enqueue_keyed(key, made == 0); });
      clients_.settle_newest();
    }
  }

  void send(std::uint64_t first, std::size_t count) override {
    in_frames(*sender_, first, count, [&](auto number) { sender_->enqueue(kName, number); });
    for (auto* worker : workers_) worker->work(count);
  }

  std::uint64_t completed() const override {
    std::uint64_t finished = 0;
    for (const auto* worker : workers_) finished += worker->finished();
    return finished;
  }

  void run_until(Clock::time_point end, std::uint64_t least) override {
    Flow::run_until(end, least);
    std::uint64_t sum = 0;
    for (const auto* worker : workers_) sum += worker->sum_of_jobs();
    if (2 * sum + sent_ != sent_ * sent_) throw std::runtime_error{"a job was lost or repeated"};
  }

  std::vector<Client*> workers_;
};

}  // namespace

void run_stream(const Options& options) {
  if (options.senders > 1) return LockstepFlow{options}.measure(options.topics);
  StreamFlow{options}.measure(options.topics);
}

void run_requests(const Options& options) { ExchangeFlow{options}.measure(0); }

void run_jobs(const Options& options) { JobFlow{options}.measure(0); }

void run_idle(const Options& options) {
  Clients clients{options};
  for (std::size_t opened = 0; opened < options.others; ++opened) clients.add(options.port);
  std::puts("open");
  std::fflush(stdout);
  while (std::getchar() != EOF) {
  }
  clients.turn(false);  // Throws if the server has dropped one meanwhile.
}

}  // namespace blaster::bench
