#include "broker/session/work/scatter.hpp"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include "broker/domain/leasing/checks.hpp"
#include "broker/domain/queues/names.hpp"

namespace blaster::work {
namespace {

using Partitions = std::vector<std::uint32_t>;

constexpr std::int64_t kLongestBulkOp = std::int64_t{60} * 60 * 1000;

// The replies of a queue's partitions, and how they become one.
struct Merge {
  Partitions partitions;
  std::size_t limit = 0;
  std::vector<Reply> replies;

  static void add_up(QueueCounts& total, const QueueCounts& part) {
    for (const auto count :
         {&QueueCounts::ready, &QueueCounts::delayed, &QueueCounts::leased, &QueueCounts::dead}) {
      total.*count = (total.*count).value_or(0) + (part.*count).value_or(0);
    }
    if (part.blocked) total.blocked = total.blocked.value_or(0) + *part.blocked;
    total.paused = std::max(total.paused, part.paused);
    // Every partition knows of every worker.
    total.workers = std::max(total.workers, part.workers);
    total.oldest = std::max(total.oldest, part.oldest);
  }

  // A read goes on without the partitions that are out of reach, and names them.
  Reply start_read() const {
    Reply merged;
    for (std::size_t at = 0; at < replies.size(); ++at) {
      const auto& error = replies[at].error;
      if (!error) continue;
      if (!is_transient(*error)) return refusal(*error);
      if (!merged.partitions) merged.partitions.emplace();
      merged.partitions->push_back({{}, partitions[at], error->message});
    }
    const bool none = merged.partitions && merged.partitions->size() == replies.size();
    return none ? refusal(*replies.front().error) : merged;
  }

  Reply stats() {
    auto merged = start_read();
    if (merged.error) return merged;
    auto& rows = merged.partitions.emplace();
    for (std::size_t at = 0; at < replies.size(); ++at) {
      const auto& reply = replies[at];
      rows.push_back({static_cast<const QueueCounts&>(reply), partitions[at]});
      if (reply.error) rows.back().unavailable = reply.error->message;
      add_up(merged, reply);
    }
    return merged;
  }

  Reply list() {
    auto merged = start_read();
    if (merged.error) return merged;
    std::map<std::string, Item> items;
    for (const auto& reply : replies) {
      if (!reply.items) continue;
      for (const auto& item : *reply.items) {
        const auto [entry, first] = items.try_emplace(item.name, item);
        if (!first && item.ready) add_up(entry->second, item);
      }
    }
    const bool more = items.size() > limit ||
                      std::ranges::any_of(replies, [](auto& r) { return r.next.has_value(); });
    auto& page = merged.items.emplace();
    for (auto& entry : items) {
      if (page.size() == limit) break;
      page.push_back(std::move(entry.second));
    }
    if (more && !page.empty()) merged.next = page.back().name;
    return merged;
  }

  // One partition after another. A page is `PARTITION:` and that partition's own.
  Reply peek() {
    auto merged = start_read();
    if (merged.error) return merged;
    auto& page = merged.jobs.emplace();
    std::size_t bytes = 0;
    for (std::size_t at = 0; at < replies.size() && !merged.next; ++at) {
      auto& reply = replies[at];
      if (!reply.jobs || reply.jobs->empty()) continue;
      if (!page.empty() && (page.size() + reply.jobs->size() > limit || bytes >= kPageBytes)) {
        merged.next = fmt::format("{}:", partitions[at]);
        break;
      }
      for (auto& job : *reply.jobs) {
        bytes += job.data.size();
        page.push_back(std::move(job));
      }
      if (reply.next) merged.next = fmt::format("{}:{}", partitions[at], *reply.next);
    }
    return merged;
  }

