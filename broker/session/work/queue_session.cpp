#include "broker/session/work/queue_session.hpp"

#include <fmt/core.h>

#include "broker/domain/leasing/checks.hpp"
#include "broker/session/work/receipt_routing.hpp"
#include "broker/session/work/scatter.hpp"

namespace blaster::work {
namespace {

constexpr std::size_t kMaxEphemeralIds = 100'000;
constexpr std::size_t kMaxUnanswered = 10'000;

bool takes_receipts(Op op) { return op == Op::done || op == Op::fail || op == Op::extend; }

Error too_many_unanswered() {
  return {Code::full, fmt::format("this connection has {} requests waiting; let some be "
                                  "answered before sending more",
                                  kMaxUnanswered)};
}

// Takes that many replies, and passes on one: the first error, if there is any.
Responder awaiting_all(std::size_t replies, Responder respond) {
  const auto left = std::make_shared<std::pair<std::size_t, Fault>>(replies, std::nullopt);
  const auto asker = respond.asker();
  return {asker, [left, respond = std::move(respond)](Reply&& reply) {
            if (!left->second) left->second = std::move(reply.error);
            if (--left->first == 0) respond({.error = std::move(left->second)});
          }};
}

}  // namespace

QueueSession::~QueueSession() {
  lifetime_.renew();
  waiting_.clear();
  inboxes_.clear();
  if (inbox_share_) inbox_share_->cleared = nullptr;
  worker_.reset();
  if (attached_.use_count() == 1 && !context_.draining) return;
  for (const auto& entry : attached_->rights) proxy_.keep_alives.interrupt(entry.first, caller_);
}

void QueueSession::handle(Command&& command, const Claimant& claimant, Responder respond) {
  command.caller = caller_;
  command.partition = 0;
  command.within.reset();
  auto& request = command.request;
  if (auto fault = check_request(request, context_.config.limits)) {
    return respond(refusal(std::move(*fault)));
  }
  const bool ordered = !request.queue.empty() || !request.queues.empty() ||
                       request.op == Op::fail || request.op == Op::unschedule;
  if (request.op == Op::pull || request.op == Op::elect || request.op == Op::extend) {
    request.session = claimant.session;
    request.seq = claimant.seq;
  }
  if (request.op == Op::worker && !request.name.empty()) worker_name_ = request.name;
  if (request.op == Op::pull || request.op == Op::extend) request.name = worker_name();
  if (!ordered || !holding()) return carry_out(std::move(command), std::move(respond));
  if (held_.size() >= kMaxUnanswered) return respond(refusal(too_many_unanswered()));
  held_.emplace_back([this, command = std::move(command), respond = std::move(respond)]() mutable {
    carry_out(std::move(command), std::move(respond));
  });
}

Worker& QueueSession::worker() {
  if (worker_) return *worker_;
  worker_ = std::make_unique<Worker>(context_, proxy_.keep_alives, proxy_.wakeups, new_share());
  return *worker_;
}

std::shared_ptr<ActiveJobs::Share> QueueSession::new_share() {
  return std::make_shared<ActiveJobs::Share>(
      ActiveJobs::Share{.cleared = [] {},
                        .client = &client_,
                        .extend = std::bind_front(&QueueSession::extend_for_client, this)});
}

void QueueSession::hold(std::string_view receipt, Millis lease, Kind kind) {
  if (kind == Kind::queue) {
    proxy_.active_jobs.hold(receipt, worker().share(), lease);
    worker_->update();
  } else if (kind == Kind::inbox && inbox_share_) {
    proxy_.active_jobs.hold(receipt, inbox_share_, lease);
  }
}

void QueueSession::extend_for_client(const std::string& receipt, Millis lease) {
  Request request{.op = Op::extend};
  request.receipt = receipt;
  request.lease = lease.count();
  handle({std::move(request)}, {}, {lifetime_.watch(), [](Reply&&) {}});
}

const std::string& QueueSession::worker_name() {
  if (worker_name_.empty()) {
    constexpr int kLongestPart = 100;  // In characters, so that the whole is a name.
    worker_name_ =
        fmt::format("{:.{}}{}{:.{}}", caller_.user, kLongestPart, caller_.user.empty() ? "" : "@",
                    context_.config.node_id, kLongestPart);
    if (connected()) worker_name_ += fmt::format("#{}", caller_.connection);
  }
  return worker_name_;
}

void QueueSession::resume() {
  while (!blocker_ && !held_.empty()) {
    const auto next = std::move(held_.front());
    held_.pop_front();
    next();
  }
}

void QueueSession::carry_out(Command&& command, Responder respond) {
  auto& request = command.request;
  if (takes_receipts(request.op)) return settle(std::move(command), std::move(respond));
  if (request.op == Op::inbox) return open_inbox(std::move(command), respond);
  if (!request.domain) request.domain.emplace();
  const auto& domain = *request.domain;
  const auto right = right_for(request).value_or(Right::write);
  auto fault = context_.policy.check(caller_, right, domain);
  const bool holds = request.op == Op::pull || request.op == Op::elect ||
                     request.op == Op::worker || request.ephemeral;
  if (!fault && holds) fault = attach(domain, right);
  // Where the default domain is another node's, Calls finds this queue in the node's own.
  if (!fault && holds && names_only_undelivered(request))
    fault = attach(context_.own_domain(), right);
  if (!fault && request.op == Op::result) fault = find_partition(context_, command);
  if (fault) return respond(refusal(std::move(*fault)));

  if (request.op == Op::pull || request.op == Op::elect || request.op == Op::result) {
    ask(std::move(command), right, std::move(respond));
  } else if (request.op == Op::worker) {
    request.stop ? worker().stop(domain, queues_named(request), std::move(respond))
                 : worker().start(domain, queues_named(request), std::move(respond));
  } else if (connected() && !request.registry.empty() && request.op != Op::query) {
    change_registry(std::move(command), std::move(respond));
  } else if (needs_empty_check(context_, request)) {
    scatter_if_empty(command, respond);
  } else {
    scatter(context_, std::move(command), std::move(respond));
  }
}

Fault QueueSession::attach(const std::string& domain, Right right) {
  if (!connected()) return std::nullopt;
  if (auto* held = find_or_null(attached_->rights, domain)) {
    *held = std::max(*held, right);
    return std::nullopt;
  }
  if (attached_->rights.size() >= context_.config.limits.domains) {
    return Error{Code::full, "this connection works in too many domains; raise limits/domains"};
  }
  attached_->rights.emplace(domain, right);
  proxy_.keep_alives.attach(domain, caller_);
  return std::nullopt;
}

void QueueSession::ask(Command&& command, Right right, Responder respond) {
  const auto& request = command.request;
  const bool pulls = request.op == Op::pull;
  const bool scatters = pulls && context_.calls.partitions(*request.domain).size() > 1;
  if (waiting_.size() + (large_results_ ? large_results_->waiting() : 0) >= kMaxUnanswered) {
    return respond(refusal(too_many_unanswered()));
  }
  if (request.op == Op::result) {
    if (!large_results_) large_results_ = std::make_unique<LargeResults>(context_, client_);
    respond = large_results_->completing(command, std::move(respond));
  }
  const auto number = ++waits_;
  auto& waiting = waiting_[number];
  waiting.domain = *request.domain;
  waiting.right = right;
  waiting.takes_long = scatters || request.wait.value_or(0) > 0;
  const auto names = names_in(request);
  waiting.names = Names(names.begin(), names.end());
  waiting.respond = std::move(respond);
  if (pulls && connected()) {
    waiting.lease = Millis{request.lease.value_or(kDefaultLease)};
    worker().pull_began();
  }
  const auto answer = [this, number](Reply&& reply) { answer_waiting(number, std::move(reply)); };
  if (!scatters) return context_.calls.call(std::move(command), {waiting.lifetime.watch(), answer});
  blocker_ = number;
  waiting.pull = std::make_unique<ScatterPull>(
      context_, proxy_.wakeups, proxy_.slow_partitions, std::move(command),
      [this, number] { unblock(number); }, answer);
}

void QueueSession::unblock(std::uint64_t blocker) {
  if (blocker_ != blocker) return;
  blocker_.reset();
  resume_.soon();
}

void QueueSession::answer_waiting(std::uint64_t number, Reply&& reply) {
  const auto node = waiting_.extract(number);
  unblock(number);
  const auto& waiting = node.mapped();
  if (waiting.lease) count_jobs(waiting, reply);
  waiting.respond(std::move(reply));
}

void QueueSession::count_jobs(const Waiting& pull, const Reply& reply) {
  if (reply.jobs) {
    for (const auto& job : *reply.jobs) {
      if (job.receipt) proxy_.active_jobs.hold(*job.receipt, worker_->share(), *pull.lease);
    }
    reply.jobs->empty() ? worker_->went_without(pull.domain, pull.names) : worker_->got_jobs();
  }
  worker_->pull_ended();
}

void QueueSession::settle(Command&& command, Responder respond) {
  auto others = split_by_receipts(context_, command);
  if (!others) return respond(refusal(others.error()));
  if (const auto& request = command.request; request.op == Op::extend) {
    const bool inbox = Receipt::parse(request.receipt)->kind == Kind::inbox;
    if (auto fault = attach(*request.domain, inbox ? Right::read : Right::write)) {
      return respond(refusal(std::move(*fault)));
    }
  }
  if (!others->empty()) respond = awaiting_all(others->size() + 1, std::move(respond));
  for (auto& part : *others) {
    auto tracked = tracking_jobs(part.request, respond);
    context_.calls.call(std::move(part), std::move(tracked));
  }
  auto tracked = tracking_jobs(command.request, std::move(respond));
  send_to_lease(context_, std::move(command), std::move(tracked));
}

// Keeps ActiveJobs true to what a `done`, `fail` or `extend` has done.
Responder QueueSession::tracking_jobs(const Request& request, Responder respond) {
  Few<std::size_t> keys;
  for (const auto receipt : receipts_named(request)) keys.push_back(ActiveJobs::key(receipt));
  std::optional<std::pair<std::string, Millis>> extension;
  if (request.op == Op::extend) {
    extension.emplace(request.receipt, Millis{request.lease.value_or(kDefaultLease)});
  }
  return {lifetime_.watch(),
          [this, keys = std::move(keys), extension, respond = std::move(respond)](Reply&& reply) {
            const bool stale = reply.error && reply.error->code == Code::stale_lease;
            for (const auto key : keys) {
              if (!reply.error && extension) {
                const auto& [receipt, lease] = *extension;
                hold(receipt, lease, Receipt::parse(receipt)->kind);
              } else if (!reply.error || (stale && keys.size() == 1)) {
                proxy_.active_jobs.drop(key);
              }
            }
            respond(std::move(reply));
          }};
}

// Ids are forgotten before their removal is sent, so that no restore can follow it, and again
// after it, since an earlier `register` may have been answered in between.
void QueueSession::change_registry(Command&& command, Responder respond) {
  const auto& request = command.request;
  auto& keep_alives = proxy_.keep_alives;
  const auto connection = caller_.connection;
  if (!attached_->rights.contains(*request.domain) ||
      (request.op == Op::remove && !request.force)) {
    return context_.calls.call(std::move(command), std::move(respond));
  }
  if (!request.ephemeral) {
    keep_alives.forget(request, connection);
  } else if (keep_alives.remembered(*request.domain, connection) >= kMaxEphemeralIds) {
    return respond(refusal({Code::full, fmt::format("this connection has {} ephemeral ids in the "
                                                    "domain; unregister some, or use another",
                                                    kMaxEphemeralIds)}));
  }
  Responder tracked{lifetime_.watch(), [&keep_alives, connection, request,
                                        respond = std::move(respond)](Reply&& reply) {
                      if (!request.ephemeral) {
                        keep_alives.forget(request, connection);
                      } else if (const auto ephemeral_owner = body_of<EphemeralOwner>(reply)) {
                        keep_alives.remember(request, *ephemeral_owner);
                      }
                      reply.body.reset();
                      respond(std::move(reply));
                    }};
  context_.calls.call(std::move(command), std::move(tracked));
}

void QueueSession::scatter_if_empty(const Command& command, const Responder& respond) {
  const auto number = ++waits_;
  blocker_ = number;
  check_empty(context_, command,
              {lifetime_.watch(), [this, number, command, respond](Reply&& check) {
                 if (check.error) {
                   respond(std::move(check));
                 } else {
                   held_.emplace_front([=, this] { scatter(context_, Command{command}, respond); });
                 }
                 unblock(number);
               }});
}

void QueueSession::open_inbox(Command&& command, const Responder& respond) {
  if (command.request.stop) {
    for (auto& [domain, reader] : inboxes_) reader.stop({lifetime_.watch(), [](Reply&&) {}});
    inboxes_.clear();
    return respond({});
  }
  const auto named = command.request.domain;
  Names domains;
  for (const auto& domain : {named.value_or(""), context_.own_domain()}) {
    auto fault = context_.check_inbox(caller_, domain);
    if (fault && !named && domain.empty()) continue;
    if (!fault) fault = attach(domain, Right::read);
    if (fault) return respond(refusal(std::move(*fault)));
    domains.push_back(domain);
  }
  std::erase_if(inboxes_, [](const auto& entry) { return entry.second.ended(); });
  if (!inbox_share_) inbox_share_ = new_share();
  const auto leased = [this](std::string_view receipt, Millis lease) {
    hold(receipt, lease, Kind::inbox);
  };
  for (const auto& domain : domains) {
    command.request.domain = domain;
    inboxes_.try_emplace(domain, context_, client_, command, leased);
  }
  respond({});
}

void QueueSession::drained() {
  for (auto& entry : inboxes_) entry.second.drained();
  if (large_results_) large_results_->drained();
  if (worker_) worker_->update();
}

void QueueSession::policy_changed() {
  const auto& user = caller_;
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto& entry = *next++;
    if (!entry.second.takes_long) continue;
    Fault fault;
    for (const auto& name : entry.second.names) {
      if (!fault)
        fault = context_.policy.check(user, entry.second.right, entry.second.domain, name);
    }
    if (fault) answer_waiting(entry.first, refusal(std::move(*fault)));
  }
  for (auto& [domain, reader] : inboxes_) {
    if (const auto fault = context_.check_inbox(user, domain)) reader.end(*fault);
  }
  for (const auto& [domain, right] : std::exchange(attached_->rights, {})) {
    const auto* inbox = find_or_null(inboxes_, domain);
    const bool reads_inbox = inbox != nullptr && !inbox->ended();
    if (worker_) worker_->expel(domain, context_.policy, user);
    const auto fault = context_.policy.check(user, right, domain);
    if (!fault || (right == Right::read && reads_inbox)) {
      attached_->rights.emplace(domain, right);
      continue;
    }
    proxy_.keep_alives.detach(domain, caller_.connection);
    if (reads_inbox) attach(domain, Right::read);
  }
  if (worker_) worker_->update();  // The domain may have gained a partition.
}

}  // namespace blaster::work
