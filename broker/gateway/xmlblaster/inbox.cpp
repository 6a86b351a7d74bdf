#include "broker/gateway/xmlblaster/inbox.hpp"

#include "broker/routing/router.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr Millis kInboxLease = std::chrono::years{1};  // It ends with the session, not with time.
constexpr Millis kFullQueuePause{100};
constexpr std::size_t kMaxGathered = 1000;  // The master leases no more.
constexpr std::size_t kMaxGatheredBytes = 16 * kMiB;

}  // namespace

Inbox::Inbox(SocketContext& context, const std::string& login, Distribute distribute)
    : context_{context},
      distribute_{std::move(distribute)},
      core_{context.loop,
            context.broker,
            login,
            {.notify = [this](const Event& event) { take(event); },
             .congested = [this] { return has_enough(); }}} {
  listen(login, std::nullopt);
  // A destination that names no node goes to the master of the message's domain.
  const auto& router = context.broker.router();
  for (const auto& domain : router.domains()) {
    if (domain.empty() || domain == "*" || router.route(domain).stratum != 0) continue;
    if (context.broker.policy().may(login, Right::read, domain)) listen(login, domain);
  }
}

Inbox::~Inbox() {
  lifetime_.renew();
  core_.run_later_now();
}

void Inbox::listen(const std::string& login, std::optional<std::string> domain) {
  Request request{.op = Op::inbox, .domain = std::move(domain)};
  request.lease = kInboxLease.count();
  core_.ask(request, [&dead_letters = context_.dead_letters, login](Reply& reply) {
    if (reply.error) dead_letters.warn("no inbox for " + cite(login) + ": " + reply.error->message);
  });
}

void Inbox::gather_for(std::weak_ptr<WaitingCall> call, std::size_t most) {
  std::erase_if(readers_, [](const auto& reader) { return reader.first.expired(); });
  readers_.emplace_back(std::move(call), most);
  core_.resume();
}

bool Inbox::full() const {
  std::size_t bytes = 0;
  for (const auto& update : waiting_) bytes += update.bytes;
  return waiting_.size() >= kMaxGathered || bytes >= kMaxGatheredBytes;
}

bool Inbox::has_enough() const {
  const auto wants_more = [this](const auto& reader) {
    return !reader.first.expired() && waiting_.size() < reader.second;
  };
  return !waiting_.empty() && (std::ranges::none_of(readers_, wants_more) || full());
}

void Inbox::take(const Event& event) {
  if (event.receipt.empty()) return;
  const auto ended = [this, receipt = event.receipt](bool handled) { release(receipt, handled); };
  auto& update = waiting_.emplace_back(
      Pending{.message = message_in(event),
              .lease = std::make_shared<PendingLease>(lifetime_.guard(ended))});
  update.bytes = static_cast<std::uint32_t>(update.message.bytes());
  distributing_.soon();
}

void Inbox::distribute() {
  while (!waiting_.empty() && distribute_(waiting_.front())) waiting_.pop_front();
  if (!waiting_.empty()) distributing_.after(kFullQueuePause);
  for (const auto& [reader, most] : readers_) {
    if (const auto call = reader.lock()) call->wake();
  }
  core_.resume();
}

void Inbox::release(const std::string& receipt, bool handled) {
  core_.later([this, receipt, handled] {
    Request request{.op = handled ? Op::done : Op::fail};
    request.receipt = receipt;
    core_.tell(request);
  });
}

}  // namespace blaster::xmlblaster
