#include "broker/domain/queues/work.hpp"

#include <list>

#include "broker/domain/queues/checks.hpp"
#include "broker/domain/queues/lines.hpp"
#include "broker/domain/queues/presence.hpp"
#include "broker/domain/queues/queue_ops.hpp"
#include "broker/domain/registries/registries.hpp"
#include "client/wire/binary.hpp"

namespace blaster {

struct Work::Parts {
  using HolderRange = work::HolderRange;
  using Notice = work::Notice;

  struct Pending {
    Command command;
    Responder respond;
  };
  // A `retry` that takes several turns, and the commands on its queue that came after it.
  struct Retrying : Pending {
    work::QueueOps::Retry progress;
    std::vector<Pending> behind;
  };

  explicit Parts(const DomainContext& surroundings)
      : context{surroundings},
        jobs{context, [this](const work::Queue& queue) { lines.offered(queue.key); }},
        handout{jobs},
        lines{context, handout},
        registries{context},
        presence{context, [this](auto entry, const auto& heirs) { give_up_on(entry, heirs); }},
        queues{context, jobs, [this](const std::string& queue) { return presence.workers(queue); }},
        retry_timer{context.loop, [this] { go_on_retrying(); }} {
    for (const auto entry : jobs.ledger().leases().entries()) presence.heard(entry);
    for (const auto entry : registries.entries()) presence.heard(entry);
  }

  void handle(Command&& command, Responder respond) {
    if (auto fault = work::check_request(command.request, context.limits)) {
      return respond(refusal(std::move(*fault)));
    }
    if (command.caller.connection != 0) presence.heard(command.caller.entry);
    lines.serve();
    // A `delete` cannot be held back: it would take along jobs that were enqueued after it.
    while (command.request.op == Op::remove && !retrying.empty()) go_on_retrying();
    for (auto& retry : retrying) {
      if (retry.command.request.queue != command.request.queue) continue;
      return retry.behind.push_back({std::move(command), std::move(respond)});
    }
    std::optional<Reply> reply;
    try {
      reply = carry_out(command, respond);
    } catch (const Damaged& damage) {
      reply = work::damaged(context, damage);
    }
    if (reply) context.answer(std::move(respond), std::move(*reply));
  }

  // Nothing if the answer comes some other way.
  std::optional<Reply> carry_out(Command& command, Responder& respond) {
    auto& request = command.request;
    switch (request.op) {
      case Op::inbox:
        if (request.replace) {  // The answer to an earlier poll may have been lost; `seq` is the
                                // last fence seen.
          const auto holder = work::Holder::of(command.caller);
          lines.dismiss({holder, holder}, Op::inbox);
          jobs.recall(command.caller, request.seq);
        }
        [[fallthrough]];
      case Op::pull:
      case Op::elect:
        lines.ask(std::move(command), std::move(respond));
        return std::nullopt;
      case Op::done:
        return verdict(jobs.done(command));
      case Op::fail:
        return verdict(jobs.fail(command));
      case Op::extend:
        return verdict(extend(command));
      case Op::modify:
        return verdict(queues.modify(request));
      case Op::cancel:
        return verdict(queues.cancel(request));
      case Op::buckets:
        return verdict(queues.buckets(request));
      case Op::configure:
        return queues.configure(request);
      case Op::stats:
        return queues.stats(request);
      case Op::peek:
        return queues.peek(request);
      case Op::retry:
        return retry(command, respond);
      case Op::list:
        return request.kind == "registries" ? registries.list(request) : queues.list(request);
      case Op::remove:
        return verdict(request.queue.empty() ? registries.remove(request) : queues.remove(request));
      case Op::enroll:
        return registries.enroll(command, false);
      case Op::withdraw:
        return registries.withdraw(request);
      case Op::query:
        registries.query(request, std::move(respond));
        return std::nullopt;
      case Op::work_notice:
        return notice(command, respond);
      default:
        return misunderstood();
    }
  }

