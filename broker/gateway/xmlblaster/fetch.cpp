#include "broker/gateway/xmlblaster/fetch.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kMaxKeptOldestBytes = 16 * kMiB;

// Reads a query's pages, one after another.
struct PagedGet : std::enable_shared_from_this<PagedGet> {
  PagedGet(SocketContext& context, CoreCaller& core, Query query, FetchDone done,
           FetchFailed failed)
      : context{context},
        core{core},
        query{std::move(query)},
        done{std::move(done)},
        failed{std::move(failed)} {}

  void ask(const std::string& token) {
    auto& time = context.reading_time;
    if (time.used_up()) {
      return time.wait_first(core.guard([self = shared_from_this(), token] { self->ask(token); }));
    }
    auto request = query.request(Op::get);
    request.history = query.history;
    request.page = token;
    time.spend([&] {
      core.ask(request, [self = shared_from_this()](Reply& reply) { self->take(reply); });
    });
  }

  void take(Reply& reply) {
    if (reply.error) return failed(query.refusal(*reply.error));
    page.clear();
    for (auto& event : std::move(reply.messages).value_or(std::vector<Event>{})) {
      if (!query.content && query.filters.empty()) event.data.clear();
      auto log = event.log;
      page.push_back({message_in(std::move(event)), std::move(log)});
    }
    next_page = std::move(reply.next);
    at = 0;
    sift();
  }

  void sift() {
    auto& time = context.filter_time;
    while (at < page.size()) {
      const auto& message = page[at].message;
      if (query.filters.are_slow_on(message.front())) return sift_on_the_thread(message);
      Result<bool> passes = true;
      if (!query.filters.empty()) {
        if (time.used_up())
          return time.wait(core.guard([self = shared_from_this()] { self->sift(); }));
        time.spend([&] { passes = query.filters.judge(message.front()); });
      }
      if (!settle(passes)) return;
    }
    if (next_page) return ask(*next_page);
    done({found.begin(), found.end()});
  }

  void sift_on_the_thread(const Slice& message) {
    context.filter_thread.judge(query.filters, message,
                                core.guard([self = shared_from_this()](const Result<bool>& passes) {
                                  if (self->settle(passes)) self->sift();
                                }));
  }

  // Keeps the value at hand or passes over it. False if the call has failed.
  bool settle(const Result<bool>& passes) {
    auto value = std::move(page[at++]);
    if (passes ? !*passes : query.oldest_that_fit) return true;
    if (!passes) {
      failed({codes::kTooLarge, passes.error().message});
      return false;
    }
    for (; query.oldest_that_fit && bytes > kMaxKeptOldestBytes; found.pop_front()) {
      bytes -= found.front().message.bytes();
    }
    if (bytes > kMaxFoundBytes) {
      failed({codes::kTooLarge,
              "the query selects over {} MiB of messages; narrow it, or ask for less history",
              kMaxFoundBytes / kMiB});
      return false;
    }
    if (!query.content && !query.filters.empty()) value.message = with_payload(value.message, {});
    bytes += value.message.bytes();
    found.push_back(std::move(value));
    return true;
  }

  SocketContext& context;
  CoreCaller& core;
  Query query;
  FetchDone done;
  FetchFailed failed;
  std::vector<FoundValue> page;  // The one at hand.
  std::size_t at = 0;
  std::optional<std::string> next_page;
  std::deque<FoundValue> found;
  std::size_t bytes = 0;
};

std::vector<FoundValue> merge_by_oid(std::vector<FoundValue> found, std::int64_t history,
                                     bool newest_first) {
  std::ranges::stable_sort(found, [](const FoundValue& a, const FoundValue& b) {
    return std::pair{a.message.front().topic, b.message.time} <
           std::pair{b.message.front().topic, a.message.time};
  });
  std::vector<FoundValue> merged;
  for (auto first = found.begin(); first != found.end();) {
    const auto last = std::find_if(first, found.end(), [&](const FoundValue& other) {
      return other.message.front().topic != first->message.front().topic;
    });
    const auto kept = first + std::min<std::int64_t>(last - first, history);
    if (!newest_first) std::reverse(first, kept);
    std::move(first, kept, std::back_inserter(merged));
    first = last;
  }
  return merged;
}

}  // namespace

std::string units_of(SocketContext& context, const std::vector<FoundValue>& found) {
  auto& qos_encoder = context.qos_encoder;
  std::string units;
  for (const auto& one : found) {
    const auto message = one.message.front();
    append_unit(units, {qos_encoder.qos(message), qos_encoder.key(message), message.data()});
  }
  return units;
}

void fetch_history(SocketContext& context, CoreCaller& core, const Query& query, FetchDone done,
                   FetchFailed failed) {
  auto merge = [done = std::move(done), history = query.history,
                newest_first = query.newest_first](std::vector<FoundValue> found) {
    done(merge_by_oid(std::move(found), history, newest_first));
  };
  std::make_shared<PagedGet>(context, core, query, std::move(merge), std::move(failed))->ask("");
}

void fetch_topics(SocketContext& context, CoreCaller& core, Query query, FetchDone done,
                  FetchFailed failed) {
  query.history = 1;
  query.content = false;
  std::make_shared<PagedGet>(context, core, std::move(query), std::move(done), std::move(failed))
      ->ask("");
}

void get(SocketContext& context, CoreCaller& core, const MsgUnit& unit, const SocketCallPtr& call) {
  const auto query = Query::parse(unit, context.node);
  if (query.history == 0 || query.finds_nothing()) return call->answer();
  const auto answer = [&context, call](const std::vector<FoundValue>& found) {
    call->answer(units_of(context, found));
  };
  fetch_history(context, core, query, answer, refusing(call));
}

}  // namespace blaster::xmlblaster
