#include "broker/domain/queues/queue_engine.hpp"

#include <list>

#include "broker/base/damage.hpp"
#include "broker/base/lookup.hpp"
#include "broker/domain/leasing/checks.hpp"
#include "broker/domain/queues/pull_waiters.hpp"
#include "broker/domain/queues/queue_ops.hpp"
#include "broker/domain/queues/schedules.hpp"
#include "broker/domain/registries/registries.hpp"

namespace blaster {

struct QueueEngine::Parts final : work::JobWatcher {
  using LeaseOwnerRange = work::LeaseOwnerRange;
  using NodeReport = work::NodeReport;

  struct Pending {
    Command command;
    Responder respond;
    work::QueueOps::Progress progress;
  };
  // A `retry`, `purge` or `pull` that takes several turns, and the commands on its queue that its
  // connection sent after it. Other clients go on meanwhile.
  struct LongOp : Pending {
    std::vector<Pending> behind;
    work::JobPicker::ColdJobs cold;

    work::LeaseOwner owner() const { return work::LeaseOwner::of(command.caller); }

    bool precedes(const Command& later) const {
      if (later.caller.connection == 0 || work::LeaseOwner::of(later.caller) != owner()) {
        return false;
      }
      const auto own = work::queues_named(command.request);
      return std::ranges::any_of(work::queues_named(later.request), [&own](const auto& queue) {
        return std::ranges::binary_search(own, queue);
      });
    }
  };

  explicit Parts(const DomainContext& domain) : context{domain} {
    jobs.repair();
    for (const auto incarnation : jobs.queue_state().leases().incarnations())
      liveness.heard(incarnation);
    for (const auto incarnation : registries.incarnations()) liveness.heard(incarnation);
  }

  void offered(const work::Queue& queue) override { waiters.offered(queue.key); }
  bool awaits(work::JobId id) const override { return waiters.awaits(id); }
  void ended(work::JobId id) override { waiters.ended(id); }
  void many_ended() override { waiters.many_ended(); }

  // `next_id` is that of the first job to arrive after the command.
  void handle(Command& command, Responder& respond, work::JobId next_id) {
    if (auto fault = work::check_request(command.request, context.limits)) {
      return respond(refusal(std::move(*fault)));
    }
    if (command.caller.connection != 0) liveness.heard(command.caller.incarnation);
    waiters.serve();
    const auto precedes = [&command](const LongOp& earlier) { return earlier.precedes(command); };
    for (auto earlier = std::ranges::find_if(long_ops, precedes); earlier != long_ops.end();
         earlier = std::ranges::find_if(long_ops, precedes)) {
      // A `delete` cannot be held back: it would take along jobs that were enqueued after it.
      if (command.request.op != Op::remove) {
        return earlier->behind.push_back({std::move(command), std::move(respond), {next_id}});
      }
      continue_long_op(earlier);
    }
    try {
      carry_out(command, respond, next_id);
    } catch (const Damaged& damage) {
      context.answer(std::move(respond), refusal(report_damage(context, damage)));
    }
  }

  void carry_out(Command& command, Responder& respond, work::JobId next_id) {
    switch (command.request.op) {
      case Op::inbox:
        if (command.request.replace) replace_inbox_poll(command);
        if (command.request.stop) return context.answer(std::move(respond), {});
        [[fallthrough]];
      case Op::elect:
      case Op::result:
        return waiters.ask(std::move(command), std::move(respond));
      case Op::pull:
        return begin_pull(command, respond);
      case Op::done:
        return confirm(jobs.done(command), respond);
      case Op::retry:
      case Op::purge:
        return begin_long_op(command, respond, {next_id});
      case Op::query:
        return registries.query(command.request, std::move(respond));
      case Op::work_notice:
        return take_report(command, respond);
      default:
        auto reply = answer_to(command);
        return context.answer(std::move(respond), std::move(reply));
    }
  }

  // As DomainContext::answer, but the large Reply is made only when it is due.
  void confirm(Fault fault, Responder& respond) {
    context.journal.after_commit(
        [fault = std::move(fault), respond = std::move(respond)] { respond(reply_to(fault)); });
  }

