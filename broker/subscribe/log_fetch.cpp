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
  std::int64_t time = 0;

  LogQuery at(Instant own_since) const { return {kind, after, through, reported, own_since, time}; }

  static void fields(auto& self, auto&& visit) {
    visit(1, "selector", self.selector);
    visit(2, "kind", self.kind);
    visit(3, "after", self.after);
    visit(4, "through", self.through);
    visit(5, "reported", self.reported);
    visit(6, "since", self.since);
    visit(7, "time", self.time);
  }
};

struct FetchedPage {
  Seq lost_through = 0;
  bool reset = false;
  Seq through = 0;
  Names entries;  // From one MessageEncoder.
  // One more than the index of the entry that lacks its end, which is the reply's `data`. That is a
  // large payload, and a link can then go on with it however it was being sent before a break.
  std::uint64_t parted = 0;

  static void fields(auto& self, auto&& visit) {
    visit(1, "lostThrough", self.lost_through);
    visit(2, "reset", self.reset);
    visit(3, "through", self.through);
    visit(4, "entries", self.entries);
    visit(5, "parted", self.parted);
  }
};

Reply reply_with(const Result<LogPage>& page) {
  if (!page) return refusal(page.error());
  FetchedPage fetched{page->gap.through, page->gap.reset, page->through};
  MessageEncoder encoder;
  std::string largest;
  for (const auto& entries : page->entries) {
    for (auto rest = entries; !rest.empty();) {
      fetched.entries.emplace_back(encoder.encode(rest, false));
      const auto last = entries[entries.count - rest.count - 1];
      if (last.payload.size() <= std::max(largest.size(), 2 * Link::kLeastPieceBytes)) continue;
      largest = last.data();
      fetched.parted = fetched.entries.size();
    }
  }
  Reply reply;
  if (fetched.parted != 0) {
    auto& frame = fetched.entries[fetched.parted - 1];
    frame.resize(frame.size() - largest.size());
    reply.data = std::move(largest);
  }
  reply.body = binary::encode(fetched);
  return reply;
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
  call.request.notice = binary::encode(
      FetchQuery{selector.text(), query.kind, query.after, query.through, query.reported,
                 upstream.link()->peer_clock(query.since), query.time});
  node.calls->send(upstream, std::move(call), respond);
}

Result<LogPage> page_of(const Reply& reply) try {
  if (reply.error) return *reply.error;
  auto fetched = binary::decode<FetchedPage>(reply.body.value_or(""));
  if (reply.data && fetched.parted - 1 < fetched.entries.size()) {
    fetched.entries[fetched.parted - 1] += *reply.data;
  }
  LogPage page{{fetched.lost_through, fetched.reset}, {}, fetched.through};
  MessageDecoder decoder;
  for (const auto& frame : fetched.entries) {
    page.entries.push_back(decoder.decode(binary::Input{frame}));
  }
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
  return reply_with(read(selector->within(call.names()), fetch.at(Instant{Duration{fetch.since}})));
}

void serve_log_fetch(SubscribeContext& node, Call&& call, const Responder& respond) try {
  const auto domain = call.request.domain.value_or("");
  const auto fetch = binary::decode<FetchQuery>(call.request.notice);
  auto selector = Selector::compile(fetch.selector);
  if (!selector) return respond(refusal(selector.error()));
  *selector = selector->within(call.names());
  const auto query = fetch.at(node.time_from_peer(fetch.since));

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
