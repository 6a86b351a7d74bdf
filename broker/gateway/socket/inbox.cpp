#include "broker/gateway/socket/inbox.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr Millis kLetterLease{30'000};
constexpr Millis kRoomPause{100};

}  // namespace

Inbox::Inbox(Context& context, const std::string& login, Distribute distribute)
    : context_{context},
      distribute_{std::move(distribute)},
      distributing_{context.loop, [this] { this->distribute(); }},
      extending_{context.loop, [this] { extend_leases(); }},
      core_{context.loop,
            context.broker,
            login,
            {.notify = [this](const Event& event) { take(event); },
             .congested = [this] { return congested(); }}} {
  Request request;
  request.op = Op::inbox;
  core_.ask(request, [&losses = context.losses, login](Reply& reply) {
    if (reply.error) losses.warn("no inbox for " + cite(login) + ": " + reply.error->message);
  });
}

// Leases that are still out end with the core's session.
Inbox::~Inbox() {
  lifetime_.renew();
  core_.run_pending();
}

bool Inbox::congested() const { return !waiting_.empty(); }

void Inbox::take(const Event& event) {
  if (event.receipt.empty()) return;
  receipts_.insert(event.receipt);
  auto release = [this, receipt = event.receipt](bool handled) { this->release(receipt, handled); };
  waiting_.push_back({.message = std::make_shared<const Message>(message_of(event)),
                      .lease = std::make_shared<Lease>(lifetime_.guard(std::move(release)))});
  distributing_.soon();
  extending_.by(context_.loop.now() + kLetterLease / 3);
}

void Inbox::distribute() {
  while (!waiting_.empty() && distribute_(waiting_.front())) waiting_.pop_front();
  if (!waiting_.empty()) distributing_.after(kRoomPause);
  core_.resume();
}

void Inbox::release(const std::string& receipt, bool handled) {
  receipts_.erase(receipt);
  core_.later([this, receipt, handled] {
    Request request;
    request.op = handled ? Op::done : Op::fail;
    request.receipt = receipt;
    core_.tell(request);
  });
}

void Inbox::extend_leases() {
  if (receipts_.empty()) return;
  extending_.after(kLetterLease / 3);
  for (const auto& receipt : Names{receipts_.begin(), receipts_.end()}) {
    Request request;
    request.op = Op::extend;
    request.receipt = receipt;
    request.lease = kLetterLease.count();
    core_.tell(request);
  }
}

}  // namespace blaster::xmlblaster
