#include "broker/gateway/xmlblaster/fetch.hpp"

#include "config/xml/element.hpp"

namespace blaster::xmlblaster {
namespace {

// Reads a query's pages, one after another.
struct PagedGet : std::enable_shared_from_this<PagedGet> {
  PagedGet(SocketContext& context, CoreClient& core, Query query, FetchDone done,
           FetchFailed failed)
      : context{context},
        core{core},
        query{std::move(query)},
        done{std::move(done)},
        failed{std::move(failed)} {}

  void ask(const std::string& page) {
    auto& time = context.reading_time;
    if (time.used_up()) {
      return time.wait_first(core.guard([self = shared_from_this(), page] { self->ask(page); }));
    }
    auto request = query.request(Op::get);
    request.history = query.history;
    request.page = page;
    time.spend([&] {
      core.ask(request, [self = shared_from_this()](Reply& reply) { self->take(reply); });
    });
  }

  void take(Reply& reply) {
    if (reply.error) return failed(query.refusal(*reply.error));
    events = std::move(reply.messages).value_or(std::vector<Event>{});
    next_page = std::move(reply.next);
    at = 0;
    sift();
  }

  void sift() {
    auto& time = context.filter_time;
    while (at < events.size()) {
      const auto& event = events[at];
      if (query.is_slow_on(event.data.size())) return sift_on_the_thread(event);
      Result<bool> passes = true;
      if (!query.filters.empty()) {
        if (time.used_up())
          return time.wait(core.guard([self = shared_from_this()] { self->sift(); }));
        time.spend([&] { passes = judge_all(query.filters, event.data); });
      }
      if (!settle(passes)) return;
    }
    if (next_page) return ask(*next_page);
    done(std::move(found));
  }

  void sift_on_the_thread(const Event& event) {
    context.filter_thread.judge(query.filters, message_of(event),
                                core.guard([self = shared_from_this()](const Result<bool>& passes) {
                                  if (self->settle(passes)) self->sift();
                                }));
  }

  // Keeps the event at hand or passes over it. False if the call has failed.
  bool settle(const Result<bool>& passes) {
    auto event = std::move(events[at++]);
    if (passes && !*passes) return true;
    if (!passes) {
      failed({codes::kTooLarge, passes.error().message});
      return false;
    }
    if (bytes > kMaxFoundBytes) {
      failed({codes::kTooLarge,
              "the query selects over {} MiB of messages; narrow it, or ask for less history",
              kMaxFoundBytes / kMiB});
      return false;
    }
    if (!query.content) std::string{}.swap(event.data);
    auto log = std::move(event.log);
    found.push_back({message_of(std::move(event)), log});
    bytes += found.back().message.bytes();
    return true;
  }

  SocketContext& context;
  CoreClient& core;
  Query query;
  FetchDone done;
  FetchFailed failed;
  std::vector<Event> events;  // The page at hand.
  std::size_t at = 0;
  std::optional<std::string> next_page;
  std::vector<FoundValue> found;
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

// Erases topics a slice at a time, and answers with the oids of those that existed.
struct Erasure : std::enable_shared_from_this<Erasure> {
  static constexpr std::size_t kSlice = 256;

  Erasure(CoreClient& core, std::string extension, SocketCallPtr call)
      : core{core}, extension{std::move(extension)}, call{std::move(call)} {}

  void advance() {
    if (unanswered > 0) return;
    if (topics.empty()) return answer();
    for (; unanswered < kSlice && !topics.empty(); ++unanswered) {
      const auto [oid, domain] = std::move(topics.extract(topics.begin()).value());
      Request request{.op = Op::erase, .domain = domain, .topic = oid};
      request.xmlblaster = {.qos = extension};
      core.ask(request, [self = shared_from_this(), oid = oid](Reply& reply) {
        if (reply.error) return self->call->refuse(XmlBlasterError{*reply.error});
        if (reply.erased.value_or(0) > 0) self->erased.insert(oid);
        --self->unanswered;
        self->advance();
      });
    }
  }

  void answer() const {
    std::string units;
    for (const auto& oid : erased) {
      units += qos_unit("<qos><key oid='" + xml::escape(oid) + "'/><isErase/></qos>");
    }
    call->answer(std::move(units));
  }

  CoreClient& core;
  std::string extension;
  SocketCallPtr call;
  std::set<std::pair<std::string, std::string>> topics;  // Oid and domain.
  std::size_t unanswered = 0;
  std::set<std::string> erased;
};

std::string erase_extension(const SessionName& caller, const MsgUnit& unit) {
  QosExtension extension{.sender = caller.text()};
  // An xmlBlaster slave repeats the call from these, and without them from the notification's key.
  if (unit.key.size() + unit.qos.size() <= 2 * kMaxXPathBytes) {
    append_property(extension.markup, {"__eraseKey"}, unit.key);
    append_property(extension.markup, {"__eraseQos"}, unit.qos);
  }
  return binary::encode(extension);
}

}  // namespace

void fetch_history(SocketContext& context, CoreClient& core, const Query& query, FetchDone done,
                   FetchFailed failed) {
  auto merge = [done = std::move(done), history = query.history,
                newest_first = query.newest_first](std::vector<FoundValue> found) {
    done(merge_by_oid(std::move(found), history, newest_first));
  };
  std::make_shared<PagedGet>(context, core, query, std::move(merge), std::move(failed))->ask("");
}

void fetch_topics(SocketContext& context, CoreClient& core, Query query, FetchDone done,
                  FetchFailed failed) {
  query.history = 1;
  query.content = false;
  std::make_shared<PagedGet>(context, core, std::move(query), std::move(done), std::move(failed))
      ->ask("");
}

void get(SocketContext& context, CoreClient& core, const MsgUnit& unit, const SocketCallPtr& call) {
  const auto query = Query::parse(unit, context.node);
  if (query.history == 0) return call->answer();
  const auto answer = [&qos_encoder = context.qos_encoder,
                       call](const std::vector<FoundValue>& found) {
    std::string units;
    for (const auto& one : found) {
      const auto message = one.message.front();
      append_unit(units, {qos_encoder.qos(message), qos_encoder.key(message), message.data()});
    }
    call->answer(std::move(units));
  };
  fetch_history(context, core, query, answer, refusing(call));
}

void erase(SocketContext& context, CoreClient& core, const SessionName& caller, const MsgUnit& unit,
           const SocketCallPtr& call) {
  const auto query = Query::parse(unit, context.node);
  const auto erasure = std::make_shared<Erasure>(core, erase_extension(caller, unit), call);
  // A topic that keeps no messages cannot be found, but it can be named.
  if (query.kind == Query::Kind::exact && query.filters.empty()) {
    if (query.domain || context.broker.policy().may(caller.login, Right::write, "")) {
      erasure->topics.emplace(query.text, query.domain.value_or(""));
    }
    if (query.domain) return erasure->advance();
  }
  const auto start = [erasure](const std::vector<FoundValue>& found) {
    for (const auto& one : found) {
      erasure->topics.emplace(one.message.front().topic, one.message.envelope->domain);
    }
    erasure->advance();
  };
  fetch_topics(context, core, query, start, refusing(call));
}

}  // namespace blaster::xmlblaster