  std::optional<Reply> notice(Command& command, Responder& respond) {
    Notice body;
    try {
      body = binary::decode<Notice>(command.request.notice);
    } catch (const binary::Malformed&) {
      return misunderstood();
    }
    const auto entry = command.caller.entry;
    const auto acquaintance = presence.heard(entry);
    switch (body.kind) {
      case Notice::Kind::alive: {
        Reply reply;
        reply.body = binary::encode(work::Standing{acquaintance, registries.tenancies(entry)});
        return reply;
      }
      case Notice::Kind::report:
        return verdict(report(entry, body));
      case Notice::Kind::watch:
        lines.watch(std::move(command), body.unused, std::move(respond));
        return std::nullopt;
      case Notice::Kind::heads:
        // Only a hint for the `pull` that follows, so it need not wait for a commit.
        respond(handout.heads(command.request, work::Handout::keys_of(command)));
        return std::nullopt;
      case Notice::Kind::restore:
        command.request.op = Op::enroll;
        if (auto fault = work::check_request(command.request, context.limits))
          return verdict(fault);
        return registries.enroll(command, true);
    }
    return misunderstood();
  }

  Fault report(std::uint64_t entry, const Notice& body) {
    for (const auto connection : body.closed) release({{entry, connection}, {entry, connection}});
    for (const auto& count : body.workers) {
      if (auto fault = presence.set_workers(entry, count)) return fault;
    }
    return std::nullopt;
  }

  // The lease stays with its connection for now: any other may extend it, and then end.
  Fault extend(const Command& command) {
    if (auto fault = jobs.extend(command)) return fault;
    const auto job = work::Receipt::parse(command.request.receipt)->id;
    const auto& lease = *jobs.ledger().leases().find(job);
    if (lease.holder.tied() && lease.holder.entry != command.caller.entry) {
      presence.name_heir(lease.holder.entry, {work::Holder::of(command.caller), job, lease.fence});
    }
    return std::nullopt;
  }

  void give_up_on(std::uint64_t entry, const work::Presence::Heirs& heirs) {
    for (const auto& heir : heirs) jobs.bequeath(entry, heir);
    release(HolderRange::of_entry(entry));
  }

  void release(const HolderRange& holders) {
    if (!holders.first.tied()) return;
    presence.drop_heirs(holders);
    lines.dismiss(holders);
    jobs.release(holders);
    registries.release(holders);
  }

  std::optional<Reply> retry(Command& command, Responder& respond) {
    work::QueueOps::Retry progress;
    if (auto reply = queues.retry(command.request, progress)) return reply;
    retrying.push_back({{std::move(command), std::move(respond)}, progress, {}});
    retry_timer.soon();
    return std::nullopt;
  }

  void go_on_retrying() {
    retry_timer.cancel();
    auto& first = retrying.front();
    if (auto reply = queues.retry(first.command.request, first.progress)) {
      auto finished = std::move(first);
      retrying.pop_front();
      context.answer(std::move(finished.respond), std::move(*reply));
      for (auto& next : finished.behind) handle(std::move(next.command), std::move(next.respond));
    }
    if (!retrying.empty()) retry_timer.soon();
  }

  static Reply verdict(Fault fault) { return fault ? refusal(std::move(*fault)) : Reply{}; }
  static Reply misunderstood() {
    return refusal({Code::bad_request,
                    "the master does not understand this request about queues; run the same "
                    "version on all nodes"});
  }

  const DomainContext& context;
  work::Jobs jobs;
  work::Handout handout;
  work::Lines lines;
  work::Registries registries;
  work::Presence presence;
  work::QueueOps queues;
  std::list<Retrying> retrying;
  Timer retry_timer;
};

Work::Work(const DomainContext& context) : parts_{std::make_unique<Parts>(context)} {}
Work::~Work() = default;

Outcome Work::add(const Message& write) { return parts_->jobs.add(write); }

void Work::add_alias(const Message& repeat, const std::string& job) {
  try {
    parts_->jobs.add_alias(repeat, job);
  } catch (const Damaged& damage) {
    work::damaged(parts_->context, damage);
  }
}

void Work::add_undelivered(const Message& write, const Error& reason) {
  parts_->jobs.add_undelivered(write, reason);
}

void Work::handle(Command&& command, Responder respond) {
  parts_->handle(std::move(command), std::move(respond));
}

bool Work::unused() const {
  const auto& ledger = parts_->jobs.ledger();
  return ledger.queues().empty() && ledger.idle() && parts_->lines.empty() &&
         parts_->registries.unused() && parts_->presence.empty();
}

std::string forwarded_job_id(const Origin& origin, std::uint32_t partition) {
  return work::JobName{0, origin, partition}.text();
}

}  // namespace blaster
