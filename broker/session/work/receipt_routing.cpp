#include "broker/session/work/receipt_routing.hpp"

#include <fmt/core.h>

#include "broker/domain/leasing/checks.hpp"
#include "broker/domain/queues/names.hpp"
#include "broker/session/work/queue_rooms.hpp"

namespace blaster::work {
namespace {

Fault check_receipt(const QueueProxyContext& context, const Caller& caller,
                    const Receipt& receipt) {
  if (!holds(context.calls.partitions(receipt.domain), receipt.partition)) return unknown_receipt();
  return receipt.kind == Kind::inbox ? context.check_inbox(caller, receipt.domain)
                                     : context.policy.check(caller, Right::write, receipt.domain);
}

// Leaves a `done` only the receipts of the master that it is for.
std::vector<Command> split_off_others(Command& done) {
  std::map<DomainId, Names> by_master;
  for (const auto text : receipts_named(done.request)) {
    const auto receipt = Receipt::parse(text);
    by_master[{std::string{receipt->domain}, receipt->partition}].emplace_back(text);
  }
  done.request.receipt.clear();
  done.request.receipts =
      std::move(by_master.extract({*done.request.domain, done.partition}).mapped());
  std::vector<Command> others;
  for (auto& [master, receipts] : by_master) {
    others.push_back({{.op = Op::done, .domain = master.name}, done.caller, master.partition});
    others.back().request.receipts = std::move(receipts);
  }
  return others;
}

// A partition is over its share of a `concurrency` only for as long as all the others know of it.
// So they are told before one of its leases is made longer.
void extend_borrowed(const QueueProxyContext& context, Command extend, const std::string& queue,
                     const Responder& respond) {
  constexpr std::int64_t kTimeToTell = 2000;
  const auto lease = extend.request.lease.value_or(kDefaultLease);
  const auto lent = std::min(lease + kTimeToTell, kMaxDuration);
  const auto& domain = *extend.request.domain;
  std::vector<Command> notices;
  for (const auto partition : context.calls.partitions(domain)) {
    notices.push_back(context.report_command(
        {domain, partition}, {.kind = NodeReport::Kind::preview, .borrowed = {queue}}));
    notices.back().request.lease = lent;
  }
  const auto told = [=, &context,
                     began = context.loop.now()](const std::vector<Reply>& replies) mutable {
    for (const auto& reply : replies) {
      if (!reply.error) continue;
      return respond(refusal(
          {Code::unavailable, fmt::format("the lease cannot be made longer while it uses another "
                                          "partition's share of the `concurrency` of queue '{}', "
                                          "and a partition is out of reach; try again: {}",
                                          queue, reply.error->message)}));
    }
    const auto took = std::chrono::ceil<Millis>(context.loop.now() - began).count();
    extend.request.lease = std::clamp<std::int64_t>(lent - took, 1, lease);
    context.calls.call(std::move(extend), respond);
  };
  context.gather(std::move(notices), respond.asker(), told);
}

}  // namespace

Result<std::vector<Command>> split_by_receipts(const QueueProxyContext& context, Command& command) {
  auto& request = command.request;
  std::optional<Receipt> last;  // Its master exists, and the user has the right to its kind there.
  bool several = false;
  for (const auto text : receipts_named(request)) {
    const auto receipt = Receipt::parse(text);
    if (!receipt) return receipt.error();
    const bool same =
        last && last->partition == receipt->partition && last->domain == receipt->domain;
    if (same && last->kind == receipt->kind) continue;
    if (auto fault = check_receipt(context, command.caller, *receipt)) return std::move(*fault);
    if (!last) {
      request.domain = receipt->domain;
      command.partition = receipt->partition;
    }
    several = several || (last && !same);
    last = *receipt;
  }
  return several ? split_off_others(command) : std::vector<Command>{};
}

void send_to_lease(const QueueProxyContext& context, Command&& command, Responder respond) {
  if (command.request.op != Op::extend) {
    return context.calls.call(std::move(command), std::move(respond));
  }
  auto again = command;
  again.request.force = true;
  again.request.job_progress.reset();
  const auto answered = [&context, again, respond](Reply&& reply) {
    const auto load = reply.body ? body_of<QueueLoad>(reply) : std::nullopt;
    if (!load) return respond(std::move(reply));
    QueueRooms rooms{context.calls.partitions(*again.request.domain)};
    rooms.add(again.partition, *load);
    rooms.room_in_share(load->queue, again.partition) < 0
        ? extend_borrowed(context, again, load->queue, respond)
        : context.calls.call(Command{again}, respond);
  };
  context.calls.call(std::move(command), {respond.asker(), answered});
}

}  // namespace blaster::work
