#include "broker/gateway/reactor.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>

namespace blaster {

struct Reactor::Parts {
  boost::asio::io_context io{1};
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> busy{io.get_executor()};
  boost::asio::signal_set signals{io};
  std::function<void(int)> on_signal;
};

Reactor::Reactor(Loop& loop) : loop_{loop}, parts_{std::make_unique<Parts>()} { read_clocks(); }

Reactor::~Reactor() = default;

boost::asio::io_context& Reactor::io() { return parts_->io; }

void Reactor::post(std::function<void()> task) {
  boost::asio::post(parts_->io, [this, task = std::move(task)] {
    wake();
    task();
  });
}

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
    if (const auto next = loop_.next(); !next) {
      io.run_one();
    } else if (*next > loop_.now()) {
      io.run_one_until(std::chrono::steady_clock::time_point{*next});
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
