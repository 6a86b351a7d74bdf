#include "broker/subscribe/link_subscription.hpp"

#include "broker/forward/downlink.hpp"

namespace blaster {

Result<std::unique_ptr<LinkSubscription>> LinkSubscription::open(NodeContext& node,
                                                                 Downlink& downlink,
                                                                 InterestFrame frame) {
  auto selector = Selector::compile(std::move(frame.selector));
  if (!selector) return selector.error();
  if (auto fault = node.subscriptions->check_capacity(*selector)) return *fault;
  if (auto fault = node.upstreams->check_capacity(frame.domain.value_or(""))) return *fault;

  const auto now = node.loop.now();
  auto since = node.time_from_peer(frame.since);
  // Its subscribers have not been told yet that it is in place, so they are owed nothing earlier.
  if (frame.fresh && now - since < Millis{1000}) since = now;
  if (frame.route.empty()) frame.route = {downlink.peer()};
  auto made = std::make_unique<LinkSubscription>(node, downlink, frame.id,
                                                 Options{.login = downlink.peer(),
                                                         .scope = {frame.domain, frame.except},
                                                         .selector = std::move(*selector),
                                                         .values = frame.values,
                                                         .fresh = frame.fresh,
                                                         .since = since,
                                                         .route = std::move(frame.route)});
  for (const auto& [log, seq] : frame.after) {
    LogCursor cursor{.since = since};
    if (seq != kNoPosition) {
      cursor.position = seq;
    } else if (frame.values) {
      cursor.values_after = 0;
    }
    made->start_at(log, cursor);
  }
  return made;
}

LinkSubscription::LinkSubscription(NodeContext& node, Downlink& downlink, std::uint64_t id,
                                   Options options)
    : Subscription{node, downlink.scheduler(), std::move(options)},
      downlink_{downlink},
      interest_{id} {}

void LinkSubscription::on_opened(LogReader& reader) {
  reader.channel = downlink_.new_channel();
  downlink_.send(FrameKind::open_channel, ControlFrame{.id = interest_,
                                                       .number = reader.channel,
                                                       .text = reader.topic_log().log(),
                                                       .domain = reader.topic_log().domain()});
}

void LinkSubscription::on_entry(LogReader& reader, const MessagePtr& entry, bool initial) {
  if (ended()) return;
  judge(*entry, initial);
  if (initial) return downlink_.send_message(FrameKind::initial, reader.channel, entry);
  downlink_.send_entry(reader.channel, entry);
}

void LinkSubscription::on_gap(LogReader& reader, const Gap& gap) {
  downlink_.send(FrameKind::gap,
                 ControlFrame{.id = reader.channel, .number = gap.through, .flag = gap.reset});
}

void LinkSubscription::on_progress(LogReader& reader) {
  if (!ended()) downlink_.send(FrameKind::mark, ControlFrame{reader.channel, reader.position()});
}

void LinkSubscription::on_state(const State& state) {
  downlink_.send(FrameKind::interest_state,
                 InterestState{interest_, state.reachable, state.current});
}

void LinkSubscription::on_log_gone(const std::string& log,
                                   const std::optional<std::string>& /*domain*/, Seq /*position*/) {
  downlink_.send(FrameKind::close_log, ControlFrame{.id = interest_, .text = log});
}

void LinkSubscription::on_ended(const Error& error) {
  downlink_.send(FrameKind::interest_state, InterestState{.id = interest_, .error = error});
}

bool LinkSubscription::show_dirty(const MessagePtr& message, bool new_run) {
  const auto& envelope = *message->envelope;
  if (holds(envelope.dirty_at, downlink_.peer()) || !may_read(envelope.domain)) return false;
  downlink_.send_message(FrameKind::dirty, interest_ * 2 + (new_run ? 1 : 0), message);
  return true;
}

void LinkSubscription::dirty_decided(const WriteId& through) {
  downlink_.send(FrameKind::dirty_decided,
                 ControlFrame{.id = interest_, .number = through.number, .stream = through.stream});
}

}  // namespace blaster
