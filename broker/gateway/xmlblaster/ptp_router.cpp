#include "broker/gateway/xmlblaster/ptp_router.hpp"

#include "broker/routing/router.hpp"
#include "broker/session/write_request.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr Millis kInboxLease = std::chrono::years{1};  // It ends with the session, not with time.
constexpr Millis kFullQueuePause{100};

// A queue always takes one message, and a sender can name any number of absent sessions.
void check_queued_bytes(const SocketContext& context, const std::vector<UserSession*>& sessions) {
  constexpr std::size_t kMostQueued = 512 * kMiB;
  if (context.queued_bytes < kMostQueued || std::ranges::all_of(sessions, &UserSession::claimed)) {
    return;
  }
  throw XmlBlasterError{
      codes::kQueueFull,
      "this node's callback queues are full, so nothing more can wait for an absent "
      "session; send to its login, or again later"};
}

bool is_full(UserSession* session) { return session->deliveries().full_of_ptp_messages(); }

XmlBlasterError unknown_destination(const SessionName& name) {
  return {codes::kUnknownDestination,
          "{} is not logged in; with forceQueuing='true' a message waits for a login or a session "
          "with a positive number",
          cite(name.text())};
}

XmlBlasterError denied(const SessionName& name) {
  return {
      codes::kPtpDenied,
      "{} takes no point-to-point messages; it has to connect with a <callback>, and <ptp> true",
      cite(name.text())};
}

// Checked as the core would check it.
Slice ptp_message_from(const SocketContext& context, const std::string& sender,
                       const Request& publish) {
  ByteBuffer headers;
  ByteBuffer extras;
  const auto write = write_of(publish, headers);
  const auto body = body_of(write, extras);
  auto envelope = make_envelope(write);
  if (!envelope) throw XmlBlasterError{envelope.error()};
  auto fault = check_write(write, body, context.limits());
  if (!fault) fault = context.broker.policy().check(sender, Right::write, envelope->domain);
  if (fault) throw XmlBlasterError{*fault};
  envelope->sender = sender;
  auto message =
      Slice::of(BlockBuilder::of(body), std::make_shared<const Envelope>(std::move(*envelope)));
  message.time = context.loop.wall_millis();
  return message;
}

// What is in an inbox is safe there while a client is on its way to take it. A persistent message
// for a named session is stored, so that after a crash it waits for that name.
void hand_over(UserSession& session, const Update& update) {
  const bool store = update.lease
                         ? !session.claimed()
                         : update.message.envelope->persistent && session.name().number > 0;
  if (store) session.checkpointer().open_for_updates();
  session.deliveries().push(update);
}

SessionStore::Done part_of(const SocketCallPtr& call) {
  return [call, part = call->expect()](const Fault& fault) {
    fault ? call->refuse(XmlBlasterError{*fault}) : call->supply(part, {});
  };
}

}  // namespace

// Receives what the core's `send` brings for one login, while that has a SOCKET session to take it.
// Each message stays leased, and so on disk, until a session has dealt with it.
class Inbox {
 public:
  // Returns false if there is no room for the update yet.
  using Distribute = std::function<bool(const Update&)>;

  Inbox(SocketContext& context, const std::string& login, Distribute distribute)
      : context_{context},
        distribute_{std::move(distribute)},
        core_{context.loop,
              context.broker,
              login,
              {.notify = [this](const Event& event) { take(event); },
               .congested = [this] { return !waiting_.empty(); }}} {
    listen(login, std::nullopt);
    // A destination that names no node goes to the master of the message's domain.
    const auto& router = context.broker.router();
    for (const auto& domain : router.domains()) {
      if (domain.empty() || domain == "*" || router.route(domain).stratum != 0) continue;
      if (context.broker.policy().may(login, Right::read, domain)) listen(login, domain);
    }
  }

  // Leases that are still out end with the core's session.
  ~Inbox() {
    lifetime_.renew();
    core_.run_pending();
  }

 private:
  void listen(const std::string& login, std::optional<std::string> domain) {
    Request request{.op = Op::inbox, .domain = std::move(domain)};
    request.lease = kInboxLease.count();
    core_.ask(request, [&dead_letters = context_.dead_letters, login](Reply& reply) {
      if (reply.error)
        dead_letters.warn("no inbox for " + cite(login) + ": " + reply.error->message);
    });
  }

  void take(const Event& event) {
    if (event.receipt.empty()) return;
    const auto ended = [this, receipt = event.receipt](bool handled) { release(receipt, handled); };
    auto lease = std::make_shared<InboxLease>(lifetime_.guard(ended));
    waiting_.push_back({.message = message_of(event), .lease = std::move(lease)});
    distributing_.soon();
  }

  void distribute() {
    while (!waiting_.empty() && distribute_(waiting_.front())) waiting_.pop_front();
    if (!waiting_.empty()) distributing_.after(kFullQueuePause);
    core_.resume();
  }

  void release(const std::string& receipt, bool handled) {
    core_.later([this, receipt, handled] {
      Request request{.op = handled ? Op::done : Op::fail};
      request.receipt = receipt;
      core_.tell(request);
    });
  }

