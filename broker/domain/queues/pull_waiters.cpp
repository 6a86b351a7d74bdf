#include "broker/domain/queues/pull_waiters.hpp"

#include <fmt/core.h>

#include "broker/base/damage.hpp"

namespace blaster::work {
namespace {

constexpr Millis kWakeUpTime{1000};
constexpr Millis kPurgeInterval{2000};
constexpr std::size_t kWaitersPerTurn = 512;

Reply wake_ups(std::size_t count) {
  Reply reply;
  reply.count = static_cast<std::int64_t>(count);
  return reply;
}

Reply lost_touch() {
  return refusal({Code::unavailable, "the master lost touch with this connection; ask again"});
}

}  // namespace

void PullWaiters::ask(Command&& command, Responder respond) {
  if (respond.abandoned()) return;
  auto keys = JobPicker::keys_of(command);
  auto offer = attempt(command, keys);
  if (offer.reply.jobs) redeem(keys, std::max<std::size_t>(offer.reply.jobs->size(), 1));
  if (offer.final || command.request.wait.value_or(0) == 0) {
    return context_.answer(std::move(respond), std::move(offer.reply));
  }
  enter({std::move(command), std::move(respond), std::move(keys)});
}

void PullWaiters::watch(Command&& command, std::int64_t unused, Responder respond) {
  Names keys{key_of(Kind::queue, command.request.queue)};
  if (unused > 0) redeem(keys, static_cast<std::size_t>(unused));
  if (command.request.wait.value_or(0) == 0) return respond(wake_ups(0));
  enter({std::move(command), std::move(respond), keys});
  offered(keys.front());
}

void PullWaiters::enter(Waiter&& waiter) {
  if (waiters_.size() >= context_.limits.waiting_pulls) {
    return waiter.respond(
        refusal({Code::full, fmt::format("{} requests are already waiting in domain '{}'; ask "
                                         "without `wait`, or raise limits/waitingPulls",
                                         waiters_.size(), context_.id.name)}));
  }
  const WaiterId id{LeaseOwner::of(waiter.command.caller), ++last_number_};
  for (const auto& key : waiter.keys) {
    auto& list = lists_[key];
    auto& fifo = waiter.watches() ? list.watches : list.pulls;
    waiter.positions.push_back(fifo.insert(fifo.end(), id));
  }
  if (waiter.command.request.op == Op::result) ++awaited_results_;
  waiter.until = context_.loop.now() + Millis{*waiter.command.request.wait};
  deadlines_.emplace(waiter.until, id);
  clock_.by(std::min(waiter.until, context_.loop.now() + kPurgeInterval));
  waiters_.emplace(id, std::move(waiter));
}

void PullWaiters::leave(WaiterId id, Reply&& reply) {
  auto node = waiters_.extract(id);
  auto& waiter = node.mapped();
  deadlines_.erase({waiter.until, id});
  if (waiter.command.request.op == Op::result) --awaited_results_;
  for (std::size_t at = 0; at < waiter.keys.size(); ++at) {
    auto& list = lists_.at(waiter.keys[at]);
    (waiter.watches() ? list.watches : list.pulls).erase(waiter.positions[at]);
    erase_if_unused(waiter.keys[at]);
  }
  answers_.emplace_back(std::move(waiter.respond), std::move(reply));
}

JobPicker::Offer PullWaiters::attempt(Command& command, Names& keys) try {
  return picker_.attempt(command, keys);
} catch (const Damaged& damage) {
  return {refusal(report_damage(context_, damage))};
}

void PullWaiters::give_up(WaiterId id) {
  auto& waiter = waiters_.at(id);
  const bool nothing = waiter.watches() || waiter.respond.abandoned();
  waiter.command.request.wait.reset();
  leave(id, nothing ? wake_ups(0) : attempt(waiter.command, waiter.keys).reply);
}

void PullWaiters::erase_if_unused(const std::string& key) {
  const auto found = lists_.find(key);
  const auto& list = found->second;
  if (list.pulls.empty() && list.watches.empty() && list.woken == 0 && !list.offered) {
    lists_.erase(found);
  }
}

void PullWaiters::offered(const std::string& key) {
  const auto found = lists_.find(key);
  if (found == lists_.end() || std::exchange(found->second.offered, true)) return;
  offered_.push_back(key);
  server_.soon();
}

void PullWaiters::many_ended() {
  if (awaited_results_ == 0) return;
  for (const auto& entry : lists_) {
    if (entry.first.front() == JobPicker::kJobKind) offered(entry.first);
  }
}

void PullWaiters::redeem(const Names& keys, std::size_t count) {
  for (const auto& key : keys) {
    const auto found = lists_.find(key);
    if (found == lists_.end() || found->second.woken == 0) continue;
    auto& list = found->second;
    list.woken -= std::min(list.woken, count);
    if (list.woken == 0) lapses_.erase({list.lapse, key});
    offered(key);
  }
}

void PullWaiters::serve() {
  if (offered_.empty() && answers_.empty()) return;
  for (auto budget = kWaitersPerTurn; !offered_.empty();) {
    const auto key = offered_.front();
    serve_list(key, budget);
    if (budget == 0) {
      server_.soon();
      break;
    }
    offered_.pop_front();
    lists_.at(key).offered = false;
    erase_if_unused(key);
  }
  send_answers();
}

void PullWaiters::serve_list(const std::string& key, std::size_t& budget) {
  auto& list = lists_.at(key);
  // The list of an election also holds those who only wait to hear of a leader.
  const bool for_all =
      key.front() == static_cast<char>(Kind::election) || key.front() == JobPicker::kJobKind;
  for (auto next = list.pulls.begin(); next != list.pulls.end();) {
    if (budget == 0) return;
    const auto id = *next++;
    auto& waiter = waiters_.at(id);
    if (!for_all && picker_.available(key) == 0) break;
    auto offer =
        waiter.respond.abandoned() ? JobPicker::Offer{} : attempt(waiter.command, waiter.keys);
    if (!offer.final) continue;
    leave(id, std::move(offer.reply));
    --budget;
  }
  for (; budget != 0 && !list.watches.empty() && picker_.available(key) > list.woken; --budget) {
    const auto& watcher = waiters_.at(list.watches.front());
    const auto wanted = watcher.respond.abandoned() ? 0 : watcher.command.request.max.value_or(1);
    const auto count =
        std::min(picker_.available(key) - list.woken, static_cast<std::size_t>(wanted));
    if (list.woken == 0 && count != 0) {
      list.lapse = context_.loop.now() + kWakeUpTime;
      lapses_.emplace(list.lapse, key);
      clock_.by(list.lapse);
    }
    list.woken += count;
    leave(list.watches.front(), wake_ups(count));
  }
}

void PullWaiters::dismiss(const LeaseOwnerRange& owners, std::optional<Op> only) {
  for (auto next = waiters_.lower_bound({owners.first, 0});
       next != waiters_.end() && owners.contains(next->first.first);) {
    const auto& waiter = *next++;
    if (only && waiter.second.command.request.op != only) continue;
    leave(waiter.first, lost_touch());
  }
  if (!answers_.empty()) server_.soon();
}

void PullWaiters::dismiss(Responder respond) {
  answers_.emplace_back(std::move(respond), lost_touch());
  server_.soon();
}

void PullWaiters::run_clock() {
  const auto now = context_.loop.now();
  while (!lapses_.empty() && lapses_.begin()->first <= now) {
    const Names keys{lapses_.begin()->second};
    redeem(keys, lists_.at(keys.front()).woken);
  }
  for (auto budget = kWaitersPerTurn;
       budget != 0 && !deadlines_.empty() && deadlines_.begin()->first <= now; --budget) {
    give_up(deadlines_.begin()->second);
  }
  if (next_purge_ <= now) {
    next_purge_ = now + kPurgeInterval;
    for (auto next = waiters_.begin(); next != waiters_.end();) {
      const auto& waiter = *next++;
      if (waiter.second.respond.abandoned()) give_up(waiter.first);
    }
  }
  if (!lapses_.empty()) clock_.by(lapses_.begin()->first);
  if (!deadlines_.empty()) clock_.by(std::min(deadlines_.begin()->first, next_purge_));
  send_answers();
}

void PullWaiters::send_answers() {
  for (auto& answer : std::exchange(answers_, {})) {
    context_.answer(std::move(answer.first), std::move(answer.second));
  }
}

}  // namespace blaster::work
