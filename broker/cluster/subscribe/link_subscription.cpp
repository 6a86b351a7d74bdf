#include "broker/cluster/subscribe/link_subscription.hpp"

#include "broker/cluster/link/downlink.hpp"

namespace blaster {

Result<std::unique_ptr<LinkSubscription>> LinkSubscription::open(NodeContext& node,
                                                                 Downlink& downlink,
                                                                 WantFrame frame) {
  auto selector = Selector::compile(std::move(frame.selector));
  if (!selector) return selector.error();
  if (auto fault = node.subscriptions->check_room(*selector)) return *fault;
  if (auto fault = node.ways->check_room(frame.domain.value_or(""))) return *fault;

  const auto now = node.loop.now();
  auto since = node.time_from_peer(frame.since);
  // Its subscribers have not been told yet that it is in place, so they are owed nothing earlier.
  if (frame.fresh && now - since < Millis{1000}) since = now;
  if (frame.route.empty()) frame.route = {downlink.peer()};
  auto made = std::make_unique<LinkSubscription>(node, downlink, frame.id,
                                                 Terms{.login = downlink.peer(),
                                                       .scope = {frame.domain, frame.except},
                                                       .selector = std::move(*selector),
                                                       .values = frame.values,
                                                       .fresh = frame.fresh,
                                                       .since = since,
                                                       .route = std::move(frame.route)});
  for (const auto& [log, seq] : frame.after) {
    Bookmark bookmark{.since = since};
    if (seq != kNoPosition) {
      bookmark.position = seq;
    } else if (frame.values) {
      bookmark.values_after = 0;
    }
    made->start_at(log, bookmark);
  }
  return made;
}

LinkSubscription::LinkSubscription(NodeContext& node, Downlink& downlink, std::uint64_t id,
                                   Terms terms)
    : Subscription{node, downlink.outlet(), std::move(terms)}, downlink_{downlink}, want_{id} {}

void LinkSubscription::on_opened(Reader& reader) {
  reader.channel = downlink_.new_channel();
  downlink_.send(FrameKind::open_channel, Note{.id = want_,
                                               .number = reader.channel,
                                               .text = reader.feed().log(),
                                               .domain = reader.feed().domain()});
}

void LinkSubscription::on_entry(Reader& reader, const MessagePtr& entry, bool initial) {
  if (ended()) return;
  judge(*entry, initial);
  if (initial) return downlink_.send_message(FrameKind::initial, reader.channel, entry);
  downlink_.send_entry(reader.channel, entry);
}

void LinkSubscription::on_loss(Reader& reader, const Loss& loss) {
  downlink_.send(FrameKind::loss,
                 Note{.id = reader.channel, .number = loss.through, .flag = loss.reset});
}

void LinkSubscription::on_progress(Reader& reader) {
  if (!ended()) downlink_.send(FrameKind::mark, Note{reader.channel, reader.position()});
}

void LinkSubscription::on_state(const State& state) {
  downlink_.send(FrameKind::want_state, WantState{want_, state.reachable, state.current});
}

void LinkSubscription::on_log_gone(const std::string& log,
                                   const std::optional<std::string>& /*domain*/, Seq /*position*/) {
  downlink_.send(FrameKind::close_log, Note{.id = want_, .text = log});
}

void LinkSubscription::on_ended(const Error& error) {
  downlink_.send(FrameKind::want_state, WantState{.id = want_, .error = error});
}

bool LinkSubscription::show_dirty(const MessagePtr& message, bool new_run) {
  const auto& envelope = *message->envelope;
  if (holds(envelope.dirty_at, downlink_.peer()) || !may_read(envelope.domain)) return false;
  downlink_.send_message(FrameKind::dirty, want_ * 2 + (new_run ? 1 : 0), message);
  return true;
}

void LinkSubscription::dirty_decided(const Origin& through) {
  downlink_.send(FrameKind::dirty_decided,
                 Note{.id = want_, .number = through.number, .stream = through.stream});
}

}  // namespace blaster