  SocketContext& context_;
  Distribute distribute_;
  std::list<Update> waiting_;
  Timer distributing_{context_.loop, [this] { distribute(); }};
  Lifetime lifetime_;
  CoreClient core_;
};

PtpRouter::PtpRouter(SocketContext& context, SessionTable& session_table)
    : context_{context}, session_table_{session_table} {}

PtpRouter::~PtpRouter() = default;

void PtpRouter::refresh(const std::string& login) {
  const auto sessions = session_table_.of_login(login);
  if (std::ranges::none_of(sessions, &UserSession::takes_ptp)) {
    inboxes_.erase(login);
  } else if (auto& inbox = inboxes_[login]; !inbox) {
    inbox = std::make_unique<Inbox>(
        context_, login, [this, login](const Update& update) { return distribute(login, update); });
  }
}

bool PtpRouter::is_here(const Destination& destination, const std::string& domain) const {
  const auto& node = destination.name.node;
  return node.empty() ? context_.broker.router().route(domain).local() : node == context_.node;
}

// None if the message is to wait in the login's inbox.
PtpRouter::Sessions PtpRouter::addressees(const Destination& destination) {
  const auto& name = destination.name;
  const bool may_wait = destination.force_queuing && context_.broker.policy().knows(name.login);
  if (name.number != 0) {
    auto* session = session_table_.named(name.login, name.number);
    if (session == nullptr || !session->claimed()) {
      if (!may_wait || name.number < 0) throw unknown_destination(name);
      return {session != nullptr ? session : &session_table_.reserve(name.login, name.number)};
    }
    if (!session->takes_ptp()) throw denied(name);
    return {session};
  }
  auto sessions = session_table_.of_login(name.login);
  const bool logged_in = !sessions.empty();
  const bool unwilling =
      std::ranges::any_of(sessions, &SessionOptions::refuses_ptp, &UserSession::options);
  std::erase_if(sessions, [](const auto* session) { return !session->takes_ptp(); });
  if (!sessions.empty() || (may_wait && !unwilling)) return sessions;
  throw logged_in ? denied(name) : unknown_destination(name);
}

void PtpRouter::send(UserSession& sender, const Request& publish, const PublishQos& qos,
                     std::int64_t nanos, const SocketCallPtr& call) {
  const auto& domain = *publish.domain;
  const Update update{ptp_message_from(context_, sender.name().login, publish)};
  Sessions sessions;
  std::vector<Destination> elsewhere;
  for (auto destination : qos.destinations) {
    if (is_here(destination, domain)) {
      const auto found = addressees(destination);
      sessions.insert(sessions.end(), found.begin(), found.end());
      if (!found.empty()) continue;
      destination.name.node = context_.node;
    }
    elsewhere.push_back(std::move(destination));
  }
  if (const auto full = std::ranges::find_if(sessions, is_full); full != sessions.end()) {
    throw XmlBlasterError{codes::kQueueFull,
                          "the callback queue of {} is full; send again when it has caught up",
                          cite((*full)->name().text())};
  }

  check_queued_bytes(context_, sessions);
  for (auto* session : sessions) {
    hand_over(*session, update);
    if (call && qos.persistent) session->checkpointer().flush(part_of(call));
  }
  for (const auto& destination : elsewhere) {
    auto extension = qos.extension;
    extension.nanos = nanos;
    extension.to_session = destination.name.number;
    extension.force_queuing = destination.force_queuing;
    extension.domain = domain;
    auto request = publish;
    request.op = Op::send;
    request.retain.reset();
    request.to = SessionName{destination.name.node, destination.name.login}.text();
    request.xmlblaster = {.key_attributes = publish.xmlblaster->key_attributes,
                          .qos = binary::encode(extension)};
    send_by_core(sender, std::move(request), call);
  }
}

void PtpRouter::send_by_core(UserSession& sender, Request request, const SocketCallPtr& call) {
  if (!call) return sender.core().tell(request);
  sender.core().ask(request, [call, done = part_of(call)](Reply& reply) {
    const auto& error = reply.error;
    if (error && (error->code == Code::unavailable || error->code == Code::not_found)) {
      return call->refuse({codes::kNodeUnreachable, error->message});
    }
    done(error);
  });
}

bool PtpRouter::distribute(const std::string& login, const Update& update) {
  const auto& extension = context_.qos_encoder.extension(update.message.front());
  const Destination destination{{context_.node, login, extension.to_session},
                                extension.to_session == 0 || extension.force_queuing};
  try {
    const auto sessions = addressees(destination);
    if (sessions.empty() || std::ranges::any_of(sessions, is_full)) return false;
    for (auto* session : sessions) hand_over(*session, update);
  } catch (const XmlBlasterError& refusal) {
    if (destination.name.number == 0) return false;  // The inbox is about to be closed.
    context_.dead_letters.dead_message(update.message, destination.name.text(), refusal.what());
    update.lease->set_handled();
  }
  return true;
}

}  // namespace blaster::xmlblaster
