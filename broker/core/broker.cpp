#include "broker/core/broker.hpp"

#include "broker/forward/circuit_client.hpp"
#include "broker/forward/circuit_server.hpp"
#include "broker/replica/departure.hpp"
#include "broker/routing/call_sender.hpp"
#include "broker/routing/message_ages.hpp"
#include "broker/routing/peer_calls.hpp"
#include "broker/session/client_connection.hpp"
#include "broker/session/closed_subscriptions.hpp"
#include "broker/session/groups/group_link.hpp"
#include "broker/session/health.hpp"
#include "broker/session/lasting/sessions.hpp"
#include "broker/session/requests/request_link.hpp"
#include "broker/subscribe/get.hpp"
#include "broker/subscribe/interest_server.hpp"
#include "broker/subscribe/stored_mirrors.hpp"

namespace blaster {

// Each part is entered in the context before the next is made, and is destroyed after those that
// use it.
struct Broker::Parts final : Links::Listener {
  Parts(Loop& loop, Disk& disk, Coordinator* coordinator, Config config, Policy policy)
      : node{{{{{loop, std::move(config), std::move(policy)}}}}} {
    const auto is_own = [this](const DomainId& domain) {
      return own_group_of(*node.router, node.self(), domain).empty();
    };
    Names group_names;
    for (const auto* hop : node.router->groups()) group_names.push_back(hop->group);
    own_disk = leave_former_groups(
        loop, disk, group_names,
        [this](const DomainId& domain) {
          return node.router->route(domain.name, domain.partition).local();
        },
        is_own);
    node.local = &local.emplace(loop, *own_disk, node.memory, node.config.grace, is_own,
                                [this](auto& name) { return node.names_domain(name); });
    node.groups = &groups.emplace(node, disk, coordinator);
    node.links = &links.emplace(node, *this, local->journal());
    node.upstreams = &upstreams.emplace(node);
    node.ages = &message_ages;
    node.interests = &interests.emplace(node);
    node.calls = &calls.emplace(node, reads.emplace(node));
    node.subscriptions = &subscriptions.emplace(node);
    stored_mirrors.emplace(node);
    node.groups->masters_changed = [this] { subscriptions->place_all(); };
    node.outbox = &outbox.emplace(node);
    node.queue_proxy = &queue_proxy.emplace(node);
    node.requests = &requests.emplace(node);
    node.presence = &presence.emplace(node);
    node.closed_subscriptions = &closed_subscriptions.emplace(loop);
    node.sessions = &sessions.emplace(
        node, local->journal(),
        [this](ClientSink& client, Login login) { return connect(client, std::move(login)); });
  }

  std::unique_ptr<RequestSink> connect(ClientSink& client, Login login) {
    return std::make_unique<ClientConnection>(node, connections, client, std::move(login),
                                              ++last_connection);
  }

  // In the order in which they get a link's capacity, and let go when it closes.
  void add_services(Link& link) override {
    link.add<PeerCalls>(node);
    link.add<CallSender>(node);
    link.add<InterestClient>(node);
    link.add<CircuitClient>(node);
    link.add<InterestServer>(node);
    link.add<CircuitServer>(node);
    link.add<GroupLink>(node);
    link.add<RequestLink>(node);
  }
  Adverts adverts() override { return upstreams->adverts(); }
  std::vector<OutboxStatus> backlogs() override { return outbox->backlogs(); }
  void link_heard(Link& link, bool came_up) override {
    if (came_up) groups->link_changed(link.peer());
    upstreams->reconsider();
  }
  void link_closed(Link& link, bool was_up) override {
    upstreams->reconsider();
    calls->carrier_lost(&link, "the link to " + link.peer() + " broke");
    if (was_up) groups->link_changed(link.peer());
  }

