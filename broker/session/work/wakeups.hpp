#pragma once

#include <list>
#include <map>

#include "broker/session/work/proxy_context.hpp"

namespace blaster::work {

// Waits for work on behalf of all who are idle at this node, with one long poll for each queue and
// partition. The master says how many to wake; they are woken in turn, and wake-ups that find
// nobody asleep are handed back.
class Wakeups {
  class Watch;

 public:
  // Someone's interest in a queue. `wake` is called from a timer, once for each sleep().
  class IdleWaiter {
   public:
    IdleWaiter(Wakeups& wakeups, const std::string& domain, const std::string& queue,
               std::function<void()> wake);
    ~IdleWaiter();
    IdleWaiter(const IdleWaiter&) = delete;
    IdleWaiter& operator=(const IdleWaiter&) = delete;

    void sleep();  // Keeps its place if it is asleep already.
    void cancel();

   private:
    friend class Watch;
    Watch& watch_;
    std::function<void()> wake_;
    std::optional<std::list<IdleWaiter*>::iterator> position_;
  };

  explicit Wakeups(const QueueProxyContext& context);
  ~Wakeups();

 private:
  using Name = std::pair<std::string, std::string>;  // Domain and queue.
  Watch& watch(const Name& name);

  const QueueProxyContext& context_;
  std::map<Name, std::unique_ptr<Watch>> watches_;
};

}  // namespace blaster::work
