#include "broker/gateway/xmlblaster/foreign/requests.hpp"

#include "broker/subscribe/get.hpp"
#include "broker/subscribe/log_fetch.hpp"
#include "config/text.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kMaxForeignCalls = 10'000;
constexpr std::size_t kMaxForeignStreams = 100'000;
constexpr std::int64_t kNanosPerMilli = 1'000'000;

Error not_offered_by(const std::string& peer) {
  return {Code::bad_request,
          "the master, " + peer +
              ", is an xmlBlaster node, which has only topics and point-to-point "
              "messages; replace it, or use another domain"};
}

std::string exact_key(std::string_view domain, std::string_view oid) {
  return key_for(std::string{domain}, *Selector::compile({std::string{oid}, "", true}));
}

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

void ForeignRequests::receive(FrameKind kind, binary::Input body) {
  if (kind == FrameKind::call) return take_call(binary::decode<Call>(body.rest()));
  if (kind == FrameKind::write) {
    const auto id = body.varint() / 2;
    circuits_[id].writes.push_back(decoder_.decode(body));
    return forward_next(id);
  }
  const auto frame = binary::decode<ControlFrame>(body.rest());
  if (kind == FrameKind::open_circuit) {
    if (state_.streams.size() >= kMaxForeignStreams) state_.streams.clear();
    circuits_[frame.id].stream = frame.stream;
  } else if (kind == FrameKind::close_circuit) {
    circuits_.erase(frame.id);
  } else {
    auto& refusals = state_.streams[circuits_[frame.id].stream].refusals;
    refusals.erase(refusals.begin(), refusals.lower_bound(frame.number));
  }
}

// Each circuit has one write in line at a time, so calls and other lanes wait for little.
void ForeignRequests::forward_next(std::uint64_t id) {
  auto* circuit = find_or_null(circuits_, id);
  while (circuit != nullptr && !circuit->busy && !circuit->writes.empty()) {
    const auto write = circuit->writes.front().take(1);
    if (circuit->writes.front().empty()) circuit->writes.pop_front();
    const auto op = write.envelope->op;
    const auto& stream = state_.streams[circuit->stream];
    if (write.write_id.number <= stream.through) {
      const auto* refusal = find_or_null(stream.refusals, write.write_id.number);
      confirm(id, write, {refusal != nullptr ? Fault{*refusal} : Fault{}});
    } else if (op != Op::publish && op != Op::send) {
      confirm(id, write, {op == kWithdrawn ? Fault{} : not_offered_by(state_.peer.id)});
    } else if (auto fault = check_foreign_write(write.front())) {
      confirm(id, write, {std::move(fault)});
    } else {
      circuit->busy = true;
      publish(id, write);
    }
  }
}

void ForeignRequests::publish(std::uint64_t circuit, const Slice& write) {
  auto timed = write;
  if (timed.time == 0) timed.time = state_.context.loop.wall_millis();
  state_.caller->call("publish", forwarded(state_.context.qos_encoder, timed.front()),
                      lifetime_.guard([this, circuit, timed](const auto& body) {
                        published(circuit, timed, body);
                      }));
  if (!write.envelope->erases) return;
  state_.caller->call("erase",
                      query_unit("<qos/>", exact_key(write.envelope->domain, write.front().topic)),
                      [](const auto& /*body*/) {});
}

void ForeignRequests::published(std::uint64_t circuit, const Slice& write,
                                const Result<std::string_view>& body) {
  WriteResult result;
  auto& stream = state_.streams[write.write_id.stream];
  stream.through = std::max(stream.through, write.write_id.number);
  if (!body) result.error = stream.refusals[write.write_id.number] = body.error();
  if (body && asks(write.envelope->options, &TopicOptions::rising_time)) {
    const auto nanos = text::number<std::int64_t>(attribute_in(*body, "rcvTimestamp", "nanos"));
    result.time = nanos.value_or(0) / kNanosPerMilli;
    result.seq = static_cast<Seq>(nanos.value_or(0) % kNanosPerMilli);
  }
  if (body && holds(write.envelope->dirty_at, state_.context.node)) {
    auto committed = *write.envelope;
    committed.route.push_back(state_.peer.id);
    auto entry = write;
    entry.envelope = std::make_shared<const Envelope>(std::move(committed));
    link_.service<ForeignInterests>().echo(std::move(entry));
  }
  confirm(circuit, write, std::move(result));
  if (auto* open = find_or_null(circuits_, circuit)) open->busy = false;
  forward_next(circuit);
}

void ForeignRequests::confirm(std::uint64_t circuit, const Slice& write, WriteResult result) {
  CommitInfo where{.route = write.envelope->route};
  where.route.push_back(state_.peer.id);
  link_.send(FrameKind::result,
             ResultFrame{circuit, write.write_id.number, std::move(result), std::move(where)});
}

void ForeignRequests::take_call(const Call& call) {
  const auto op = call.request.op;
  if (op == Op::read_log) {
    return answer(call.id, answer_log_fetch(call, [&](const auto& selector, const auto& query) {
                    return link_.service<ForeignInterests>().read(call.request, selector, query);
                  }));
  }
  if (open_calls_ >= kMaxForeignCalls) {
    return answer(call.id, refusal({Code::unavailable,
                                    "too many calls wait for " + state_.peer.id + "; try again"}));
  }
  if (op == Op::get) return get(call);
  op == Op::erase ? erase(call) : answer(call.id, refusal(not_offered_by(state_.peer.id)));
}

void ForeignRequests::get(const Call& call) {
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
    answer(call.id, {.messages = page_from(messages_in(state_, *body), call, selector, after)});
  };
  ++open_calls_;
  state_.caller->call("get", query_unit(qos, key_for(request.domain, selector)),
                      lifetime_.guard(answered));
}

void ForeignRequests::erase(const Call& call) {
  const auto& request = call.request;
  if (auto fault = check_foreign_oid(request.topic)) return answer(call.id, refusal(*fault));
  const bool keeps_topic = asks(request.options, &TopicOptions::keep_topic);
  // There is no asking whether an empty topic exists.
  if (keeps_topic && request.seq == 0 && request.lease) return answer(call.id, {.erased = 1});
  if (keeps_topic && request.seq != 0)
    return answer(call.id, refusal(not_offered_by(state_.peer.id)));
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

void ForeignRequests::answer(std::uint64_t call, const Reply& reply) {
  link_.send_with(FrameKind::answer, [&](std::string& out) {
    binary::put_varint(out, call);
    binary::encode(out, reply);
  });
}

}  // namespace blaster::xmlblaster
