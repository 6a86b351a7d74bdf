#include "broker/cluster/work/desk_session.hpp"

#include <fmt/core.h>

#include "broker/cluster/work/spread.hpp"
#include "broker/domain/queues/checks.hpp"
#include "broker/domain/queues/names.hpp"

namespace blaster::work {
namespace {

constexpr std::size_t kMaxEphemeralIds = 100'000;
constexpr std::size_t kMaxUnanswered = 10'000;

bool takes_receipts(Op op) { return op == Op::done || op == Op::fail || op == Op::extend; }

Reply needs_connection(Op op) {
  return refusal({Code::bad_request,
                  fmt::format("`{}` needs a lasting connection; use WebSocket", name_of(op))});
}

Error too_many_unanswered() {
  return {Code::full, fmt::format("this connection has {} requests waiting; let some be "
                                  "answered before sending more",
                                  kMaxUnanswered)};
}

}  // namespace

DeskSession::DeskSession(Desk& desk, Client& client, Caller caller)
    : desk_{desk},
      office_{desk.office},
      client_{client},
      caller_{std::move(caller)},
      resume_{office_.loop, [this] { resume(); }} {}

DeskSession::~DeskSession() {
  lifetime_.renew();
  waiting_.clear();
  inboxes_.clear();
  worker_.reset();
  for (const auto& entry : attached_) desk_.masters.detach(entry.first, caller_.connection);
}

void DeskSession::handle(Request&& request, Responder respond) {
  if (auto fault = check_request(request, office_.config.limits)) {
    return respond(refusal(std::move(*fault)));
  }
  const bool ordered = !request.queue.empty() || !request.queues.empty() || request.op == Op::fail;
  Command command{std::move(request), caller_};
  if (!ordered || !holding()) return carry_out(std::move(command), std::move(respond));
  if (held_.size() >= kMaxUnanswered) return respond(refusal(too_many_unanswered()));
  held_.emplace_back([this, command = std::move(command), respond = std::move(respond)]() mutable {
    carry_out(std::move(command), std::move(respond));
  });
}

void DeskSession::resume() {
  while (!blocker_ && !held_.empty()) {
    const auto next = std::move(held_.front());
    held_.pop_front();
    next();
  }
}

void DeskSession::carry_out(Command&& command, Responder respond) {
  auto& request = command.request;
  if (takes_receipts(request.op)) return settle(std::move(command), std::move(respond));
  if (request.op == Op::inbox) return open_inbox(std::move(command), respond);
  if (!request.domain) request.domain.emplace();
  const auto& domain = *request.domain;
  const bool reads_leader = request.op == Op::elect && request.candidate.empty();
  const auto right = reads_leader ? Right::read : right_for(request.op).value_or(Right::write);
  auto fault = office_.check(caller_.user, right, domain);
  const bool holds = request.op == Op::pull || request.op == Op::elect ||
                     request.op == Op::worker || request.ephemeral;
  if (!fault && holds) fault = attach(domain, right);
  // Where the default domain is another node's, the dispatcher finds this queue in the node's own.
  if (!fault && holds &&
      (request.queue == kUndelivered ||
       (request.queues.size() == 1 && request.queues[0] == kUndelivered))) {
    fault = attach(office_.own_domain(), right);
  }
  if (fault) return respond(refusal(std::move(*fault)));

  if (request.op == Op::pull || request.op == Op::elect) {
    ask(std::move(command), right, std::move(respond));
  } else if (request.op == Op::worker) {
    if (!lasting()) return respond(needs_connection(request.op));
    request.stop ? worker().stop(domain, queues_named(request), std::move(respond))
                 : worker().start(domain, queues_named(request), std::move(respond));
  } else if (lasting() && !request.registry.empty() && request.op != Op::query) {
    change_registry(std::move(command), std::move(respond));
  } else if (needs_empty_check(office_, request)) {
    remove_if_empty(command, respond);
  } else {
    spread(office_, std::move(command), std::move(respond));
  }
}

Worker& DeskSession::worker() {
  if (!worker_) worker_ = std::make_unique<Worker>(office_, desk_.masters, desk_.wakeups, client_);
  return *worker_;
}

Fault DeskSession::attach(const std::string& domain, Right right) {
  if (!lasting()) return std::nullopt;
  if (const auto found = attached_.find(domain); found != attached_.end()) {
    found->second = std::max(found->second, right);
    return std::nullopt;
  }
  if (attached_.size() >= office_.config.limits.domains) {
    return Error{Code::full, "this connection works in too many domains; raise limits/domains"};
  }
  attached_.emplace(domain, right);
  desk_.masters.attach(domain, caller_);
  return std::nullopt;
}

void DeskSession::ask(Command&& command, Right right, Responder respond) {
  const auto& request = command.request;
  const bool pulls = request.op == Op::pull;
  const bool spreads = pulls && office_.dispatcher.partitions(*request.domain).size() > 1;
  if (waiting_.size() >= kMaxUnanswered) return respond(refusal(too_many_unanswered()));
  if (pulls && lasting()) respond = counting_jobs(request, std::move(respond));
  if (!spreads && request.wait.value_or(0) == 0) {
    return office_.dispatcher.call(std::move(command), std::move(respond));
  }

  const auto number = ++waits_;
  auto& waiting = waiting_[number];
  waiting.domain = *request.domain;
  waiting.right = right;
  waiting.respond = std::move(respond);
  const auto answer = [this, number](Reply&& reply) { answer_waiting(number, std::move(reply)); };
  if (!spreads)
    return office_.dispatcher.call(std::move(command), {waiting.lifetime.watch(), answer});
  blocker_ = number;
  waiting.pull = std::make_unique<SpreadPull>(
      office_, desk_.wakeups, desk_.laggards, std::move(command),
      [this, number] { unblock(number); }, answer);
}

void DeskSession::unblock(std::uint64_t blocker) {
  if (blocker_ != blocker) return;
  blocker_.reset();
  resume_.soon();
}

void DeskSession::answer_waiting(std::uint64_t number, Reply&& reply) {
  const auto node = waiting_.extract(number);
  unblock(number);
  node.mapped().respond(std::move(reply));
}

Responder DeskSession::counting_jobs(const Request& pull, Responder respond) {
  worker().pull_began();
  const Millis lease{pull.lease.value_or(kDefaultLease)};
  return {lifetime_.watch(), [this, lease, respond = std::move(respond)](Reply&& reply) {
            for (std::size_t at = 0; reply.jobs && at < reply.jobs->size(); ++at) {
              const auto& receipt = (*reply.jobs)[at].receipt;
              if (receipt) desk_.workload.hold(Workload::key(*receipt), worker_->share(), lease);
            }
            worker_->pull_ended();
            respond(std::move(reply));
          }};
}

void DeskSession::settle(Command&& command, Responder respond) {
  auto parts = split_by_receipts(office_, std::move(command));
  if (!parts) return respond(refusal(parts.error()));
  if (const auto& first = parts->front().request; first.op == Op::extend) {
    const bool inbox = Receipt::parse(first.receipt)->kind == Kind::inbox;
    if (auto fault = attach(*first.domain, inbox ? Right::read : Right::write)) {
      return respond(refusal(std::move(*fault)));
    }
  }
  if (parts->size() > 1) {
    const auto asker = respond.asker();
    respond = {asker, [missing = parts->size(), worst = Reply{},
                       respond = std::move(respond)](Reply&& reply) mutable {
                 if (reply.error && !worst.error) worst = std::move(reply);
                 if (--missing == 0) respond(std::move(worst));
               }};
  }
  const auto shared = std::make_shared<const Responder>(std::move(respond));
  for (auto& part : *parts) {
    auto noted = noting_end(part.request, shared);
    office_.dispatcher.call(std::move(part), std::move(noted));
  }
}

// Keeps the workload true to what a `done`, `fail` or `extend` has done.
Responder DeskSession::noting_end(const Request& request,
                                  std::shared_ptr<const Responder> respond) {
  std::vector<std::size_t> keys;
  for (const auto receipt : receipts_named(request)) keys.push_back(Workload::key(receipt));
  std::optional<Millis> extension;
  if (request.op == Op::extend) {
    if (Receipt::parse(request.receipt)->kind != Kind::queue) keys.clear();
    extension = Millis{request.lease.value_or(kDefaultLease)};
  }
  return {lifetime_.watch(),
          [this, keys = std::move(keys), extension, respond = std::move(respond)](Reply&& reply) {
            const bool stale = reply.error && reply.error->code == Code::stale_lease;
            for (const auto key : keys) {
              if (!reply.error && extension) {
                desk_.workload.hold(key, worker().share(), *extension);
                worker_->update();
              } else if (!reply.error || (stale && keys.size() == 1)) {
                desk_.workload.drop(key);
              }
            }
            (*respond)(std::move(reply));
          }};
}

// Ids are forgotten before their removal is sent, so that no putting back can follow it, and again
// after it, since an earlier `register` may have been answered in between.
void DeskSession::change_registry(Command&& command, Responder respond) {
  const auto& request = command.request;
  auto& masters = desk_.masters;
  const auto connection = caller_.connection;
  if (!attached_.contains(*request.domain) || (request.op == Op::remove && !request.force)) {
    return office_.dispatcher.call(std::move(command), std::move(respond));
  }
  if (!request.ephemeral) {
    masters.forget(request, connection);
  } else if (masters.remembered(*request.domain, connection) >= kMaxEphemeralIds) {
    return respond(refusal({Code::full, fmt::format("this connection has {} ephemeral ids in the "
                                                    "domain; unregister some, or use another",
                                                    kMaxEphemeralIds)}));
  }
  Responder noted{lifetime_.watch(),
                  [&masters, connection, request, respond = std::move(respond)](Reply&& reply) {
                    if (!request.ephemeral) {
                      masters.forget(request, connection);
                    } else if (const auto tenancy = body_of<Tenancy>(reply)) {
                      masters.remember(request, *tenancy);
                    }
                    reply.body.reset();
                    respond(std::move(reply));
                  }};
  office_.dispatcher.call(std::move(command), std::move(noted));
}

void DeskSession::remove_if_empty(const Command& command, const Responder& respond) {
  const auto number = ++waits_;
  blocker_ = number;
  check_empty(office_, command,
              {lifetime_.watch(), [this, number, command, respond](Reply&& check) {
                 if (check.error) {
                   respond(std::move(check));
                 } else {
                   held_.emplace_front([=, this] { spread(office_, Command{command}, respond); });
                 }
                 unblock(number);
               }});
}

void DeskSession::open_inbox(Command&& command, const Responder& respond) {
  if (!lasting()) return respond(needs_connection(Op::inbox));
  const auto named = command.request.domain;
  Names domains;
  for (const auto& domain : {named.value_or(""), office_.own_domain()}) {
    auto fault = office_.check_inbox(caller_.user, domain);
    if (fault && !named && domain.empty()) continue;
    if (!fault) fault = attach(domain, Right::read);
    if (fault) return respond(refusal(std::move(*fault)));
    domains.push_back(domain);
  }
  std::erase_if(inboxes_, [](const auto& entry) { return entry.second.ended(); });
  for (const auto& domain : domains) {
    command.request.domain = domain;
    inboxes_.try_emplace(domain, office_, client_, command);
  }
  respond({});
}

void DeskSession::drained() {
  for (auto& entry : inboxes_) entry.second.drained();
  if (worker_) worker_->update();
}

void DeskSession::policy_changed() {
  const auto& user = caller_.user;
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto& entry = *next++;
    if (auto fault = office_.check(user, entry.second.right, entry.second.domain)) {
      answer_waiting(entry.first, refusal(std::move(*fault)));
    }
  }
  for (auto& [domain, reader] : inboxes_) {
    if (const auto fault = office_.check_inbox(user, domain)) reader.end(*fault);
  }
  for (const auto& [domain, right] : std::exchange(attached_, {})) {
    const auto inbox = inboxes_.find(domain);
    const bool reads_inbox = inbox != inboxes_.end() && !inbox->second.ended();
    const auto fault = office_.check(user, right, domain);
    if (!fault || (right == Right::read && reads_inbox)) {
      attached_.emplace(domain, right);
      continue;
    }
    if (worker_) worker_->expel(domain, *fault);
    desk_.masters.detach(domain, caller_.connection);
    if (reads_inbox) attach(domain, Right::read);
  }
  if (worker_) worker_->update();  // The domain may have gained a partition.
}

}  // namespace blaster::work
