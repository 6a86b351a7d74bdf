#include "broker/session/work/wakeups.hpp"

#include <algorithm>

namespace blaster::work {

// It outlives its last waiter until its polls are answered, so that no wake-up is swallowed.
class Wakeups::Watch {
 public:
  Watch(Wakeups& owner, Name name)
      : owner_{owner}, name_{std::move(name)}, timer_{owner.context_.loop, [this] { act(); }} {}

  void join() { ++members_; }
  void quit() {
    if (--members_ == 0) timer_.soon();
  }
  void add_sleeping(IdleWaiter& waiter) {
    if (!waiter.position_) waiter.position_ = asleep_.insert(asleep_.end(), &waiter);
    timer_.soon();
  }
  void remove_sleeping(IdleWaiter& waiter) {
    if (waiter.position_) asleep_.erase(*waiter.position_);
    waiter.position_.reset();
  }

 private:
  struct Poll {
    bool out = false;
    std::int64_t granted = 0;
    Instant not_before{};
  };

  void act() {
    const auto& context = owner_.context_;
    bool out = false;
    for (const auto partition : context.dispatcher.partitions(name_.first)) {
      auto& poll = polls_[partition];
      for (; poll.granted > 0 && !asleep_.empty(); --poll.granted) {
        auto& first = *asleep_.front();
        remove_sleeping(first);
        first.wake_();
      }
      if (!poll.out && (poll.granted > 0 || !asleep_.empty())) {
        poll.not_before <= context.loop.now() ? send(partition, poll) : timer_.by(poll.not_before);
      }
      out = out || poll.out;
    }
    if (members_ == 0 && !out) owner_.watches_.erase(Name{name_});
  }

  void send(std::uint32_t partition, Poll& poll) {
    const auto& context = owner_.context_;
    NodeReport report{NodeReport::Kind::watch};
    report.unused = std::exchange(poll.granted, 0);
    auto command = context.report_command({name_.first, partition}, report);
    command.request.queue = name_.second;
    if (!asleep_.empty()) {
      command.request.max = static_cast<std::int64_t>(std::min(asleep_.size(), kMaxPageItems));
      command.request.wait = kLongPoll.count();
    }
    poll.out = true;
    context.dispatcher.call(std::move(command), {lifetime_.watch(), [this, &poll](Reply&& reply) {
                                                   poll.out = false;
                                                   poll.granted = reply.count.value_or(0);
                                                   if (reply.error) {
                                                     poll.not_before =
                                                         owner_.context_.loop.now() + kResendPause;
                                                   }
                                                   timer_.soon();
                                                 }});
  }

  Wakeups& owner_;
  Name name_;
  std::size_t members_ = 0;
  std::list<IdleWaiter*> asleep_;
  std::map<std::uint32_t, Poll> polls_;
  Timer timer_;
  Lifetime lifetime_;
};

Wakeups::Wakeups(const QueueProxyContext& context) : context_{context} {}
Wakeups::~Wakeups() = default;

Wakeups::Watch& Wakeups::watch(const Name& name) {
  auto& watch = watches_[name];
  if (!watch) watch = std::make_unique<Watch>(*this, name);
  return *watch;
}

Wakeups::IdleWaiter::IdleWaiter(Wakeups& wakeups, const std::string& domain,
                                const std::string& queue, std::function<void()> wake)
    : watch_{wakeups.watch({domain, queue})}, wake_{std::move(wake)} {
  watch_.join();
}

Wakeups::IdleWaiter::~IdleWaiter() {
  cancel();
  watch_.quit();
}

void Wakeups::IdleWaiter::sleep() { watch_.add_sleeping(*this); }
void Wakeups::IdleWaiter::cancel() { watch_.remove_sleeping(*this); }

}  // namespace blaster::work
