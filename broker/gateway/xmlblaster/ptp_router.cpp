#include "broker/gateway/xmlblaster/ptp_router.hpp"

#include "broker/gateway/xmlblaster/inbox.hpp"
#include "broker/gateway/xmlblaster/markup.hpp"
#include "broker/routing/router.hpp"
#include "broker/session/common/write_request.hpp"

namespace blaster::xmlblaster {
namespace {

bool is_full(UserSession* session) { return session->core().queue().full_of_direct(); }

void check_room(const SocketContext& context, const std::vector<UserSession*>& sessions) {
  if (const auto full = std::ranges::find_if(sessions, is_full); full != sessions.end()) {
    throw XmlBlasterError{codes::kQueueFull,
                          "the callback queue of {} is full; send again when it has caught up",
                          cite((*full)->name().text())};
  }
  // A queue always takes one message, and a sender can name any number of absent sessions.
  if (context.broker.sessions().queued_bytes() < PendingQueue::kMaxNodeBytes ||
      std::ranges::all_of(sessions, &UserSession::claimed)) {
    return;
  }
  throw XmlBlasterError{
      codes::kQueueFull,
      "this node's callback queues are full, so nothing more can wait for an absent "
      "session; send to its login, or again later"};
}

XmlBlasterError unknown_destination(const SessionName& name) {
  return {codes::kUnknownDestination,
          "{} is not logged in; with forceQueuing='true' a message waits for a login or a session "
          "with a positive number",
          cite(name.text())};
}

XmlBlasterError denied(const SessionName& name) {
  return {codes::kPtpDenied,
          "{} takes no point-to-point messages; it has to connect with <ptp> true",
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
  if (!fault)
    fault = context.broker.policy().check(sender, Right::write, envelope->domain, write.topic);
  if (fault) throw XmlBlasterError{*fault};
  envelope->sender = sender;
  auto message =
      Slice::of(BlockBuilder::of(body), std::make_shared<const Envelope>(std::move(*envelope)));
  message.time = context.loop.wall_millis();
  return message;
}

// What is in an inbox is safe there while a client is on its way to take it. A persistent message
// for a named session is stored, so that after a crash it waits for that name.
void hand_over(UserSession& session, const Pending& update) {
  const bool store = update.lease
                         ? !session.claimed()
                         : update.message.envelope->persistent && session.name().number > 0;
  if (store) session.core().store();
  session.core().push(update);
}

Session::Done part_of(const SocketCallPtr& call) {
  return [call, part = call->expect()](const Fault& fault) {
    fault ? call->refuse(XmlBlasterError{*fault}) : call->supply(part, {});
  };
}

// The `send` that takes the message to that node's inbox for the destination.
Request send_of(Request request, QosExtension extension, const PtpDestination& destination,
                const std::string& node) {
  extension.to_session = destination.name.number;
  extension.force_queuing = destination.force_queuing;
  extension.domain = *request.domain;
  if (node != destination.name.node) extension.to_node = destination.name.node;
  auto options = write_options(binary::encode(extension));
  options.key_attributes = std::move(request.options->key_attributes);
  request.op = Op::send;
  request.retain.reset();
  request.to = SessionName{node, destination.name.login}.text();
  request.options = std::move(options);
  return request;
}

void send_by_core(CoreCaller& core, Request request, const SocketCallPtr& call) {
  if (!call) return core.tell(request);
  core.ask(request, [call, done = part_of(call)](Reply& reply) {
    const auto& error = reply.error;
    if (error && (error->code == Code::unavailable || error->code == Code::not_found)) {
      return call->refuse({codes::kNodeUnreachable, error->message});
    }
    done(error);
  });
}

bool ignores_unknown_destinations(const PublishQos& qos) {
  return std::ranges::any_of(qos.headers, [](const Header& property) {
    return property.name == "_user.ptp.unknownDestination.ignoreSilently" &&
           says_true(property.value);
  });
}

}  // namespace

PtpRouter::PtpRouter(SocketContext& context, SessionTable& session_table)
    : context_{context}, session_table_{session_table} {
  context.notify_sender = [this](const Slice& message, const DispatchAction& action) {
    context_.own.later([this, message, action] { notify_sender(message, action); });
  };
}

PtpRouter::~PtpRouter() = default;

void PtpRouter::refresh(const std::string& login) {
  const auto sessions = session_table_.of_login(login);
  if (std::ranges::none_of(sessions, &UserSession::takes_ptp)) {
    kept_.erase(login);
    if (const auto open = inboxes_.find(login); open != inboxes_.end() && open->second.expired()) {
      inboxes_.erase(open);
    }
  } else {
    kept_[login] = inbox_of(login);
  }
}

std::shared_ptr<Inbox> PtpRouter::inbox_of(const std::string& login) {
  if (inboxes_.size() > 2 * kept_.size() + 64) {
    std::erase_if(inboxes_, [](const auto& open) { return open.second.expired(); });
  }
  auto& open = inboxes_[login];
  auto inbox = open.lock();
  if (inbox) return inbox;
  open = inbox = std::make_shared<Inbox>(
      context_, login, [this, login](const Pending& update) { return distribute(login, update); });
  return inbox;
}

bool PtpRouter::is_here(const PtpDestination& destination, const std::string& domain) const {
  const auto& node = destination.name.node;
  return node.empty() ? context_.broker.router().route(domain).local() : node == context_.node;
}

// None if the message is to wait in the login's inbox.
PtpRouter::Addressees PtpRouter::addressees(const PtpDestination& destination) {
  const auto& name = destination.name;
  const bool may_wait = destination.force_queuing && context_.broker.policy().knows(name.login);
  if (name.number != 0) {
    auto* session = session_table_.named(name.login, name.number);
    if (session != nullptr && session->options().refuses_ptp) throw denied(name);
    if (session == nullptr && (!may_wait || name.number < 0)) throw unknown_destination(name);
    return {session != nullptr ? session : &session_table_.reserve(name.login, name.number)};
  }
  auto sessions = session_table_.of_login(name.login);
  if (sessions.empty() && !may_wait && context_.broker.inbox_size(name.login) == 0) {
    throw unknown_destination(name);
  }
  std::erase_if(sessions, [](const auto* session) { return !session->takes_ptp(); });
  return sessions;
}

// The node whose inbox, or whose stand-in, takes a message for that one. It can wait for a link,
// unless none will come. As in xmlBlaster, a neighbour is tried for a node that is unknown here.
std::string PtpRouter::way_to(const std::string& node) const {
  if (node.empty() || node == context_.node || context_.broker.reaches(node)) return node;
  const auto* peer = context_.peer(node);
  const auto stays_unlinked = [peer](const UserSession* session) {
    return session->speaks_for_others() &&
           (peer == nullptr || (peer->dials_in && !session->options().accepts_tunnel));
  };
  if (std::ranges::any_of(session_table_.of_login(node), stays_unlinked)) {
    throw XmlBlasterError{codes::kNodeUnreachable,
                          "this node cannot log in at the xmlBlaster node {}; give that a "
                          "<clusternode> with a SOCKET address, or make a tunnel at both ends",
                          cite(node)};
  }
  const bool named =
      std::ranges::count(context_.broker.config().topology, node, &ClusterNode::id) > 0;
  return named || context_.foreign_nodes.empty() ? node : *context_.foreign_nodes.begin();
}

PtpRouter::Plan PtpRouter::plan_for(const PublishQos& qos, const std::string& domain) {
  Plan plan;
  for (auto destination : qos.destinations) {
    try {
      if (is_here(destination, domain)) {
        const auto found = addressees(destination);
        plan.sessions.insert(plan.sessions.end(), found.begin(), found.end());
        if (!found.empty()) continue;
        destination.name.node = context_.node;
      }
      plan.inboxes.emplace_back(destination, way_to(destination.name.node));
    } catch (const XmlBlasterError& refusal) {
      if (refusal.code() != codes::kUnknownDestination || !ignores_unknown_destinations(qos)) throw;
    }
  }
  return plan;
}

void PtpRouter::send(CoreCaller& core, const std::string& login, const Request& publish,
                     const PublishQos& qos, std::int64_t nanos, const SocketCallPtr& call) {
  const Pending update{ptp_message_from(context_, login, publish)};
  const auto [sessions, inboxes] = plan_for(qos, *publish.domain);
  check_room(context_, sessions);
  for (auto* session : sessions) {
    hand_over(*session, update);
    if (call && qos.persistent && session->core().stored()) session->core().save(part_of(call));
  }
  auto extension = qos.extension;
  extension.nanos = nanos;
  for (const auto& [destination, node] : inboxes) {
    send_by_core(core, send_of(publish, extension, destination, node), call);
  }
}

// The node's own messages get no notice, so one notice cannot bring another.
void PtpRouter::notify_sender(const Slice& message, const DispatchAction& action) try {
  if (message.envelope->sender.empty()) return;
  PublishQos qos;
  qos.destinations.push_back(
      {SessionName::parse(context_.qos_encoder.extension(message.front()).sender)});
  qos.extension = {.sender = context_.own_name(),
                   .markup = fmt::format("<state id='{}'/>", action.text()),
                   .nanos = context_.next_nanos()};
  const Request notice{.op = Op::publish,
                       .domain = "",
                       .topic = std::string{message.front().topic},
                       .data = "",
                       .options = write_options(binary::encode(qos.extension))};
  send(context_.own, "", notice, qos, qos.extension.nanos, nullptr);
} catch (const XmlBlasterError& refusal) {
  context_.dead_letters.warn(std::string{"a notifySender did not arrive: "} + refusal.what());
}

bool PtpRouter::distribute(const std::string& login, const Pending& update) {
  const auto& extension = context_.qos_encoder.extension(update.message.front());
  const PtpDestination destination{{context_.node, login, extension.to_session},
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
