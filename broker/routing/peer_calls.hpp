#pragma once

#include <absl/container/flat_hash_map.h>

#include "broker/routing/call_sender.hpp"
#include "broker/routing/calls.hpp"
#include "broker/routing/group_bindings.hpp"

namespace blaster {

// The calls that cross one link, either way, and its replica groups' frames. The peer is served
// within the rights of its login.
class PeerCalls final : public LinkService {
 public:
  static constexpr std::array kFrames{FrameKind::group, FrameKind::call, FrameKind::cancel,
                                      FrameKind::answer};
  PeerCalls(RoutingContext& node, Link& link) : node_{node}, link_{link} {}

 private:
  void receive(FrameKind kind, binary::Input body) override {
    if (kind == FrameKind::call) {
      take_call(binary::decode<Call>(body.rest()));
    } else if (kind == FrameKind::cancel) {
      const auto id = binary::decode<ControlFrame>(body.rest()).id;
      calls_.erase(id);
      link_.service<CallSender>().drop_answer(id);
    } else if (kind == FrameKind::answer) {
      const auto id = body.varint();
      node_.calls->answered(id, &link_, binary::decode<Reply>(body.rest()));
    } else {
      const std::string group{body.bytes()};
      node_.groups->receive(group, link_.peer(), body.rest());
    }
  }

  void drained() override {
    if (link_.up()) node_.groups->link_drained(link_.peer());
  }
  void close() override { calls_.clear(); }

  void take_call(Call call) {
    const auto id = call.id;
    const auto& token = calls_[id] = std::make_shared<char>();
    auto answer = [this, id, renewal = CallSender::renewal_of(call),
                   guard = call.request.op == Op::read_log ? refuse_if_dropped(id)
                                                           : nullptr](Reply&& reply) {
      calls_.erase(id);
      link_.service<CallSender>().send_answer(id, std::move(reply), renewal);
    };
    Responder respond{token, std::move(answer)};
    if (auto fault = check_call(call)) return respond(refusal(*fault));
    link_.service<CallSender>().stand_in().note(call);
    if (Calls::vouches(call.request)) {
      vouching_[id] = call;
      silence_timer_.soon();
    }
    bound(call);
    node_.calls->route(std::move(call), link_.peer(), std::move(respond));
  }

  // A log that closes drops its reads, and the caller waits for as long as the link is busy.
  std::shared_ptr<void> refuse_if_dropped(std::uint64_t id) {
    return {this, [this, id, open = std::weak_ptr{calls_.at(id)}](void* /*self*/) {
              if (open.expired()) return;
              dropped_.push_back(id);
              dropped_timer_.soon();
            }};
  }

  void refuse_dropped() {
    for (const auto id : std::exchange(dropped_, {})) refuse(id, "the log has moved; try again");
  }

  void refuse(std::uint64_t id, const std::string& cause) {
    if (calls_.erase(id) == 0) return;
    link_.service<CallSender>().send_answer(id, refusal({Code::unavailable, cause}), nullptr);
  }

  // Half a timeout is a beat and a half.
  void watch_silence() {
    std::erase_if(vouching_, [this](const auto& one) { return !calls_.contains(one.first); });
    if (vouching_.empty()) return;
    const auto due = link_.last_heard() + node_.config.link_timeout / 2;
    if (due > node_.loop.now()) return silence_timer_.at(due);
    for (auto& [id, call] : std::exchange(vouching_, {})) {
      refuse(id, "the link fell silent");
      if (call.request.op == Op::work_notice) report_silence(std::move(call));
    }
  }

  // So that the caller's leases go no later than if it had kept reporting; see NodeLiveness.
  void report_silence(Call call) {
    call.request.wait.reset();
    call.request.since = std::chrono::floor<Millis>(node_.loop.now() - link_.last_heard()).count();
    node_.calls->route(std::move(call), link_.peer(), {lifetime_.watch(), [](Reply&&) {}});
  }

  // The peer's own rights by topic hold beside its client's. A `get` sees to that by itself.
  void bound(Call& call) const {
    const auto& request = call.request;
    if (request.op == Op::get) return;
    const auto right = right_for(request.op).value_or(Right::write);
    const auto names = node_.names(link_.peer(), right, request.domain.value_or(""));
    if (!names.all()) call.within = Grant::everywhere(call.names() & names);
  }

  Fault check_call(const Call& call) const {
    const auto& request = call.request;
    const auto right = right_for(request.op);
    if (!right || is_write(request.op) || request.op == Op::subscribe) {
      return Error{Code::bad_request, "this op does not travel between nodes"};
    }
    if (auto fault = check_name("user", call.caller.user)) return fault;
    if (auto fault = check_name("topic", request.topic)) return fault;
    if (auto fault = check_duration("since", request.since, 0)) return fault;
    if (auto fault = check_duration("wait", request.wait, 0)) return fault;
    if (auto fault = node_.check_names(link_.peer(), request)) return fault;
    if (!request.domain && request.op == Op::get) return std::nullopt;
    return node_.check(link_.peer(), *right, request.domain.value_or(""));
  }

  RoutingContext& node_;
  Link& link_;
  absl::flat_hash_map<std::uint64_t, std::shared_ptr<const void>> calls_;  // Unanswered.
  std::map<std::uint64_t, Call> vouching_;                                 // See Calls::vouches.
  Timer silence_timer_{node_.loop, [this] { watch_silence(); }};
  std::vector<std::uint64_t> dropped_;
  Timer dropped_timer_{node_.loop, [this] { refuse_dropped(); }};
  Lifetime lifetime_;
};

}  // namespace blaster