  // The answer to an earlier poll may have been lost; `seq` is the last fence seen.
  void replace_inbox_poll(const Command& command) {
    const auto owner = work::LeaseOwner::of(command.caller);
    waiters.dismiss({owner, owner}, Op::inbox);
    jobs.recall(command.caller, command.request.seq);
  }

  // For the ops that never wait.
  Reply answer_to(Command& command) {
    auto& request = command.request;
    switch (request.op) {
      case Op::fail:
        return reply_to(jobs.fail(command));
      case Op::extend:
        return extend(command);
      case Op::modify:
        return reply_to(queues.modify(request));
      case Op::cancel:
        return reply_to(queues.cancel(request));
      case Op::buckets:
        return reply_to(queues.buckets(request));
      case Op::configure:
        return queues.configure(request);
      case Op::stats:
        return queues.stats(request);
      case Op::peek:
        return queues.peek(request);
      case Op::schedule:
        return schedules.declare(command);
      case Op::unschedule:
        return schedules.remove(command);
      case Op::list:
        if (request.kind == "schedules") return schedules.list(command);
        return request.kind == "registries" ? registries.list(command) : queues.list(command);
      case Op::remove:
        return reply_to(request.queue.empty() ? registries.remove(request)
                                              : queues.remove(request));
      case Op::register_ids:
        return registries.register_ids(command, false);
      case Op::unregister_ids:
        return registries.unregister_ids(request);
      default:
        return unknown_request();
    }
  }

  void take_report(Command& command, Responder& respond) {
    const auto report = report_in(command.request);
    if (!report) return respond(unknown_request());
    const auto incarnation = command.caller.incarnation;
    liveness.heard(incarnation);
    if (report->kind == NodeReport::Kind::alive) {
      liveness.answer(command, std::move(respond),
                      [this, incarnation] { return holdings_of(incarnation); });
    } else if (report->kind == NodeReport::Kind::watch) {
      waiters.watch(std::move(command), report->unused, std::move(respond));
    } else if (report->kind == NodeReport::Kind::preview && report->borrowed.empty()) {
      respond(picker.preview(command));  // Only a hint for a `pull`, so it waits for no commit.
    } else {
      auto reply = answer_to(*report, command);
      context.answer(std::move(respond), std::move(reply));
    }
  }

  static std::optional<NodeReport> report_in(const Request& request) try {
    return binary::decode<NodeReport>(request.notice);
  } catch (const binary::Malformed&) {
    return std::nullopt;
  }

  Reply answer_to(const NodeReport& report, Command& command) {
    auto& request = command.request;
    switch (report.kind) {
      case NodeReport::Kind::changes:
        return reply_to(apply_changes(command.caller.incarnation, report));
      case NodeReport::Kind::preview:
        picker.lend(report.borrowed, request.lease.value_or(work::kDefaultLease));
        return picker.preview(command);
      case NodeReport::Kind::interrupted:
        return interrupt(command.caller);
      case NodeReport::Kind::restore:
        request.op = Op::register_ids;
        if (auto fault = work::check_request(request, context.limits)) return reply_to(fault);
        return registries.register_ids(command, true);
      default:
        return unknown_request();
    }
  }

  work::KeepAliveReply holdings_of(std::uint64_t incarnation) {
    work::KeepAliveReply view{0, registries.ephemeral_owners(incarnation)};
    const auto owners = LeaseOwnerRange::of_incarnation(incarnation);
    view.idle =
        view.ephemeral_owners.empty() && jobs.queue_state().leases().held_by(owners, 1).empty();
    return view;
  }

  Fault apply_changes(std::uint64_t incarnation, const NodeReport& body) {
    for (const auto connection : body.closed)
      release({{incarnation, connection}, {incarnation, connection}});
    for (const auto& count : body.workers) {
      if (auto fault = liveness.set_workers(incarnation, count)) return fault;
    }
    return std::nullopt;
  }