  // What can still be confirmed is given a moment; the rest goes to disk and is answered `queued`.
  void continue_drain() {
    const auto spent = node.loop.now() - drain_started;
    const bool busy = !handed_over || outbox->flowing() || !calls->idle();
    if (!busy || spent > Millis{2'500}) {
      outbox->store_all();
      sessions->save_all();
      if (local->journal().idle() || spent > Millis{8'000}) return std::exchange(drained, {})();
    }
    drain_timer.after(Millis{5});
  }

  SessionContext node;
  MessageAges message_ages{node};
  std::unique_ptr<Disk> own_disk;
  std::optional<MasterDomains> local;
  std::optional<GroupBindings> groups;
  std::optional<Links> links;
  std::optional<Upstreams> upstreams;
  std::optional<Interests> interests;
  std::optional<Reads> reads;
  std::optional<Calls> calls;
  std::optional<Subscriptions> subscriptions;
  std::optional<StoredMirrors> stored_mirrors;
  std::optional<Outbox> outbox;
  std::optional<work::QueueProxy> queue_proxy;
  std::optional<Requests> requests;
  std::optional<Presence> presence;
  std::optional<ClosedSubscriptions> closed_subscriptions;
  ClientConnection::List connections;
  std::uint64_t last_connection = 0;
  std::optional<Sessions> sessions;

  std::function<void()> drained;
  Instant drain_started{};
  bool handed_over = false;
  Timer drain_timer{node.loop, [this] { continue_drain(); }};
};

Broker::Broker(Loop& loop, Disk& disk, Coordinator* coordinator, Config config, Policy policy)
    : parts_{
          std::make_unique<Parts>(loop, disk, coordinator, std::move(config), std::move(policy))} {}

Broker::~Broker() = default;

std::unique_ptr<RequestSink> Broker::open_connection(ClientSink& client, Login login) {
  return parts_->connect(client, std::move(login));
}

Sessions& Broker::sessions() { return *parts_->sessions; }

Journal& Broker::journal() { return parts_->local->journal(); }

LogMemory& Broker::log_memory() { return parts_->node.memory; }

MessageAges& Broker::message_ages() { return parts_->message_ages; }

Calls& Broker::calls() { return *parts_->node.calls; }

std::size_t Broker::inbox_size(std::string_view user) {
  const auto domain = parts_->local->open(node_domain(parts_->node.self()));
  return domain ? (*domain)->work().inbox_size(user) : 0;
}

std::unique_ptr<LinkReceiver> Broker::open_link(LinkTransport& transport, const std::string& peer,
                                                bool dialled) {
  return std::make_unique<Link>(parts_->node, transport, peer, dialled);
}

bool Broker::has_link_to(const std::string& node) const {
  const auto* peer = parts_->links->find(node);
  return peer != nullptr && peer->link() != nullptr;
}

bool Broker::reaches(const std::string& node) const {
  return std::ranges::any_of(parts_->links->peers(), [&](const auto& peer) {
    return peer.second.link() != nullptr &&
           (peer.first == node || peer.second.adverts.contains({node_domain(node), 0}));
  });
}

void Broker::report_dial_failure(const std::string& peer, const std::string& problem) {
  if (auto* known = parts_->links->find(peer)) known->problem = problem;
}

void Broker::count_link_bytes(const std::string& peer, std::size_t in, std::size_t out) {
  if (auto* known = parts_->links->find(peer)) {
    known->bytes_in += static_cast<std::int64_t>(in);
    known->bytes_out += static_cast<std::int64_t>(out);
  }
}

void Broker::set_connection_table(ConnectionTable* connections) {
  parts_->node.connections = connections;
}

void Broker::count_refusal(Code code) { ++parts_->node.measurements.refusals[code]; }

Measurements Broker::measurements() const {
  auto taken = measure(parts_->node);
  taken.memory.push_back(
      {"sessions", parts_->sessions->queued_bytes(), PendingQueue::kMaxNodeBytes});
  return taken;
}

Fault Broker::check_ready() const { return blaster::check_ready(parts_->node); }

Fault Broker::reload(Config config, Policy policy) {
  auto& node = parts_->node;
  if (config.node_id != node.self()) {
    return Error{Code::conflict, "cluster.node.id has changed; restart the node to rename it"};
  }
  auto router = std::make_unique<const Router>(config.node_id, config.topology);
  if (auto fault = node.groups->check_reload(*router)) return fault;

  node.config = std::move(config);
  node.policy = std::move(policy);
  node.router = std::move(router);
  ++node.generation;
  node.local->limits_changed();
  for (const auto& [name, binding] : node.groups->all()) {
    if (auto* led = binding.master_domains()) led->limits_changed();
  }
  node.groups->reloaded();
  node.links->reloaded();
  node.upstreams->reconsider();
  parts_->stored_mirrors->configure();
  node.subscriptions->reloaded();
  node.outbox->reloaded();
  for (auto* connection : parts_->connections) connection->policy_changed();
  parts_->sessions->policy_changed();
  return std::nullopt;
}

const Config& Broker::config() const { return parts_->node.config; }
const Policy& Broker::policy() const { return parts_->node.policy; }
const Router& Broker::router() const { return *parts_->node.router; }

void Broker::drain(std::function<void()> done) {
  auto& parts = *parts_;
  if (std::exchange(parts.node.draining, true)) return;
  parts.drained = std::move(done);
  parts.drain_started = parts.node.loop.now();
  parts.groups->hand_over([&parts] { parts.handed_over = true; });
  parts.drain_timer.soon();
}

}  // namespace blaster
