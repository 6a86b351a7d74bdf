#include "broker/routing/stand_in.hpp"

#include "broker/domain/leasing/node_report.hpp"
#include "broker/routing/calls.hpp"

namespace blaster {
namespace {

constexpr std::chrono::minutes kLongestStandIn{30};

}  // namespace

Duration KeepAliveStandIn::period() const {
  return std::max<Duration>(node_.config.grace / 4, Millis{1});
}

void KeepAliveStandIn::note(const Call& call) {
  const auto& request = call.request;
  if (request.op != Op::work_notice && request.op != Op::keep_values) return;
  if (call.caller.incarnation != link_.peer_incarnation() || request.wait.value_or(0) > 0) return;
  if (reported_.size() >= node_.config.limits.domains) return;
  reported_[{request.op, {request.domain.value_or(""), call.partition}}] = node_.loop.now();
  timer_.by(node_.loop.now() + period());
}

void KeepAliveStandIn::speak() {
  const auto now = node_.loop.now();
  if (now - link_.last_heard_work() > 2 * period()) return stop();
  std::erase_if(reported_, [now](const auto& last) { return now - last.second > kLongestStandIn; });
  // A refusal may come at once, and erases its entry.
  for (const auto& [audience, when] : std::map{reported_}) {
    if (now - when > period() && now - link_.last_heard_work() <= period()) report_to(audience);
  }
  if (!reported_.empty()) timer_.after(period());
}

// A report of no changes.
void KeepAliveStandIn::report_to(const Audience& audience) {
  const auto& [op, master] = audience;
  Call call;
  call.request.op = op;
  call.request.domain = master.name;
  if (op == Op::work_notice) {
    call.request.notice = binary::encode(work::NodeReport{work::NodeReport::Kind::changes});
  }
  call.caller.user = link_.peer();
  call.caller.incarnation = link_.peer_incarnation();
  call.partition = master.partition;
  const auto answered = [this, audience](Reply&& reply) {
    if (reply.error) reported_.erase(audience);
  };
  node_.calls->route(std::move(call), link_.peer(), {lifetime_.watch(), answered});
}

}  // namespace blaster
