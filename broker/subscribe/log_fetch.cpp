#include "broker/subscribe/log_fetch.hpp"

#include "broker/link/message_codec.hpp"
#include "broker/routing/calls.hpp"
#include "broker/subscribe/interests.hpp"

namespace blaster {
namespace {

struct FetchQuery {
  SelectorText selector;
  LogQuery::Kind kind{};
  Seq after = 0;
  Seq through = 0;
  Seq reported = 0;
  std::int64_t since = 0;  // On the receiver's clock.

  static void fields(auto& self, auto&& visit) {
    visit(1, "selector", self.selector);
    visit(2, "kind", self.kind);
    visit(3, "after", self.after);
    visit(4, "through", self.through);
    visit(5, "reported", self.reported);
    visit(6, "since", self.since);
  }
};

struct FetchedPage {
  Seq lost_through = 0;
  bool reset = false;
  Seq through = 0;
  Names entries;  // From one MessageEncoder.

  static void fields(auto& self, auto&& visit) {
    visit(1, "lostThrough", self.lost_through);
    visit(2, "reset", self.reset);
    visit(3, "through", self.through);
    visit(4, "entries", self.entries);
  }
};

Reply reply_with(const Result<LogPage>& page) {
  if (!page) return refusal(page.error());
  FetchedPage fetched{page->gap.through, page->gap.reset, page->through};
  MessageEncoder encoder;
  for (auto rest : page->entries) {
    while (!rest.empty()) fetched.entries.emplace_back(encoder.encode(rest, false));
  }
  return {.body = binary::encode(fetched)};
}

TopicLog* own_log(SubscribeContext& node, const std::string& domain, const std::string& log) {
  for (auto* master_domains : {node.local, node.upstreams->to(domain).master_domains()}) {
    auto* found = master_domains == nullptr ? nullptr : master_domains->log_from(domain);
    if (found != nullptr && found->domain() == domain && found->log() == log) return found;
  }
  return nullptr;
}

}  // namespace

void fetch_log(SubscribeContext& node, Upstream& upstream, const TopicLog& mirror,
               const Selector& selector, const LogQuery& query, Call call,
               const Responder& respond) {
  if (upstream.link() == nullptr) return respond(refusal(upstream.unavailable(mirror.domain())));
  call.request.op = Op::read_log;
  call.request.domain = mirror.domain();
  call.request.log = mirror.log();
  call.request.notice =
      binary::encode(FetchQuery{selector.text(), query.kind, query.after, query.through,
                                query.reported, upstream.link()->peer_clock(query.since)});
  node.calls->send(upstream, std::move(call), respond);
}

Result<LogPage> page_of(const Reply& reply) try {
  if (reply.error) return *reply.error;
  const auto fetched = binary::decode<FetchedPage>(reply.body.value_or(""));
  LogPage page{{fetched.lost_through, fetched.reset}, {}, fetched.through};
  MessageDecoder decoder;
  for (const auto& frame : fetched.entries)
    page.entries.push_back(decoder.decode(binary::Input{frame}));
  return page;
} catch (const binary::Malformed& problem) {
  return Error{Code::bad_request,
               std::string{"the master sent a page that cannot be read: "} + problem.what()};
}

Reply answer_log_fetch(const Call& call,
                       absl::FunctionRef<Result<LogPage>(const Selector&, const LogQuery&)> read) {
  const auto fetch = binary::decode<FetchQuery>(call.request.notice);
  const auto selector = Selector::compile(fetch.selector);
  if (!selector) return refusal(selector.error());
  return reply_with(read(selector->within(call.names()),
                         {fetch.kind, fetch.after, fetch.through, fetch.reported,
                          Instant{Duration{fetch.since}}}));
}

void serve_log_fetch(SubscribeContext& node, Call&& call, const Responder& respond) try {
  const auto domain = call.request.domain.value_or("");
  const auto fetch = binary::decode<FetchQuery>(call.request.notice);
  auto selector = Selector::compile(fetch.selector);
  if (!selector) return respond(refusal(selector.error()));
  *selector = selector->within(call.names());
  const LogQuery query{fetch.kind, fetch.after, fetch.through, fetch.reported,
                       node.time_from_peer(fetch.since)};

  if (auto* log = own_log(node, domain, call.request.log)) {
    return log->read(*selector, query,
                     [respond](const Result<LogPage>& page) { respond(reply_with(page)); });
  }
  const auto* mirror = node.interests->mirror_of(call.request.log);
  if (mirror == nullptr || mirror->domain() != domain) {
    return respond(refusal({Code::unavailable, "the log is not here for now; try again"}));
  }
  fetch_log(node, *mirror->interest().upstream(), *mirror, *selector, query, std::move(call),
            respond);
} catch (const binary::Malformed& problem) {
  respond(refusal(
      {Code::bad_request, std::string{"the query for a page cannot be read: "} + problem.what()}));
}

}  // namespace blaster
