#include "broker/forward/downlink.hpp"

#include "broker/base/names.hpp"
#include "broker/forward/relay.hpp"
#include "broker/routing/calls.hpp"
#include "broker/subscribe/link_subscription.hpp"

namespace blaster {
namespace {

constexpr Millis kRunDelay{10};
constexpr std::uint64_t kLongRun = 64;

}  // namespace

Downlink::Downlink(NodeContext& node, Link& link)
    : node_{node},
      link_{link},
      run_timer_{node.loop, [this] { flush_settled(); }},
      scheduler_{node.loop, [this] { return link_.congested(); }} {}

Downlink::~Downlink() {
  calls_.clear();
  subscriptions_.clear();
  relays_.clear();
}

void Downlink::receive(FrameKind kind, binary::Input body) {
  if (kind == FrameKind::write) return take_write(body);
  if (kind == FrameKind::call) return take_call(binary::decode<Call>(body.rest()));
  if (kind == FrameKind::interest) return take_interest(binary::decode<InterestFrame>(body.rest()));
  take_note(kind, binary::decode<ControlFrame>(body.rest()));
}

void Downlink::take_write(binary::Input body) {
  const auto head = body.varint();
  if (gathered_.first && head == gathered_.head &&
      writes_.decode_like_last(body, gathered_.burst)) {
    return;
  }
  pass_on_writes();
  auto message = writes_.decode(body);
  const auto relay = relays_.find(head / 2);
  if (relay == relays_.end()) throw binary::Malformed{"a write is on no circuit"};
  const bool awaited = head % 2 == 1;
  if (awaited || !may_burst(*message->envelope)) return relay->second->write(message, awaited);
  gathered_.first = std::move(message);
  gathered_.relay = relay->second.get();
  gathered_.head = head;
}

void Downlink::pass_on_writes() {
  if (!gathered_.first) return;
  gathered_.relay->write(std::exchange(gathered_.first, nullptr), gathered_.burst);
  gathered_.burst.clear();
}

void Downlink::take_note(FrameKind kind, const ControlFrame& note) {
  const auto relay = relays_.find(note.id);
  if (kind == FrameKind::open_circuit) {
    if (relay != relays_.end() || note.stream == 0 ||
        relays_.size() > 16 * node_.config.limits.domains) {
      throw binary::Malformed{"a circuit cannot be opened"};
    }
    relays_[note.id] =
        std::make_unique<Relay>(node_, *this, note.id, CircuitOptions{note.stream, note.flag});
    circuit_of_stream_[note.stream] = note.id;
  } else if (kind == FrameKind::cancel) {
    calls_.erase(note.id);
  } else if (kind == FrameKind::drop_interest) {
    subscriptions_.erase(note.id);
  } else if (relay == relays_.end()) {
    throw binary::Malformed{"a frame is on no circuit"};
  } else if (kind == FrameKind::forget) {
    relay->second->forget_before(note.number);
  } else if (kind == FrameKind::close_circuit) {
    const auto stream = relay->second->stream();
    if (circuit_of_stream_[stream] == note.id) circuit_of_stream_.erase(stream);
    relays_.erase(relay);
  } else {
    throw binary::Malformed{"a frame is of an unknown kind"};
  }
}

void Downlink::take_call(Call call) {
  const auto id = call.id;
  const auto& token = calls_[id] = std::make_shared<char>();
  Responder respond{token, [this, id](Reply&& reply) {
                      calls_.erase(id);
                      flush_settled();
                      link_.send_with(FrameKind::answer, [&](std::string& out) {
                        binary::put_varint(out, id);
                        binary::encode(out, reply);
                      });
                    }};
  if (auto fault = check_call(call)) return respond(refusal(*fault));
  node_.calls->route(std::move(call), peer(), std::move(respond));
}

Fault Downlink::check_call(const Call& call) const {
  const auto& request = call.request;
  const auto right = right_for(request.op);
  if (!right || is_write(request.op) || request.op == Op::subscribe) {
    return Error{Code::bad_request, "this op does not travel between nodes"};
  }
  if (auto fault = check_name("user", call.caller.user)) return fault;
  if (auto fault = check_name("topic", request.topic)) return fault;
  if (auto fault = check_duration("since", request.since, 0)) return fault;
  if (auto fault = check_duration("wait", request.wait, 0)) return fault;
  if (auto fault = node_.check_undelivered(peer(), request)) return fault;
  if (!request.domain && request.op == Op::get) return std::nullopt;
  return node_.check(peer(), *right, request.domain.value_or(""));
}

void Downlink::take_interest(InterestFrame frame) {
  const auto id = frame.id;
  subscriptions_.erase(id);
  auto made = LinkSubscription::open(node_, *this, std::move(frame));
  if (!made) return send(FrameKind::interest_state, InterestState{.id = id, .error = made.error()});
  (subscriptions_[id] = std::move(*made))->place();
}

void Downlink::reloaded() {
  for (const auto& [id, relay] : relays_) relay->reloaded();
}

void Downlink::send_message(FrameKind kind, std::uint64_t id, const MessagePtr& message) {
  flush_settled();
  link_.send_with(kind, [&](std::string& out) {
    binary::put_varint(out, id);
    deliveries_.encode(out, message);
  });
}

void Downlink::send_entry(std::uint64_t channel, const MessagePtr& entry) {
  const auto& envelope = *entry->envelope;
  const auto& write_id = entry->write_id;
  const bool as_written = !envelope.dirty_at.empty() && !envelope.inherited;
  const auto circuit = as_written && holds(envelope.dirty_at, peer())
                           ? circuit_of_stream_.find(write_id.stream)
                           : circuit_of_stream_.end();
  const auto relay =
      circuit == circuit_of_stream_.end() ? relays_.end() : relays_.find(circuit->second);
  if (relay == relays_.end() || !relay->second->awaits(write_id.number)) {
    return send_message(FrameKind::entry, channel, entry);
  }
  if (echo_.circuit != relay->first || echo_.number != write_id.number) flush_echo();
  echo_.circuit = relay->first;
  echo_.number = write_id.number;
  echo_.count = 1;
  echo_.seq = entry->seq;
  echo_.channels.push_back(channel);
  echo_envelope_ = entry->envelope;
  run_timer_.by(node_.loop.now() + kRunDelay);
}

void Downlink::confirm(std::uint64_t circuit, std::uint64_t number, const WriteResult& outcome,
                       const CommitInfoPtr& commit_info, bool awaited) {
  if (outcome.error || !outcome.job.empty()) {
    return send(FrameKind::outcome, ResultFrame{circuit, number, outcome, *commit_info});
  }
  const bool echoed = echo_.count > 0 && echo_.circuit == circuit && echo_.number == number &&
                      echo_.seq == outcome.seq && echo_envelope_->route == commit_info->route;
  if (!echoed) flush_echo();
  echo_.circuit = circuit;
  echo_.number = number;
  echo_.count = 1;
  // Only a waiting publisher or an echo needs it, and without it more writes make one run.
  echo_.seq = awaited || echoed ? outcome.seq : 0;
  echo_.time = awaited ? outcome.time : 0;
  echo_.confirms = true;
  if (echo_.commit_info != commit_info) echo_.commit_info = commit_info;
  extend_run(echo_, awaited);
}

void Downlink::confirm_all(std::uint64_t circuit, std::uint64_t first, std::uint64_t count,
                           const CommitInfoPtr& commit_info) {
  flush_echo();
  AckRange all{.circuit = circuit,
               .number = first,
               .count = count,
               .confirms = true,
               .commit_info = commit_info};
  extend_run(all, false);
}

// Takes `next` over, and leaves it empty.
void Downlink::extend_run(AckRange& next, bool awaited) {
  if (run_.count > 0 && run_.is_continued_by(next)) {
    run_.count += next.count;
  } else {
    flush_run();
    run_ = next;
  }
  next.count = 0;
  next.channels.clear();
  if (awaited || run_.count >= kLongRun) {
    run_timer_.last();
  } else {
    run_timer_.by(node_.loop.now() + kRunDelay);
  }
}

void Downlink::flush_echo() {
  if (echo_.count == 0) return;
  echo_.time = 0;
  echo_.confirms = false;
  echo_.commit_info = std::make_shared<const CommitInfo>(CommitInfo{{}, echo_envelope_->route});
  extend_run(echo_, false);
}

void Downlink::flush_run() {
  if (run_.count == 0) return;
  link_.send_with(FrameKind::settled, [&](std::string& out) { run_.encode(out, last_run_); });
  last_run_ = run_;
  run_.count = 0;
}

}  // namespace blaster
