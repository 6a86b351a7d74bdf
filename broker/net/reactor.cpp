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
  explicit Parts(Reactor& reactor) : poller{io, [&reactor] { reactor.wake(); }} {}

  boost::asio::io_context io{1};
  Poller poller;
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> busy{io.get_executor()};
  boost::asio::signal_set signals{io};
  std::function<void(int)> on_signal;
  Polling for_requests{std::chrono::microseconds{100}, 1};
  Polling for_posts{std::chrono::microseconds{300}, 1};  // A fast disk syncs within this.

  bool saturated = false;
  boost::asio::thread_pool sender{1};

  // Returns once something has happened, or at `until`. True if it has served the sockets.
  bool wait(std::optional<Instant> until, Polling& polling) {
    using Clock = Polling::Clock;
    const auto end = until ? Clock::time_point{*until} : Clock::time_point::max();
    auto now = Clock::now();
    for (polling.begin_wait(now); polling.pays(now) && now < end; now = Clock::now()) {
      if (poller.poll()) return true;
      if (io.poll_one() > 0) return false;
      saturated = false;
      std::this_thread::yield();
    }
    saturated = false;
    poller.wake_asio_when_ready();
    until ? io.run_one_until(end) : io.run_one();
    polling.end_wait(Clock::now());
    return false;
  }
};

Reactor::Reactor(Loop& loop) : loop_{loop}, parts_{std::make_unique<Parts>(*this)} {
  read_clocks();
}

Reactor::~Reactor() = default;

boost::asio::io_context& Reactor::io() { return parts_->io; }
Poller& Reactor::poller() { return parts_->poller; }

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
    const auto next = loop_.next();
    const bool idle = !next || *next > loop_.now();
    auto& polling = post_expected_ ? parts_->for_posts : parts_->for_requests;
    if (!idle || !parts_->wait(next, polling)) parts_->poller.poll();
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