  // All partitions together, in the order due. `pages` are those that each was asked for.
  Reply peek_delayed(Names pages) {
    auto merged = start_read();
    if (merged.error) return merged;
    auto& page = merged.jobs.emplace();
    std::vector<std::size_t> shown(replies.size());
    std::vector<Names> after;
    for (const auto& reply : replies) {
      after.push_back(body_of<PeekPages>(reply).value_or(PeekPages{}).after);
    }
    for (std::size_t bytes = 0;;) {
      std::optional<std::size_t> soonest;
      bool unseen = false;  // The next one due may be on some partition's next page.
      const auto head = [&](std::size_t at) -> Job& { return replies[at].jobs->at(shown[at]); };
      for (std::size_t at = 0; at < replies.size(); ++at) {
        if (shown[at] == after[at].size()) {
          unseen = unseen || replies[at].next;
        } else if (!soonest || head(at).at < head(*soonest).at) {
          soonest = at;
        }
      }
      if (!soonest && !unseen) return merged;
      if (unseen || page.size() == limit || bytes >= kPageBytes) break;
      bytes += page.emplace_back(std::move(head(*soonest))).data.size();
      pages[*soonest] = after[*soonest][shown[*soonest]++];
    }
    merged.next = absl::StrJoin(pages, ",");
    return merged;
  }

  // The ops that change something. They can be repeated until all partitions have had them.
  Reply change() {
    const auto failed = [](const Reply& reply) { return reply.error.has_value(); };
    const auto first = std::ranges::find_if(replies, failed);
    if (std::ranges::all_of(replies, failed)) return std::move(*first);
    if (first != replies.end()) {
      const auto& error = *first->error;
      return refusal({error.code == Code::unavailable ? Code::timeout : error.code,
                      fmt::format("done in some partitions but not in partition {}, so send it "
                                  "again: {}",
                                  partitions[first - replies.begin()], error.message)});
    }
    auto merged = std::move(replies.front());
    for (std::size_t at = 1; at < replies.size(); ++at) {
      if (merged.retried) *merged.retried += replies[at].retried.value_or(0);
      if (merged.removed) *merged.removed += replies[at].removed.value_or(0);
    }
    return merged;
  }

  // Every partition has a queue's settings.
  Reply settings() {
    const auto sound = std::ranges::find_if(replies, [](const Reply& one) { return !one.error; });
    return std::move(sound != replies.end() ? *sound : replies.front());
  }

