#include "broker/net/poller.hpp"

#include <sys/epoll.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <span>

namespace blaster {
namespace {

// The kernel reports a failure whether or not it is asked to. With this, it does so only once.
constexpr std::uint32_t kNoEvents = EPOLLONESHOT;

}  // namespace

struct Poller::Set {
  explicit Set(boost::asio::io_context& io) : epoll{io, epoll_create1(EPOLL_CLOEXEC)} {}

  int change(int operation, int socket, std::uint32_t events) {
    epoll_event event{events != 0 ? events : kNoEvents, {.fd = socket}};
    return epoll_ctl(epoll.native_handle(), operation, socket, &event);
  }

  boost::asio::posix::stream_descriptor epoll;
  // Has room for every socket, so that none that is ready is left to the timers of this turn.
  std::vector<epoll_event> ready = std::vector<epoll_event>(1);
};

Poller::Poller(boost::asio::io_context& io, std::function<void()> on_ready)
    : set_{std::make_unique<Set>(io)}, on_ready_{std::move(on_ready)} {}

Poller::~Poller() = default;

std::error_code Poller::add(int socket) {
  if (set_->change(EPOLL_CTL_ADD, socket, EPOLLIN) != 0) return {errno, std::system_category()};
  watches_.resize(std::max<std::size_t>(watches_.size(), socket + 1));
  watches_[socket] = {.registered = EPOLLIN};
  return {};
}

void Poller::remove(int socket) {
  set_->change(EPOLL_CTL_DEL, socket, 0);
  watches_[socket] = {};
}

void Poller::await_readable(int socket, Watcher& watcher) { await(socket, watcher, EPOLLIN); }
void Poller::await_writable(int socket, Watcher& watcher) { await(socket, watcher, EPOLLOUT); }

void Poller::await(int socket, Watcher& watcher, std::uint32_t event) {
  auto& watch = watches_[socket];
  watch.watcher = &watcher;
  watch.awaited |= event;
  if ((watch.registered & event) == 0) register_awaited(socket);
}

void Poller::register_awaited(int socket) {
  auto& watch = watches_[socket];
  watch.registered = watch.awaited;
  set_->change(EPOLL_CTL_MOD, socket, watch.registered);
}

bool Poller::poll() {
  auto& ready = set_->ready;
  if (ready.size() < watches_.size()) ready.resize(watches_.size());
  const auto count =
      epoll_wait(set_->epoll.native_handle(), ready.data(), static_cast<int>(ready.size()), 0);
  if (count <= 0) return false;
  on_ready_();
  for (const auto& event : std::span{ready}.first(count)) tell(event.data.fd, event.events);
  after_watchers_();
  return true;
}

// A watcher may remove any socket and add others, so the watch is looked up again after each.
void Poller::tell(int socket, std::uint32_t events) {
  if ((events & (EPOLLERR | EPOLLHUP)) != 0) events = EPOLLIN | EPOLLOUT;
  if ((events & watches_[socket].registered & ~watches_[socket].awaited) != 0) {
    register_awaited(socket);
  }
  const auto take = [&](std::uint32_t event) {
    auto& awaited = watches_[socket].awaited;
    return (std::exchange(awaited, awaited & ~(events & event)) & events & event) != 0;
  };
  if (take(EPOLLOUT)) watches_[socket].watcher->writable();
  if (take(EPOLLIN)) watches_[socket].watcher->readable();
}

void Poller::wake_asio_when_ready() {
  if (std::exchange(asio_waits_, true)) return;
  set_->epoll.async_wait(boost::asio::posix::descriptor_base::wait_read,
                         [this](const boost::system::error_code&) { asio_waits_ = false; });
}

}  // namespace blaster
