#include "broker/session/work/wakeups.hpp"

namespace blaster::work {

// It outlives its last waiter until its polls are answered, so that no wake-up is swallowed.
class Wakeups::Watch {
 public:
  Watch(Wakeups& owner, Name name) : owner_{owner}, name_{std::move(name)} {}

  // Its waiters change these, and then have it act.
  std::size_t members = 0;
  std::list<IdleWaiter*> asleep;

  void act_soon() { timer_.soon(); }

 private:
  struct Poll {
    bool out = false;
    std::int64_t granted = 0;
    Instant not_before{};
  };

  void act() {
    const auto& context = owner_.context_;
    bool out = false;
    for (const auto partition : context.calls.partitions(name_.first)) {
      auto& poll = polls_[partition];
      for (; poll.granted > 0 && !asleep.empty(); --poll.granted) {
        auto& first = *asleep.front();
        first.cancel();
        first.wake_();
      }
      if (!poll.out && (poll.granted > 0 || !asleep.empty())) {
        poll.not_before <= context.loop.now() ? send(partition, poll) : timer_.by(poll.not_before);
      }
      out = out || poll.out;
    }
    if (members == 0 && !out) owner_.watches_.erase(Name{name_});
  }

  void send(std::uint32_t partition, Poll& poll) {
    const auto& context = owner_.context_;
    NodeReport report{NodeReport::Kind::watch};
    report.unused = std::exchange(poll.granted, 0);
    auto command = context.report_command({name_.first, partition}, report);
    command.request.queue = name_.second;
    if (!asleep.empty()) {
      command.request.max = static_cast<std::int64_t>(std::min(asleep.size(), kMaxPageItems));
      command.request.wait = context.long_poll({name_.first, partition}).count();
    }
    poll.out = true;
    const auto answered = [this, &poll](Reply&& reply) {
      poll.out = false;
      poll.granted = reply.count.value_or(0);
      if (reply.error) poll.not_before = owner_.context_.loop.now() + kResendPause;
      timer_.soon();
    };
    context.calls.call(std::move(command), {lifetime_.watch(), answered});
  }

  Wakeups& owner_;
  Name name_;
  std::map<std::uint32_t, Poll> polls_;
  Timer timer_{owner_.context_.loop, [this] { act(); }};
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
  ++watch_.members;
}

Wakeups::IdleWaiter::~IdleWaiter() {
  cancel();
  if (--watch_.members == 0) watch_.act_soon();
}

void Wakeups::IdleWaiter::sleep() {
  if (!position_) position_ = watch_.asleep.insert(watch_.asleep.end(), this);
  watch_.act_soon();
}
void Wakeups::IdleWaiter::cancel() {
  if (position_) watch_.asleep.erase(*position_);
  position_.reset();
}

}  // namespace blaster::work