  Reply of(Op op) {
    if (op == Op::stats) return stats();
    if (op == Op::list) return list();
    return op == Op::peek ? peek() : change();
  }
};

bool covers_partitions(const Request& request) {
  if (request.op == Op::list) return request.kind == "queues";
  return !request.queue.empty() && request.op != Op::schedule && request.op != Op::unschedule;
}

// Buckets live in partition 0. The others are then told, so that they take no jobs of that name.
// One that is out of reach was told when the buckets were first declared; see check_empty().
void declare_buckets(const QueueProxyContext& context, Command&& command,
                     const Partitions& partitions, const Responder& respond) {
  std::vector<Command> others(partitions.size() - 1, command);
  for (std::size_t at = 0; at < others.size(); ++at) others[at].partition = partitions[at + 1];
  const auto told = [respond](std::vector<Reply> replies) {
    const auto refused = std::ranges::find_if(
        replies, [](const Reply& reply) { return reply.error && !is_transient(*reply.error); });
    respond(refused == replies.end() ? Reply{} : std::move(*refused));
  };
  const auto declared = [&context, others, told, respond](Reply&& own) {
    own.error ? respond(std::move(own)) : context.gather(others, respond.asker(), told);
  };
  context.calls.call(std::move(command), {respond.asker(), declared});
}

std::int64_t jobs_in(const QueueCounts& counts) {
  return counts.ready.value_or(0) + counts.delayed.value_or(0) + counts.leased.value_or(0) +
         counts.dead.value_or(0);
}

// A page is those of all partitions, with commas between them.
void peek_delayed(const QueueProxyContext& context, Command&& command, const Partitions& partitions,
                  const Responder& respond) {
  auto& request = command.request;
  Names pages(partitions.size());
  if (!request.page.empty()) pages = absl::StrSplit(request.page, ',');
  if (pages.size() != partitions.size()) return respond(refusal(unknown_page()));
  request.force = true;
  std::vector<Command> commands;
  for (std::size_t at = 0; at < partitions.size(); ++at) {
    request.page = pages[at];
    commands.push_back({request, command.caller, partitions[at]});
  }
  const auto limit = static_cast<std::size_t>(request.limit.value_or(kDefaultPeekLimit));
  context.gather(std::move(commands), respond.asker(), [=](std::vector<Reply> replies) {
    respond(Merge{partitions, limit, std::move(replies)}.peek_delayed(pages));
  });
}

}  // namespace

Fault find_partition(const QueueProxyContext& context, Command& command) {
  const auto& request = command.request;
  if (request.job.empty()) return std::nullopt;
  const auto name = JobName::parse(request.job);
  if (!name || !holds(context.calls.partitions(*request.domain), name->partition)) {
    return unknown_job(request.job, request.queue);
  }
  command.partition = name->partition;
  return std::nullopt;
}

void scatter(const QueueProxyContext& context, Command&& command, Responder respond) {
  auto& request = command.request;
  if (auto fault = find_partition(context, command)) return respond(refusal(std::move(*fault)));
  if (!request.job.empty() || !covers_partitions(request)) {
    return context.calls.call(std::move(command), std::move(respond));
  }
  auto partitions = context.calls.partitions(*request.domain);
  if (request.op == Op::buckets) {
    return declare_buckets(context, std::move(command), partitions, respond);
  }

  const bool peeks = request.op == Op::peek;
  if (peeks && request.state == "delayed") {
    return peek_delayed(context, std::move(command), partitions, respond);
  }
  // The master takes as long as the queue is deep.
  if (request.op == Op::purge || request.op == Op::retry) request.wait = kLongestBulkOp;
  if (std::string_view page = request.page; peeks && !page.empty()) {
    std::uint32_t first = 0;
    if (!take_number(page, first, ':') || !holds(partitions, first)) {
      return respond(refusal(unknown_page()));
    }
    std::erase_if(partitions, [first](auto partition) { return partition < first; });
    request.page = std::string{page};
  }
  std::vector<Command> commands;
  for (const auto partition : partitions) {
    commands.push_back({request, command.caller, partition});
    if (peeks) request.page.clear();
  }
  const auto limit = request.limit.value_or(peeks ? kDefaultPeekLimit : kDefaultLimit);
  const auto op = request.op;
  const bool reads_settings = op == Op::configure && !changes_settings(request);
  context.gather(std::move(commands), respond.asker(), [=](std::vector<Reply> replies) {
    Merge merge{partitions, static_cast<std::size_t>(limit), std::move(replies)};
    respond(reads_settings ? merge.settings() : merge.of(op));
  });
}

bool needs_empty_check(const QueueProxyContext& context, const Request& request) {
  const bool deletes = request.op == Op::remove && !request.queue.empty() && !request.force;
  return (deletes || request.op == Op::buckets) &&
         context.calls.partitions(*request.domain).size() > 1;
}

void check_empty(const QueueProxyContext& context, const Command& command, Responder respond) {
  auto stats = command;
  stats.request.op = Op::stats;
  const auto asker = respond.asker();
  const auto judge = [respond = std::move(respond), queue = command.request.queue,
                      buckets = command.request.op == Op::buckets](Reply&& counts) {
    if (counts.error) return respond(std::move(counts));
    // Partition 0 knows whether what it holds are the buckets.
    if (buckets && jobs_in(counts.partitions->front()) != 0) return respond({});
    if (const auto jobs = jobs_in(counts); jobs != 0) {
      return respond(refusal(buckets ? holds_jobs(queue) : not_empty(queue, jobs)));
    }
    for (const auto& row : *counts.partitions) {
      if (row.unavailable) return respond(refusal({Code::unavailable, *row.unavailable}));
    }
    respond({});
  };
  scatter(context, std::move(stats), {asker, judge});
}

}  // namespace blaster::work
