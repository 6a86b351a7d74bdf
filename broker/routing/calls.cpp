#include "broker/routing/calls.hpp"

#include "broker/routing/call_sender.hpp"
#include "broker/routing/split_durables.hpp"

namespace blaster {
namespace {

constexpr Millis kCallTimeout{6'000};
constexpr Millis kSweepPeriod{250};

bool is_harmless(Op op) {
  return op == Op::get || op == Op::read_log || op == Op::list || op == Op::stats ||
         op == Op::peek || op == Op::query || op == Op::result || op == Op::describe_topic;
}

bool concerns_a_durable(Op op) {
  return op == Op::open_durable || op == Op::drop_durable || op == Op::ack;
}

Call as_call(Command& command) { return {std::move(command)}; }
Call&& as_call(Call& call) { return std::move(call); }

}  // namespace

// A Command is large, so it is moved into a Call only if it does not end at this node's master.
void Calls::dispatch(auto& command, const std::string& login, Responder respond) {
  const auto& request = command.request;
  const auto domain = request.domain.value_or("");
  if (request.op == Op::get || request.op == Op::read_log) {
    return reads_.serve(as_call(command), login, std::move(respond));
  }
  if (request.op == Op::erase || request.op == Op::describe_topic) {
    return call_every_master(as_call(command), respond);
  }
  if (const auto branches = split_durables::branches(node_, request); branches.size() > 1) {
    return split_durables::call(node_, branches, as_call(command), std::move(respond));
  }
  auto& upstream = concerns_a_durable(request.op) && !request.topic.empty()
                       ? node_.upstreams->to(KeyView{domain, request.topic}, "")
                       : node_.upstreams->to(domain, command.partition);
  upstream.fixed() ? upstream.master_domains()->handle(std::move(command), std::move(respond))
                   : send(upstream, as_call(command), std::move(respond));
}

void Calls::call(Command&& command, Responder respond) {
  auto& request = command.request;
  if (work::names_only_undelivered(request) && request.domain == "")
    request.domain = undelivered_domain();
  const auto login = command.caller.user;
  command.within = node_.policy.bounds(command.caller, request.op);
  dispatch(command, login, std::move(respond));
}

const std::vector<std::uint32_t>& Calls::partitions(std::string_view domain) const {
  static const std::vector<std::uint32_t> kOne{0};
  return node_of_domain(domain) ? kOne : node_.router->partitions(domain);
}

void Calls::route(Call&& call, const std::string& login, Responder respond) {
  dispatch(call, login, std::move(respond));
}

// Rules on content may have put values of one topic at several masters.
void Calls::call_every_master(const Call& call, const Responder& respond) {
  const auto branches =
      node_.upstreams->branches({call.request.domain.value_or("")}, call.request.topic, false);
  struct Tally {
    std::size_t left = 0;
    Reply reply;
  };
  const auto tally = std::make_shared<Tally>(Tally{branches.size()});
  tally->reply.erased = 0;
  const Responder add{respond.asker(), [tally, respond](Reply&& part) {
                        if (part.erased > 0) tally->reply.erased = 1;
                        if (part.state) tally->reply.state = std::move(part.state);
                        if (part.error) tally->reply.error = std::move(part.error);
                        if (--tally->left == 0) respond(std::move(tally->reply));
                      }};
  for (const auto& branch : branches) {
    auto copy = call;
    copy.optional = call.optional || branch.by_content;
    send(*branch.upstream, std::move(copy), add);
  }
}

void Calls::send(Upstream& upstream, Call&& call, Responder respond) {
  if (upstream.fixed())
    return upstream.master_domains()->handle(std::move(call), std::move(respond));
  call.route.push_back(node_.self());
  if (auto loop = upstream.check_loop(call.route)) {
    return respond(call.optional ? Reply{} : refusal(*loop));
  }
  if (upstream.down()) {
    return respond(refusal(upstream.unavailable(call.request.domain.value_or("*"))));
  }

  const auto id = call.id = ++last_id_;
  const Millis wait{call.request.wait.value_or(0)};
  const void* carrier =
      upstream.link() != nullptr ? static_cast<void*>(upstream.link()) : upstream.master_domains();
  const auto asker = respond.asker();
  const auto deadline = node_.loop.now() + kCallTimeout + wait;
  const bool harmless = is_harmless(call.request.op);
  open_[id] = {std::move(respond), carrier, upstream.link(), deadline, harmless, wait.count() > 0};
  auto& open = open_[id];
  open.vouches = vouches(call.request);
  open.polls = open.vouches ||
               (open.waits && (call.request.op == Op::work_notice || call.request.op == Op::inbox));
  if (call.route.size() > 1) open.below = call.route[call.route.size() - 2];
  sweep_timer_.by(node_.loop.now() + kSweepPeriod);
  if (upstream.link() != nullptr) return upstream.link()->service<CallSender>().send_call(call);
  auto done = [this, id, carrier](Reply&& reply) { answered(id, carrier, std::move(reply)); };
  upstream.master_domains()->handle(std::move(call), {asker, std::move(done)});
}

void Calls::answered(std::uint64_t id, const void* carrier, Reply&& reply) {
  const auto found = open_.find(id);
  if (found == open_.end() || found->second.carrier != carrier) return;
  open_.extract(found).mapped().respond(std::move(reply));
}

void Calls::carrier_lost(const void* carrier, const std::string& cause) {
  give_up_if([&](const Open& open) { return open.carrier == carrier; }, cause);
  reads_.carrier_lost(carrier, cause);
}

// Those who are told may make further calls, or end others.
void Calls::give_up_if(absl::FunctionRef<bool(const Open&)> lost, const std::string& cause) {
  std::vector<std::uint64_t> ids;
  for (const auto& [id, open] : open_) {
    if (lost(open)) ids.push_back(id);
  }
  for (const auto id : ids) give_up(id, cause);
}

void Calls::give_up(std::uint64_t id, const std::string& cause) {
  const auto taken = open_.extract(id);
  if (!taken) return;
  const auto& open = taken.mapped();
  if (open.link != nullptr) open.link->service<CallSender>().send_cancel(id);
  open.respond(refusal(open.harmless
                           ? Error{Code::unavailable, cause + "; try again"}
                           : Error{Code::timeout, cause + ", so this may or may not have been "
                                                          "done; check, or try again"}));
}

void Calls::end_polls(const Link& link) {
  give_up_if([&](const Open& open) { return open.polls && open.link == &link; },
             "the routes may have changed");
}

// While a link moves bytes, the call or its answer may be among them, and the node at the other end
// sees to it that there is one. The node below is told meanwhile, since its link may be quiet.
bool Calls::is_overdue(const Open& open) const {
  const auto now = node_.loop.now();
  if (open.link == nullptr || now - open.link->last_heard_work() >= kCallTimeout) {
    return now >= open.deadline;
  }
  auto* below = now + kCallTimeout / 2 >= open.deadline ? node_.links->to(open.below) : nullptr;
  if (below != nullptr && now - open.link->last_heard_work() < kCallTimeout / 2) {
    below->service<CallSender>().show_work();
  }
  return false;
}

void Calls::sweep() {
  give_up_if([this](const Open& open) { return open.respond.abandoned() || is_overdue(open); },
             "the master did not answer in time");
  for (const auto& [id, open] : open_) {
    if (open.vouches && open.link != nullptr) open.link->stay_awake();
  }
  if (!open_.empty()) sweep_timer_.after(kSweepPeriod);
}

}  // namespace blaster
