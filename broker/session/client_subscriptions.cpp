#include "broker/session/client_subscriptions.hpp"

#include "broker/routing/calls.hpp"

namespace blaster {
namespace {

// Whose durable subscription is meant: the caller's own, or for an admin the only one of that name.
Result<std::string> owner_of(const Request& request, const Reply& listed, const std::string& caller,
                             bool admin) {
  Names users;
  for (const auto& item : listed.items.value()) {
    const auto user = item.user.value_or("");
    if (item.name == request.durable && !holds(users, user)) users.push_back(user);
  }
  if (!request.user.empty() || !admin || users.empty()) {
    return request.user.empty() ? caller : request.user;
  }
  if (holds(users, caller)) return caller;
  if (users.size() == 1) return users.front();
  return Error{Code::conflict, std::to_string(users.size()) +
                                   " users have a durable subscription '" + request.durable +
                                   "'; say whose with `user`"};
}

}  // namespace

ClientSubscriptions::ClientSubscriptions(SessionContext& node, ClientSink& client,
                                         const Caller& caller, const AllowancePtr& allowance)
    : node_{node},
      caller_{caller},
      allowance_{allowance},
      set_{std::make_unique<SubscriptionSet>(node.loop, client, caller, *node.requests)},
      removal_timer_{node.loop, [this] { remove_ended(); }} {
  set_->owner.ended = [this](const std::string& sub) {
    ended_.push_back(sub);
    removal_timer_.soon();
  };
}

void ClientSubscriptions::handle(const Request& request, Responder respond) {
  if (request.op == Op::unsubscribe && request.sub.empty()) {
    if (!request.group.empty()) return drop_groups(request, respond);
    if (!request.durable.empty()) return drop_by_name(request, respond);
  }
  if (auto fault = require_name("sub", request.sub)) return respond(refusal(*fault));
  remove_ended();
  if (request.op == Op::subscribe) return subscribe(request, std::move(respond));
  const auto found = set_->by_name.find(request.sub);
  if (found == set_->by_name.end()) {
    return respond(refusal({Code::not_found, "this connection has no subscription '" + request.sub +
                                                 "'; use the `sub` that you subscribed with"}));
  }
  if (request.op == Op::ack) return found->second->acknowledge(request, std::move(respond));
  unsubscribe(request, respond);
}

void ClientSubscriptions::subscribe(const Request& request, Responder respond) {
  if (set_->by_name.contains(request.sub)) {
    return respond(refusal({Code::conflict, "this connection has a subscription '" + request.sub +
                                                "' already; choose another name, or unsubscribe"}));
  }
  if (set_->by_name.size() >= node_.config.limits.connection_subscriptions) {
    return respond(
        refusal({Code::full, "this connection has " + std::to_string(set_->by_name.size()) +
                                 " subscriptions; use wildcards, or raise "
                                 "limits/connectionSubscriptions"}));
  }
  auto options = ClientSubscription::options_of(node_, request, caller_);
  if (!options) return respond(refusal(options.error()));
  options->behind = set_->owner.client->was_behind(request.sub);
  if (allowance_) {
    auto hold = allowance_->add_subscription(options->selector.has_xpath());
    if (!hold) return respond(refusal(hold.error()));
    options->hold = std::move(*hold);
  }
  auto& made = set_->by_name[request.sub] = std::make_unique<ClientSubscription>(
      node_, set_->owner, std::move(*options), request, std::move(respond));
  made->place();
}

// If the position cannot be dropped the subscription stays, so that the client can try again.
void ClientSubscriptions::unsubscribe(const Request& request, const Responder& respond) {
  auto& subscription = *set_->by_name.at(request.sub);
  auto drop = request.drop ? subscription.begin_drop() : std::nullopt;
  if (!drop) {
    subscription.close();
    remove_ended();
    return respond({});
  }
  const auto alive = subscription.watch();
  node_.calls->call(std::move(*drop),
                    {lifetime_.watch(), [&subscription, alive, respond](Reply&& reply) {
                       if (!reply.error && !alive.expired()) subscription.close();
                       respond(std::move(reply));
                     }});
}

void ClientSubscriptions::drop_by_name(const Request& request, const Responder& respond) {
  const auto domain = request.domain.value_or("");
  const bool admin = node_.policy.is_admin(caller_);
  if (auto fault = check_name("durable", request.durable)) return respond(refusal(*fault));
  if (!admin && !request.user.empty() && request.user != caller_.user) {
    return respond(refusal({Code::forbidden,
                            "only an admin may drop another user's durable subscription; see "
                            "security/admins"}));
  }
  if (auto fault = admin ? Fault{} : node_.check(caller_, Right::read, domain)) {
    return respond(refusal(*fault));
  }
  const auto drop = [this, request, respond, domain, admin](Reply&& listed) {
    if (!listed.items) return respond(std::move(listed));
    auto owner = caller_;
    const auto user = owner_of(request, listed, owner.user, admin);
    if (!user) return respond(refusal(user.error()));
    owner.user = *user;
    node_.calls->call(
        {{.op = Op::drop_durable, .domain = domain, .durable = request.durable}, owner}, respond);
  };
  Request list{.op = Op::list, .domain = domain};
  list.kind = "durables";
  list.page = request.durable;
  list.limit = kMaxPageItems;
  node_.calls->call({std::move(list), caller_}, {lifetime_.watch(), drop});
}

void ClientSubscriptions::drop_groups(const Request& request, const Responder& respond) {
  Request drop{.op = Op::drop_durable, .domain = request.domain.value_or("")};
  drop.group = request.group;
  drop.session = request.session;
  if (!drop.session.empty()) drop.notice = GroupKey{drop.group, SelectorText::of(request)}.text();
  drop.force = node_.policy.is_admin(caller_);
  auto fault = check_name("group", request.group);
  if (!fault && !drop.force) fault = node_.check(caller_, Right::read, drop.domain.value_or(""));
  if (fault) return respond(refusal(std::move(*fault)));
  node_.calls->call({std::move(drop), caller_}, respond);
}

void ClientSubscriptions::remove_ended() {
  for (const auto& name : std::exchange(ended_, {})) set_->by_name.erase(name);
}

}  // namespace blaster
