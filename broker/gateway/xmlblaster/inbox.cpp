#include "broker/gateway/xmlblaster/inbox.hpp"

#include "broker/routing/router.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr Millis kInboxLease = std::chrono::years{1};  // It ends with the session, not with time.
constexpr Millis kFullQueuePause{100};

}  // namespace

Inbox::Inbox(SocketContext& context, const std::string& login, Distribute distribute)
    : context_{context},
      distribute_{std::move(distribute)},
      distributing_{context.loop, [this] { this->distribute(); }},
      core_{context.loop,
            context.broker,
            login,
            {.notify = [this](const Event& event) { take(event); },
             .congested = [this] { return congested(); }}} {
  listen(login, std::nullopt);
  // A destination that names no node goes to the master of the message's domain.
  const auto& router = context.broker.router();
  for (const auto& domain : router.domains()) {
    if (domain.empty() || domain == "*" || router.route(domain).stratum != 0) continue;
    if (context.broker.policy().may(login, Right::read, domain)) listen(login, domain);
  }
}

void Inbox::listen(const std::string& login, std::optional<std::string> domain) {
  Request request;
  request.op = Op::inbox;
  request.domain = std::move(domain);
  request.lease = kInboxLease.count();
  core_.ask(request, [&dead_letters = context_.dead_letters, login](Reply& reply) {
    if (reply.error) dead_letters.warn("no inbox for " + cite(login) + ": " + reply.error->message);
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
  auto release = [this, receipt = event.receipt](bool handled) { this->release(receipt, handled); };
  waiting_.push_back({.message = std::make_shared<const Message>(message_of(event)),
                      .lease = std::make_shared<InboxLease>(lifetime_.guard(std::move(release)))});
  distributing_.soon();
}

void Inbox::distribute() {
  while (!waiting_.empty() && distribute_(waiting_.front())) waiting_.pop_front();
  if (!waiting_.empty()) distributing_.after(kFullQueuePause);
  core_.resume();
}

void Inbox::release(const std::string& receipt, bool handled) {
  core_.later([this, receipt, handled] {
    Request request;
    request.op = handled ? Op::done : Op::fail;
    request.receipt = receipt;
    core_.tell(request);
  });
}

}  // namespace blaster::xmlblaster
