#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <system_error>
#include <vector>

namespace boost::asio {
class io_context;
}

namespace blaster {

// Says when connected sockets can be read or written. Asio would tell the kernel of each wait anew,
// which is one system call in three for a client that sends a request at a time. Here a socket
// stays watched from one wait to the next, until it is found ready while nobody waits.
class Poller {
 public:
  class Watcher {
   public:
    virtual ~Watcher() = default;
    virtual void readable() = 0;
    virtual void writable() = 0;
  };

  // `on_ready` is called before any watcher is.
  Poller(boost::asio::io_context& io, std::function<void()> on_ready);
  ~Poller();

  // Has that called whenever watchers have been, in place of any earlier one.
  void after_watchers(std::function<void()> action) { after_watchers_ = std::move(action); }

  std::error_code add(int socket);
  void remove(int socket);

  // Each calls the watcher once, also if the socket has failed. Two waits share the later watcher.
  void await_readable(int socket, Watcher& watcher);
  void await_writable(int socket, Watcher& watcher);

  // Calls the watchers of the sockets that are ready now. False if none is.
  bool poll();
  // Has Asio's next wait end once a socket is ready.
  void wake_asio_when_ready();

 private:
  struct Set;
  struct Watch {
    Watcher* watcher = nullptr;
    std::uint32_t awaited = 0;
    std::uint32_t registered = 0;  // With the kernel; at least those that are awaited.
  };

  void await(int socket, Watcher& watcher, std::uint32_t event);
  void register_awaited(int socket);
  void tell(int socket, std::uint32_t events);

  std::unique_ptr<Set> set_;
  std::function<void()> on_ready_;
  std::function<void()> after_watchers_ = [] {};
  std::vector<Watch> watches_;  // By descriptor.
  bool asio_waits_ = false;
};

}  // namespace blaster
