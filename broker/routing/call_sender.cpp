#include "broker/routing/call_sender.hpp"

#include "broker/domain/leasing/checks.hpp"
#include "broker/routing/calls.hpp"

namespace blaster {
namespace {

// A job that is pulled again has another receipt, but this is the same.
std::string take_largest_payload(Reply& reply) {
  auto* largest = reply.data ? &*reply.data : nullptr;
  const auto consider = [&](auto& items) {
    if (!items) return;
    for (auto& item : *items) {
      if (largest == nullptr || item.data.size() > largest->size()) largest = &item.data;
    }
  };
  consider(reply.jobs);
  consider(reply.messages);
  return largest == nullptr ? "" : std::move(*largest);
}

}  // namespace

class CallSender::CallQueue final : SendQueue::Sender {
 public:
  CallQueue(CallSender& owner, Connection connection)
      : frames{owner.link_, Flow::call, *this}, owner_{owner}, connection_{std::move(connection)} {}

  SendQueue frames;
  std::set<std::uint64_t> ids;

 private:
  void emptied() override { owner_.calls_.erase(Connection{connection_}); }

  CallSender& owner_;
  Connection connection_;
};

class CallSender::Answer final : SendQueue::Sender {
 public:
  Answer(CallSender& owner, std::uint64_t id)
      : frames{owner.link_, Flow::call, *this}, owner_{owner}, id_{id} {}

  void keep_leased(const std::vector<Job>& jobs, std::shared_ptr<const Command> renewal) {
    for (const auto& job : jobs) receipts_.push_back(job.receipt.value_or(""));
    renewal_ = std::move(renewal);
    wait();
  }

  SendQueue frames;

 private:
  void wait() {
    leased_at_ = owner_.node_.loop.now();
    timer_.after(std::max(lease() / 3, Millis{100}));
  }
  Millis lease() const { return Millis{renewal_->request.lease.value_or(work::kDefaultLease)}; }

  void renew() {
    wait();
    for (const auto& receipt : receipts_) {
      auto extend = *renewal_;
      extend.request.receipt = receipt;
      owner_.node_.calls->call(std::move(extend), {owner_.lifetime_.watch(), [](Reply&&) {}});
    }
  }

  void emptied() override {
    if (renewal_ && owner_.node_.loop.now() - leased_at_ > lease() / 20) renew();
    owner_.drop_answer(id_);
  }

  CallSender& owner_;
  std::uint64_t id_;
  std::shared_ptr<const Command> renewal_;
  Names receipts_;
  Instant leased_at_;
  Timer timer_{owner_.node_.loop, [this] { renew(); }};
};

CallSender::CallSender(RoutingContext& node, Link& link) : node_{node}, link_{link} {}
CallSender::~CallSender() = default;

// A request over HTTP has no connection, and a lease must not run out behind a large request.
void CallSender::send_call(const Call& call) {
  const auto& caller = call.caller;
  const bool alone = caller.connection == 0 || call.request.op == Op::extend;
  const Connection connection{caller.incarnation, caller.connection, alone ? call.id : 0};
  auto body = binary::encode(call);
  if (body.size() < Link::kLeastPieceBytes && !calls_.contains(connection)) {
    return link_.send_with(FrameKind::call, [&](std::string& out) { out.append(body); });
  }
  auto& queue = calls_[connection];
  if (!queue) queue = std::make_unique<CallQueue>(*this, connection);
  queue->ids.insert(call.id);
  queue->frames.push_encoded(FrameKind::call, std::move(body), call.request.data.value_or(""));
  if (queue->frames.empty()) calls_.erase(connection);
}

// It must not overtake its call. With the last call of a queue, what is left of it is dropped.
void CallSender::send_cancel(std::uint64_t id) {
  const auto found = std::ranges::find_if(
      calls_, [id](const auto& entry) { return entry.second->ids.contains(id); });
  if (found != calls_.end()) {
    auto& queue = *found->second;
    if (queue.ids.size() > 1) return queue.frames.push(FrameKind::cancel, ControlFrame{id});
    calls_.erase(found);
  }
  link_.send(FrameKind::cancel, ControlFrame{id});
}

void CallSender::show_work() {
  if (node_.loop.now() < next_shown_) return;
  next_shown_ = node_.loop.now() + Millis{1000};
  link_.send(FrameKind::working, ControlFrame{});
}

std::shared_ptr<const Command> CallSender::renewal_of(const Call& call) {
  const auto& request = call.request;
  if (request.op != Op::pull && request.op != Op::inbox) return nullptr;
  auto extend = std::make_shared<Command>();
  extend->request.op = Op::extend;
  extend->request.domain = request.domain;
  extend->request.lease = request.lease;
  extend->caller = call.caller;
  extend->partition = call.partition;
  return extend;
}

void CallSender::send_answer(std::uint64_t id, Reply&& reply,
                             std::shared_ptr<const Command> renewal) {
  std::string body;
  binary::put_varint(body, id);
  binary::encode(body, reply);
  if (body.size() < Link::kLeastPieceBytes) {
    return link_.send_with(FrameKind::answer, [&](std::string& out) { out.append(body); });
  }
  auto answer = std::make_unique<Answer>(*this, id);
  answer->frames.push_encoded(FrameKind::answer, std::move(body), take_largest_payload(reply));
  if (answer->frames.empty()) return;
  if (renewal && reply.jobs) answer->keep_leased(*reply.jobs, std::move(renewal));
  answers_[id] = std::move(answer);
}

void CallSender::drop_answer(std::uint64_t id) { answers_.erase(id); }

// The link has noted `working` as work, which is all that it is for.
void CallSender::receive(FrameKind kind, binary::Input /*body*/) {
  if (kind == FrameKind::poll_again) node_.calls->end_polls(link_);
}

// New settings at either end may lead a domain to another master than the one that has its polls.
void CallSender::reloaded() {
  stand_in_.stop();
  link_.send(FrameKind::poll_again, ControlFrame{});
  node_.calls->end_polls(link_);
}

void CallSender::close() {
  calls_.clear();
  answers_.clear();
  stand_in_.stop();
}

}  // namespace blaster
