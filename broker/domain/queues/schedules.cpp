#include "broker/domain/queues/schedules.hpp"

#include <fmt/core.h>

#include "broker/base/damage.hpp"
#include "broker/base/headroom.hpp"
#include "broker/domain/leasing/checks.hpp"
#include "broker/domain/leasing/item_page.hpp"
#include "broker/domain/queues/cron.hpp"

namespace blaster::work {
namespace {

constexpr std::size_t kTicksPerTurn = 256;
constexpr std::int64_t kTickRetryMillis = 1000;
constexpr std::int64_t kLookAtWallMillis = 1000;  // It may have been stepped.
// A wall clock that goes back by more has been wrong, and its ticks count for nothing.
constexpr std::int64_t kLongestStepBack = 2 * kDayMillis;

}  // namespace

Schedules::Schedules(const DomainContext& context, Jobs& jobs)
    : context_{context}, jobs_{jobs}, queue_state_{jobs.queue_state()} {
  const auto range = queue_state_.keys().all(Section::schedules);
  for_each_sound(context, range, [&](std::string_view key, std::string_view value) {
    enter(
        *schedules_.emplace(key.substr(range.from.size()), binary::decode<Schedule>(value)).first);
  });
  set_clock();
}

Reply Schedules::declare(Command& command) {
  auto& request = command.request;
  Schedule fresh{request.queue,
                 request.cron,
                 request.timezone,
                 request.every.value_or(0),
                 static_cast<std::int32_t>(request.priority.value_or(0)),
                 request.ttl,
                 queue_state_.now()};
  auto next = tick_after_now(fresh);
  if (!next) return refusal(next.error());
  auto payload = binary::encode(Payload{std::move(*request.data),
                                        request.content_type,
                                        request.headers,
                                        request.max_attempts.value_or(0),
                                        {},
                                        request.key,
                                        request.unique});
  auto found = schedules_.find(request.name);
  const auto* old = found != schedules_.end() ? &found->second : nullptr;
  if (auto fault = old != nullptr ? check_admitted(command, old->queue, "schedule") : Fault{}) {
    return refusal(std::move(*fault));
  }
  const bool same_ticks = old != nullptr && old->ticks_like(fresh);
  if (!same_ticks || old->queue != fresh.queue || old->priority != fresh.priority ||
      old->ttl != fresh.ttl || !has_payload(request.name, payload)) {
    if (auto fault = check_room(command, old == nullptr)) return refusal(std::move(*fault));
    if (same_ticks) *next = old->next;
    if (command.caller.quota != 0) fresh.rationed = command.caller.user;
    if (old != nullptr) leave(*found);
    found = schedules_.insert_or_assign(request.name, std::move(fresh)).first;
    context_.journal.put(key(Section::templates, request.name), std::move(payload));
    save(*found, *next);
    set_clock();
  }
  Reply reply;
  reply.at = wall_of_next(found->second);
  return reply;
}

bool Schedules::has_payload(std::string_view name, std::string_view payload) const try {
  return context_.journal.get(key(Section::templates, name)) == payload;
} catch (const Damaged&) {
  return false;  // Declaring it again mends it.
}

Fault Schedules::check_room(const Command& command, bool is_new) const {
  const auto& request = command.request;
  if (const auto* queue = queue_state_.find(key_of(Kind::queue, request.queue));
      queue != nullptr && queue->buckets) {
    return Error{Code::conflict, fmt::format("queue '{}' holds buckets and fills itself; schedule "
                                             "for another queue",
                                             request.queue)};
  }
  if (is_new && schedules_.size() >= context_.limits.queues) {
    return Error{Code::full, fmt::format("domain '{}' has {} schedules; `unschedule` some, or "
                                         "raise limits/queues",
                                         context_.id.name, schedules_.size())};
  }
  if (is_new && command.caller.quota != 0) {
    const Demand one_more{"limits/queues", context_.limits.queues, schedules_.size(), 1};
    if (auto fault = context_.headroom->take(command.caller.user, {one_more})) return fault;
  }
  return context_.journal.check_free_space();
}

Reply Schedules::remove(const Command& command) {
  const auto& name = command.request.name;
  const auto found = schedules_.find(name);
  Reply reply;
  reply.removed = found != schedules_.end() ? 1 : 0;
  if (found == schedules_.end()) return reply;
  if (auto fault = check_admitted(command, found->second.queue, "schedule")) {
    return refusal(std::move(*fault));
  }
  leave(*found);
  schedules_.erase(found);
  context_.journal.erase(key(Section::schedules, name));
  context_.journal.erase(key(Section::templates, name));
  return reply;
}

Reply Schedules::list(const Command& command) const {
  const auto names = command.names();
  ItemPage page{command.request};
  for (auto at = schedules_.upper_bound(command.request.page); at != schedules_.end(); ++at) {
    const auto& [name, schedule] = *at;
    if (!names.admits(schedule.queue)) continue;
    auto* item = page.add(name);
    if (item == nullptr) break;
    item->queue = schedule.queue;
    item->next = wall_of_next(schedule);
    if (schedule.every != 0) {
      item->every = schedule.every;
    } else {
      item->cron = schedule.cron;
      item->timezone = schedule.timezone.empty() ? "UTC" : schedule.timezone;
    }
  }
  return page.take();
}

std::int64_t Schedules::wall_of_next(const Schedule& schedule) const {
  return schedule.every == 0 ? schedule.next : queue_state_.wall_of(schedule.next);
}

// `every` keeps its phase, so that late ticks do not add up.
Result<std::int64_t> Schedules::tick_after_now(const Schedule& schedule) const {
  if (const auto every = schedule.every; every != 0) {
    return schedule.next + ((queue_state_.now() - schedule.next) / every + 1) * every;
  }
  const auto line = CronLine::parse(schedule.cron);
  if (!line) return line.error();
  const auto zone = find_time_zone(schedule.timezone);
  if (!zone) return zone.error();
  return line->next_after(context_.loop.wall_millis(), *zone);
}

void Schedules::enter(const Entry& entry) {
  const auto& [name, schedule] = entry;
  agenda_of(schedule).emplace(schedule.next, name);
  if (schedule.every == 0) latest_since_ = std::max(latest_since_, schedule.since);
}

void Schedules::leave(const Entry& entry) {
  const auto& schedule = entry.second;
  agenda_of(schedule).erase({schedule.next, entry.first});
  overdue_.erase({schedule.retry, entry.first});
}

// It must be on no agenda.
void Schedules::save(Entry& entry, std::int64_t next) {
  auto& schedule = entry.second;
  schedule.next = next;
  schedule.since = context_.loop.wall_millis();
  schedule.retry = 0;
  context_.journal.put(key(Section::schedules, entry.first), binary::encode(schedule));
  queue_state_.touch();
  enter(entry);
}

Fault Schedules::enqueue(const Entry& entry) try {
  const auto& [name, schedule] = entry;
  const auto payload = context_.journal.get(key(Section::templates, name));
  if (!payload) throw Damaged{"its record is missing"};
  if (schedule.rationed) {
    const Demand on_jobs{"limits/jobs", context_.limits.jobs, queue_state_.jobs(), 1};
    const auto on_store = Demand::on(context_.journal.disk(), payload->size());
    if (auto fault = context_.headroom->take(*schedule.rationed, {on_jobs, on_store})) return fault;
  }
  const NewJob job{Kind::queue, schedule.queue, schedule.priority,
                   0,           schedule.ttl,   binary::decode<PayloadView>(*payload)};
  return jobs_.add(job).error;
} catch (const Damaged& damage) {
  return Error{Code::unavailable,
               fmt::format("its payload is damaged ({}); declare it again", damage.what())};
}

// A tick that cannot make its job stays due, and is tried again.
void Schedules::tick(Entry& entry) {
  auto& schedule = entry.second;
  leave(entry);
  const auto next = tick_after_now(schedule);
  const auto fault = next ? enqueue(entry) : next.error();
  if (!fault) {
    ++jobs_made_;
    return save(entry, *next);
  }
  if (schedule.retry == 0) {
    context_.loop.log(Severity::error,
                      fmt::format("schedule '{}' of domain '{}' makes no job for now: {}",
                                  entry.first, context_.id.name, fault->message));
  }
  schedule.retry = queue_state_.after(kTickRetryMillis);
  overdue_.emplace(schedule.retry, entry.first);
}

void Schedules::follow_wall_back() {
  const auto horizon = context_.loop.wall_millis() + kLongestStepBack;
  if (latest_since_ <= horizon) return;
  latest_since_ = 0;
  for (auto& entry : schedules_) {
    if (entry.second.every != 0 || entry.second.since <= horizon) continue;
    const auto next = tick_after_now(entry.second);
    if (!next) continue;
    leave(entry);
    save(entry, *next);
  }
}

void Schedules::run_clock() {
  follow_wall_back();
  const auto run = [this](const Agenda& agenda, std::int64_t now) {
    for (auto left = kTicksPerTurn;
         left > 0 && !agenda.empty() && agenda.begin()->first <= now && !context_.journal.behind();
         --left) {
      tick(*schedules_.find(agenda.begin()->second));
    }
  };
  run(by_wall_, context_.loop.wall_millis());
  run(by_time_, queue_state_.now());
  run(overdue_, queue_state_.now());
  set_clock();
}

void Schedules::set_clock() {
  if (empty()) return clock_.cancel();
  auto wait = kLookAtWallMillis;
  const auto consider = [&wait](const Agenda& agenda, std::int64_t now) {
    if (!agenda.empty()) wait = std::min(wait, agenda.begin()->first - now);
  };
  consider(by_wall_, context_.loop.wall_millis());
  consider(by_time_, queue_state_.now());
  consider(overdue_, queue_state_.now());
  clock_.after(Millis{std::max<std::int64_t>(wait, 1)});
  // After a step, a start would misjudge how long the domain was down, and so `every`.
  if (!by_time_.empty() && queue_state_.wall_clock_stepped()) queue_state_.touch();
}

}  // namespace blaster::work