  // Nobody is there to take a job, and an inbox must not deliver later messages before these.
  Reply interrupt(const Caller& caller) {
    const auto owner = work::LeaseOwner::of(caller);
    dismiss({owner, owner});
    jobs.recall(caller, 0);
    return {};
  }

  // Outside its session, the lease stays with its connection for now: any other may extend it, and
  // then end.
  Reply extend(const Command& command) {
    const auto withheld = jobs.extend(command);
    if (!withheld) return refusal(withheld.error());
    const auto job = work::Receipt::parse(command.request.receipt)->id;
    const auto& lease = *jobs.queue_state().leases().find(job);
    if (lease.owner.tied() && lease.owner.incarnation != command.caller.incarnation) {
      liveness.add_takeover(lease.owner.incarnation,
                            {work::LeaseOwner::of(command.caller), job, lease.fence});
    }
    Reply reply;
    if (const auto* queue = *withheld) {
      const auto leased = static_cast<std::int64_t>(queue->jobs.count(work::State::leased));
      reply.body =
          binary::encode(work::QueueLoad{std::string{queue->name()}, queue->concurrency, leased});
    }
    return reply;
  }

  void on_node_lost(std::uint64_t incarnation, const work::NodeLiveness::Takeovers& takeovers) {
    for (const auto& takeover : takeovers) jobs.transfer_lease(incarnation, takeover);
    release(LeaseOwnerRange::of_incarnation(incarnation));
  }

  void release(const LeaseOwnerRange& owners) {
    if (!owners.first.tied()) return;
    liveness.drop_takeovers(owners);
    dismiss(owners);
    jobs.release(owners);
    registries.release(owners);
  }

  void dismiss(const LeaseOwnerRange& owners) {
    waiters.dismiss(owners);
    for (auto& long_op : long_ops) {
      if (long_op.command.request.op != Op::pull || !owners.contains(long_op.owner())) continue;
      waiters.dismiss(std::exchange(long_op.respond, {}));
    }
  }

  void begin_pull(Command& command, Responder& respond) {
    auto cold = picker.cold_jobs(command);
    if (cold.left.empty()) return waiters.ask(std::move(command), std::move(respond));
    long_ops.push_back({{std::move(command), std::move(respond), {}}, {}, std::move(cold)});
    long_op_timer.soon();
  }

  void begin_long_op(Command& command, Responder& respond, work::QueueOps::Progress progress) {
    if (auto reply = queues.carry_on(command.request, progress)) {
      return context.answer(std::move(respond), std::move(*reply));
    }
    long_ops.push_back({{std::move(command), std::move(respond), progress}, {}});
    long_op_timer.soon();
  }

  // They take turns, so that a short one does not wait for a long one, and keep to the disk's pace.
  void run_long_ops() {
    constexpr Millis kBreath{2};
    if (long_ops.empty()) return;
    if (context.journal.behind()) return long_op_timer.after(kBreath);
    continue_long_op(long_ops.begin());
    if (!long_ops.empty()) long_op_timer.soon();
  }

  void continue_long_op(std::list<LongOp>::iterator long_op) {
    long_ops.splice(long_ops.end(), long_ops, long_op);
    if (long_op->command.request.op == Op::pull) return continue_last_pull();
    auto reply = queues.carry_on(long_op->command.request, long_op->progress);
    if (!reply) return;
    auto finished = take_last_long_op();
    context.answer(std::move(finished.respond), std::move(*reply));
    handle_behind(finished);
  }

  void continue_last_pull() {
    auto& cold = long_ops.back().cold;
    picker.warm_some(cold);
    if (!cold.left.empty()) return;
    auto pull = take_last_long_op();
    waiters.ask(std::move(pull.command), std::move(pull.respond));
    handle_behind(pull);
  }

  LongOp take_last_long_op() {
    auto last = std::move(long_ops.back());
    long_ops.pop_back();
    return last;
  }

  void handle_behind(LongOp& finished) {
    for (auto& next : finished.behind) handle(next.command, next.respond, next.progress.end);
  }

