#include "broker/net/reactor.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/thread_pool.hpp>
#include <thread>

#include "broker/base/polling.hpp"

namespace blaster {

struct Reactor::Parts {
  boost::asio::io_context io{1};
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> busy{io.get_executor()};
  boost::asio::signal_set signals{io};
  std::function<void(int)> on_signal;
  Polling for_requests{std::chrono::microseconds{100}, 1};
  Polling for_posts{std::chrono::microseconds{300}, 1};  // A fast disk syncs within this.

  bool saturated = false;
  boost::asio::thread_pool sender{1};

  // Returns after one handler has run, or at `until`.
  void wait(std::optional<Instant> until, Polling& polling) {
    using Clock = Polling::Clock;
    const auto end = until ? Clock::time_point{*until} : Clock::time_point::max();
    auto now = Clock::now();
    for (polling.begin_wait(now); polling.pays(now) && now < end; now = Clock::now()) {
      if (io.poll_one() > 0) return;
      saturated = false;
      std::this_thread::yield();
    }
    saturated = false;
    until ? io.run_one_until(end) : io.run_one();
    polling.end_wait(Clock::now());
  }
};

Reactor::Reactor(Loop& loop) : loop_{loop}, parts_{std::make_unique<Parts>()} { read_clocks(); }

Reactor::~Reactor() = default;

boost::asio::io_context& Reactor::io() { return parts_->io; }

void Reactor::post(std::function<void()> task) {
  boost::asio::post(parts_->io, [this, task = std::move(task)] {
    post_expected_ = false;
    wake();
    task();
  });
}

void Reactor::post_to_sender(std::function<void()> task) {
  boost::asio::post(parts_->sender, std::move(task));
}

bool Reactor::saturated() const { return parts_->saturated; }

void Reactor::on_signals(const std::vector<int>& signals, std::function<void(int)> handle) {
  for (const int signal : signals) parts_->signals.add(signal);
  parts_->on_signal = std::move(handle);
  await_signal();
}

void Reactor::await_signal() {
  parts_->signals.async_wait([this](const boost::system::error_code& error, int signal) {
    if (error) return;
    await_signal();
    wake();
    parts_->on_signal(signal);
  });
}

void Reactor::run() {
  auto& io = parts_->io;
  while (!stopped_) {
    awake_ = false;
    parts_->saturated = true;
    if (const auto next = loop_.next(); !next || *next > loop_.now()) {
      parts_->wait(next, post_expected_ ? parts_->for_posts : parts_->for_requests);
    }
    // This ends, because a connection asks for more input only when the turn is over.
    io.poll();
    wake();
    loop_.run();
  }
}

void Reactor::read_clocks() {
  const auto wall = std::chrono::system_clock::now().time_since_epoch();
  loop_.set_time(std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now()),
                 std::chrono::duration_cast<Millis>(wall).count());
  awake_ = true;
}

}  // namespace blaster
