#include "broker/gateway/xmlblaster/foreign/calls.hpp"

#include "broker/subscribe/get.hpp"
#include "broker/subscribe/log_fetch.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kMaxForeignCalls = 10'000;

// In the order of a `get`, from behind that place on. Their numbers only give that order.
std::vector<Event> page_from(const std::vector<ForeignMessage>& found, const Call& call,
                             const Selector& selector, const ValuePlace& after) {
  const DomainScope scope{call.request.domain, call.except, call.only};
  std::vector<Event> values;
  for (auto seq = found.size(); const auto& message : found) {
    auto event = to_event(message.entry.front(), "xmlBlaster");
    event.seq = seq--;
    if (in_scope(scope, event.domain) && selector.matches_topic(event.topic) &&
        comes_before(after, event)) {
      values.push_back(std::move(event));
    }
  }
  std::ranges::sort(values, [](const auto& a, const auto& b) { return comes_before(a, b); });
  return values;
}

}  // namespace

void ForeignCalls::receive(FrameKind /*kind*/, binary::Input body) {
  const auto call = binary::decode<Call>(body.rest());
  const auto op = call.request.op;
  if (op == Op::read_log) {
    return answer(call.id, answer_log_fetch(call, [&](const auto& selector, const auto& query) {
                    return link_.service<ForeignInterests>().read(call.request, selector, query);
                  }));
  }
  // xmlBlaster cannot be asked, so any topic may be waiting for its messages.
  if (op == Op::describe_topic) return answer(call.id, {.state = "configured"});
  if (open_calls_ >= kMaxForeignCalls) {
    return answer(call.id, refusal({Code::unavailable,
                                    "too many calls wait for " + state_.peer.id + "; try again"}));
  }
  if (op == Op::get) return get(call);
  op == Op::erase ? erase(call) : answer(call.id, refusal(not_offered_by(state_.peer.id)));
}

void ForeignCalls::get(const Call& call) {
  const auto& request = call.request;
  const auto compiled = Selector::compile(SelectorText::of(request));
  if (!compiled) return answer(call.id, refusal(compiled.error()));
  const auto selector = compiled->within(call.names());
  if (auto fault = check_foreign_oid(selector.exact().value_or(""))) {
    return answer(call.id, refusal(*fault));
  }
  const auto qos = fmt::format("<qos><history numEntries='{}' newestFirst='true'/></qos>",
                               std::min<std::int64_t>(request.history.value_or(1), kMaxPageItems));
  const auto answered = [this, call, selector](const Result<std::string_view>& body) {
    --open_calls_;
    if (!body) return answer(call.id, refusal(body.error()));
    const auto after = place_of_token(call.request.page).value_or(ValuePlace{});
    const auto found = messages_in(state_.context, state_.peer.id, *body);
    answer(call.id, {.messages = page_from(found, call, selector, after)});
  };
  ++open_calls_;
  state_.caller->call("get", query_unit(qos, key_for(request.domain, selector)),
                      lifetime_.guard(answered));
}

void ForeignCalls::erase(const Call& call) {
  const auto& request = call.request;
  if (auto fault = check_foreign_oid(request.topic)) return answer(call.id, refusal(*fault));
  const bool keeps_topic = asks(request.options, &TopicOptions::keep_topic);
  if (keeps_topic && request.seq != 0) {
    return answer(call.id, refusal(not_offered_by(state_.peer.id)));
  }
  const auto answered = [this, id = call.id](const Result<std::string_view>& body) {
    --open_calls_;
    answer(id, body ? Reply{.erased = body->empty() ? 0 : 1} : refusal(body.error()));
  };
  ++open_calls_;
  state_.caller->call("erase",
                      query_unit(keeps_topic ? "<qos><history numEntries='-1'/></qos>" : "<qos/>",
                                 exact_key(request.domain.value_or(""), request.topic)),
                      lifetime_.guard(answered));
}

void ForeignCalls::answer(std::uint64_t call, const Reply& reply) {
  link_.send_with(FrameKind::answer, [&](std::string& out) {
    binary::put_varint(out, call);
    binary::encode(out, reply);
  });
}

}  // namespace blaster::xmlblaster