  static Reply reply_to(Fault fault) { return {.error = std::move(fault)}; }
  static Reply unknown_request() {
    return refusal({Code::bad_request,
                    "the master does not understand this request about queues; run the same "
                    "version on all nodes"});
  }

  const DomainContext& context;
  work::Jobs jobs{context, *this};
  work::JobPicker picker{jobs};
  work::PullWaiters waiters{context, picker};
  work::Registries registries{context};
  work::NodeLiveness liveness{context, std::bind_front(&Parts::on_node_lost, this)};
  work::QueueOps queues{context, jobs, liveness};
  work::Schedules schedules{context, jobs};
  std::list<LongOp> long_ops;
  Timer long_op_timer{context.loop, [this] { run_long_ops(); }};
};

QueueEngine::QueueEngine(const DomainContext& context) : parts_{std::make_unique<Parts>(context)} {}
QueueEngine::~QueueEngine() = default;

WriteResult QueueEngine::add(const Slice& write) { return parts_->jobs.add(write); }

void QueueEngine::add_alias(const Message& repeat, const std::string& job) try {
  parts_->jobs.add_alias(repeat, job);
} catch (const Damaged& damage) {
  report_damage(parts_->context, damage);
}

void QueueEngine::add_undelivered(const Message& write, const Error& reason) {
  parts_->jobs.add_undelivered(write, reason);
}

std::int64_t QueueEngine::undelivered() const {
  const auto* queue =
      parts_->jobs.queue_state().find(key_of(work::Kind::queue, work::kUndelivered));
  return queue == nullptr ? 0 : static_cast<std::int64_t>(queue->jobs.count(work::State::dead));
}

std::int64_t QueueEngine::scheduled() const { return parts_->schedules.jobs_made(); }

std::size_t QueueEngine::inbox_size(std::string_view user) const {
  const auto* inbox = parts_->jobs.queue_state().find(key_of(work::Kind::inbox, user));
  return inbox == nullptr ? 0 : inbox->jobs.live();
}

bool QueueEngine::has_queue(std::string_view name) const {
  return parts_->jobs.queue_state().find(key_of(work::Kind::queue, name)) != nullptr;
}

QueueEngine::Census QueueEngine::census() const {
  const auto& state = parts_->jobs.queue_state();
  return {state.queues().size(), state.jobs(), parts_->registries.ids()};
}

QueueEngine::Census QueueEngine::growth_by(const Request& request) const {
  const auto op = request.op;
  if (op == Op::register_ids) return {.ids = request.ids.size()};
  const bool stands = op == Op::elect && !request.candidate.empty();
  if (!stands && op != Op::configure && op != Op::schedule && op != Op::buckets) return {};
  const auto* queue =
      parts_->jobs.queue_state().find(stands ? key_of(work::Kind::election, request.name)
                                             : key_of(work::Kind::queue, request.queue));
  const auto had = queue != nullptr && queue->buckets ? queue->buckets->count : 0;
  const auto more = std::max(request.count.value_or(0), had) - had;
  return {queue == nullptr ? 1U : 0U, static_cast<std::size_t>(more)};
}

void QueueEngine::handle(Command&& command, Responder respond) {
  parts_->handle(command, respond, parts_->jobs.queue_state().next_id());
}

bool QueueEngine::emptied() const {
  return parts_->jobs.unused() && parts_->schedules.empty() && parts_->waiters.empty() &&
         parts_->registries.unused() && !parts_->liveness.has_workers();
}

bool QueueEngine::unused() const { return emptied() && parts_->liveness.empty(); }

void QueueEngine::dismiss_nodes() { parts_->liveness.dismiss_polls(); }

std::optional<Reply> QueueEngine::answer_without_domain(const Request& request, Loop& loop) {
  const auto report = request.op == Op::work_notice ? Parts::report_in(request) : std::nullopt;
  if (!report || report->kind != work::NodeReport::Kind::alive) return std::nullopt;
  return work::NodeLiveness::vacant(loop);
}

std::string forwarded_job_id(const WriteId& write_id, std::uint32_t partition) {
  return work::JobName{0, write_id, partition}.text();
}

}  // namespace blaster
