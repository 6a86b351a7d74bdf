#include "broker/subscribe/interest_server.hpp"

#include "broker/link/send_queue.hpp"
#include "broker/log/retraction.hpp"
#include "broker/subscribe/gap_frame.hpp"

namespace blaster {

// One interest. Every committed entry goes down, seen dirty or not: the mirror there needs them
// all, and its own subscriptions know what they have shown.
//
// Invariant: while any of its frames wait for the line, the peer has been told that it is not
// current. So confirmations and answers may pass them.
//
// Invariant: the peer knows of all the logs when it is told that their masters are in reach. It
// takes any other log for gone.
class InterestServer::Served final : public Subscription, SendQueue::Sender {
 public:
  Served(InterestServer& server, std::uint64_t id, Options options)
      : Subscription{server.node_, server.scheduler_, std::move(options)},
        server_{server},
        link_{server.link_},
        id_{id} {}
  ~Served() override { server_.waiting_ -= waiting_ ? 1 : 0; }
  Served(const Served&) = delete;
  Served& operator=(const Served&) = delete;
  using Subscription::start_at;

  bool takes_requests = true;

 private:
  void on_opened(LogReader& reader) override {
    reader.channel = ++server_.last_channel_;
    const auto& log = reader.topic_log();
    push(FrameKind::open_channel,
         ControlFrame{
             .id = id_, .number = reader.channel, .text = log.log(), .domain = log.domain()});
    opening_ = waiting_;
  }

  void on_entries(LogReader& reader, const Slice& entries, bool initial) override {
    if (ended()) return;
    if (!is_retraction(*entries.envelope)) {
      judge(entries, initial, [](const Slice& /*run*/, DirtyView::Verdict /*verdict*/) {});
    }
    push(initial ? FrameKind::initial : FrameKind::entry, reader.channel, entries);
  }

  void on_requests(LogReader& reader, const Slice& requests) override {
    if (!ended() && takes_requests) server_.pass_requests(reader.channel, requests);
  }

  void on_gap(LogReader& reader, const Gap& gap) override {
    push(FrameKind::gap, gap_frame(reader.channel, gap));
  }

  void on_progress(LogReader& reader) override {
    if (ended()) return;
    const auto max_age = static_cast<std::uint64_t>(reader.topic_log().max_age().count());
    push(FrameKind::mark, MarkFrame{reader.channel, reader.position(), max_age, reader.time()});
  }

  void on_state(const State& state) override {
    state_ = state;
    tell_state();
  }

  void on_log_gone(const std::string& log, const std::optional<std::string>& /*domain*/,
                   Seq /*position*/) override {
    push(FrameKind::close_log, ControlFrame{.id = id_, .text = log});
  }

  void on_ended(const Error& error) override {
    push(FrameKind::interest_state, InterestState{.id = id_, .error = error});
  }

  bool has_shown(const Envelope& envelope) const override {
    return holds(envelope.dirty_at, link_.peer());
  }

  bool show_dirty(const Slice& writes, bool inherited) override {
    if (!may_read_all(writes.envelope->domain)) return false;
    push(FrameKind::dirty, id_ * 2 + (inherited ? 1 : 0), writes);
    return true;
  }

  void dirty_decided(const WriteId& through) override { tell(FrameKind::dirty_decided, through); }
  void dirty_given_up(const WriteId& through) override { tell(FrameKind::dirty_given_up, through); }
  void dirty_waived(const WriteId& through) override { tell(FrameKind::dirty_waived, through); }

  void tell(FrameKind kind, const WriteId& through) {
    push(kind, ControlFrame{.id = id_, .number = through.number, .stream = through.stream});
  }

  void dirty_refuted(DirtyView& view, const DirtyView::Shown& shown) override {
    view.settle(shown);
  }

  void tell_state() {
    if (!state_ || ended()) return;
    const State state{state_->reachable, state_->current && !waiting_};
    if (opening_ && state.reachable && !(told_ && told_->reachable)) return;
    if (std::exchange(told_, state) == state) return;
    link_.send(FrameKind::interest_state, InterestState{id_, state.reachable, state.current});
  }

  template <class... Parts>
  void push(FrameKind kind, Parts&&... parts) {
    queue_.push(kind, std::forward<Parts>(parts)...);
    if (queue_.empty() || std::exchange(waiting_, true)) return;
    ++server_.waiting_;
    tell_state();
  }

  bool has_room() const override { return !waiting_; }

  void emptied() override {
    waiting_ = opening_ = false;
    --server_.waiting_;
    server_.scheduler_.drained();
    tell_state();
    resume();
  }

  void send_frame(FrameKind kind, std::uint64_t id, Slice& messages) override {
    link_.send_with(kind, [&](std::string& out) {
      binary::put_varint(out, id);
      server_.deliveries_.encode(out, messages, link_.fast());
    });
  }

  bool send_without_payload(FrameKind kind, std::uint64_t id, Slice& messages) override {
    if (const auto echoed = kind == FrameKind::entry ? server_.echo(id, messages) : 0) {
      messages.drop(echoed);
      return true;
    }
    if (!server_.deliveries_.has_sent(messages)) return false;
    send_frame(kind, id, messages);
    return true;
  }

  InterestServer& server_;
  Link& link_;
  std::uint64_t id_;
  SendQueue queue_{link_, Flow::delivery, *this};
  bool waiting_ = false;
  bool opening_ = false;  // An `open_channel` is among the frames that wait.
  std::optional<State> state_;
  std::optional<State> told_;
};

void InterestServer::receive(FrameKind kind, binary::Input body) {
  if (kind == FrameKind::drop_interest) {
    subscriptions_.erase(binary::decode<ControlFrame>(body.rest()).id);
    return;
  }
  auto frame = binary::decode<InterestFrame>(body.rest());
  const auto id = frame.id;
  subscriptions_.erase(id);
  if (auto fault = open(std::move(frame))) {
    link_.send(FrameKind::interest_state, InterestState{.id = id, .error = std::move(fault)});
  }
}

Fault InterestServer::open(InterestFrame frame) {
  auto selector = Selector::compile(std::move(frame.selector));
  if (!selector) return selector.error();
  if (auto fault = node_.subscriptions->check_capacity(*selector)) return fault;

  const auto now = node_.loop.now();
  auto since = node_.time_from_peer(frame.since);
  // Its subscribers have not been told yet that it is in place, so they are owed nothing earlier.
  if (frame.fresh && now - since < Millis{1000}) since = now;
  if (frame.route.empty()) frame.route = {link_.peer()};
  Subscription::Options options{.login = link_.peer(),
                                .scope = {frame.domain, frame.except, frame.only},
                                .selector = std::move(*selector),
                                .values = frame.values,
                                .latest = frame.latest,
                                .dirty_reads = !frame.stored,
                                .fresh = frame.fresh,
                                .since = since,
                                .route = std::move(frame.route)};
  auto served = std::make_unique<Served>(*this, frame.id, std::move(options));
  served->takes_requests = !frame.stored;
  LogCursor unpositioned{.since = since};
  if (frame.values) unpositioned.values_after = 0;
  for (const auto& position : frame.after) {
    served->start_at(position.log,
                     position.seq == kNoPosition ? unpositioned : cursor_at(position));
  }
  (subscriptions_[frame.id] = std::move(served))->place();
  return std::nullopt;
}

}  // namespace blaster
