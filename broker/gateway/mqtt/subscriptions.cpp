#include "broker/gateway/mqtt/subscriptions.hpp"

#include <fmt/core.h>

#include <set>

#include "broker/gateway/mqtt/decoder.hpp"
#include "broker/gateway/mqtt/encoder.hpp"
#include "broker/gateway/mqtt/outbound.hpp"
#include "broker/session/lasting/sessions.hpp"

namespace blaster::mqtt {
namespace {

constexpr std::size_t kMaxOpeningFeeds = 2048;
// What it takes to open or close a feed, with the core's part, and to find that it can stay.
constexpr std::size_t kFeedSteps = 100;
constexpr std::size_t kCheckSteps = 20;

// No filter holds a NUL.
std::string feed_name(std::string_view filter, const DomainFilter& part) {
  return std::string{filter} + '\0' + part.domain;
}
std::string_view filter_in(std::string_view name) { return name.substr(0, name.find('\0')); }

const Feed* live_feed(const Session& session, std::string_view name) {
  const auto* feed = session.feed(name);
  return feed != nullptr && !feed->suspended ? feed : nullptr;
}

TopicFilter parse_filter(std::string_view text) {
  if (const auto filter = TopicFilter::parse(text)) return *filter;
  throw MqttViolation{ReasonCode::malformed_packet,
                      "a topic filter is not valid; write it as in scores/+/final, scores/# or "
                      "$share/GROUP/scores/#"};
}

// At QoS 2, what a group has given to one session must never go to another.
FeedOptions feed_options(std::string name, const DeliveryOptions& options) {
  return {.name = std::move(name),
          .tracking = options.qos > 0 ? Tracking::persistent : Tracking::none,
          .confirm_first = true,
          .keeps = options.qos == 2,
          .values_once = true,
          .suspends = true,
          .label = options.label()};
}

// A shared subscription is there for as long as some session has it, so each puts a hold on its
// group.
void join_group(Request& request, std::string_view group, Qos qos, const Request& earlier,
                const MqttChannel& channel) {
  request.group = group;
  request.initial = false;
  if (qos == 0) return;
  request.durable = group;
  request.max = earlier.max.value_or(MqttOutbound::window_of(channel.peer));
  request.session = earlier.max ? earlier.session : short_name(channel.node.loop.random());
}

// A member of a group keeps its terms, since another request would cost it its place.
Request request_for(DomainFilter part, std::string_view group, const FilterOptions& options,
                    const Feed* feed, const MqttChannel& channel) {
  using Retained = FilterOptions::Retained;
  const auto earlier = feed != nullptr ? binary::decode<Request>(feed->request) : Request{};
  Request request{.domain = std::move(part.domain), .topic = std::move(part.pattern)};
  request.initial = options.retained == Retained::always ||
                    (options.retained == Retained::if_new && feed == nullptr);
  if (!group.empty()) {
    join_group(request, group, options.qos, earlier, channel);
  } else if (options.qos == 2 && channel.lasting()) {
    request.persistent = true;  // After a crash, a dirty read would come again as committed.
  }
  return request;
}

// For the subscription whose first feed by name this is.
void follow_domains(MqttContext& node, Session& session, const Feed& first) {
  const std::string text{filter_in(first.options.name)};
  std::set<std::string> obsolete;
  for (const auto* feed = &first; feed != nullptr && filter_in(feed->options.name) == text;
       feed = session.feeds().first_from(feed->options.name + '\0')) {
    node.loop.spend(kCheckSteps);
    obsolete.insert(feed->options.name);
  }
  for (auto& part : node.translator.names.resolve(parse_filter(text))) {
    auto options = first.options;
    options.name = feed_name(text, part);
    if (obsolete.erase(options.name) > 0) continue;
    node.loop.spend(kFeedSteps);
    auto request = binary::decode<Request>(first.request);
    request.domain = std::move(part.domain);
    request.topic = std::move(part.pattern);
    session.subscribe(std::move(options), std::move(request), [](const Fault& /*refused*/) {});
  }
  for (const auto& name : obsolete) session.unsubscribe(name);
}

}  // namespace

void MqttSubscriptions::resume() {
  for (const auto& [number, feed] : channel_.session->feeds().all()) {
    if (DeliveryOptions::of(feed.options.label).no_local) return note_no_local();
  }
}

void MqttSubscriptions::note_no_local() {
  const auto node = stable_hash(channel_.node.broker.config().node_id);
  channel_.origin = stable_hash(channel_.session->name(), node) | 1;
}

// A retained message is a value only once it is synced, and at QoS 0 its publisher cannot wait for
// that. A subscription that overtook it would get the old value, and then this one as a live one.
bool MqttSubscriptions::catch_up() {
  auto& node = channel_.node;
  if (caught_up_ || node.retained_synced == node.retained_unacknowledged) return true;
  if (std::exchange(catching_up_, true)) return false;
  channel_.session->connection().flush();
  node.broker.sessions().sync(channel_.guard([this, count = node.retained_unacknowledged] {
    channel_.node.retained_synced = count;
    catching_up_ = false;
    caught_up_ = true;
    channel_.wake.soon();
  }));
  return false;
}

void MqttSubscriptions::take(PacketType type, std::string_view body) {
  auto task = std::make_unique<Task>(Task{type == PacketType::subscribe, std::string{body}});
  task->packet = read_subscribe(type, task->body, channel_.peer.version);
  const auto& filters = task->packet.filters;
  for (const auto& [text, options] : filters) {
    if (!parse_filter(text).group.empty() && options.no_local) {
      throw MqttViolation{ReasonCode::protocol_error, "a shared subscription cannot have No Local"};
    }
  }
  // A single feed holds its messages back by itself.
  const auto& names = channel_.node.translator.names;
  const bool holds =
      task->subscribes &&
      (filters.size() > 1 || names.resolve(parse_filter(filters[0].filter)).size() > 1);
  if (holds) ++holding_;
  task->answer = std::make_shared<Answer>(Answer{.id = task->packet.id, .holds = holds});
  task_ = std::move(task);
  go_on();
}

void MqttSubscriptions::go_on() {
  while (task_ && can_go_on()) {
    const auto answer = task_->answer;
    const auto& filters = task_->packet.filters;
    const auto& request = filters[answer->codes.size()];
    task_->subscribes ? open(answer, request) : answer->codes.push_back(close(request.filter));
    if (answer->codes.size() < filters.size()) continue;
    std::exchange(task_, nullptr)->subscribes ? conclude(*answer) : confirm_closing(*answer);
  }
}

// If not, something will wake the channel. An UNSUBSCRIBE waits for the answers to those before it,
// or a subscription that it ends would be reported as refused.
bool MqttSubscriptions::can_go_on() {
  if (!channel_.connected() || opening_ >= (task_->subscribes ? kMaxOpeningFeeds : 1)) return false;
  if (task_->subscribes && task_->answer->codes.empty() && !catch_up()) return false;
  if (channel_.node.loop.has_time()) return true;
  channel_.wake.in_turn();
  return false;
}

// A filter is granted if it is in any of its domains, so `#` is all that the user may read.
void MqttSubscriptions::open(const std::shared_ptr<Answer>& answer,
                             const SubscribePacket::FilterRequest& request) {
  auto& session = *channel_.session;
  const auto filter = parse_filter(request.filter);
  auto given = request.options;
  if (channel_.peer.bridge) given.no_local = given.retain_as_published = true;
  const auto index = answer->codes.size();
  answer->codes.push_back(ReasonCode::unspecified_error);
  if (given.no_local) note_no_local();

  const DeliveryOptions options{given.id, given.qos, given.no_local, given.retain_as_published,
                                filter.starts_wild()};
  for (const auto& part : channel_.node.translator.names.resolve(filter)) {
    auto name = feed_name(request.filter, part);
    auto subscribe = request_for(part, filter.group, given, live_feed(session, name), channel_);
    auto done = [this, answer, index, qos = given.qos,
                 counts = !part.incidental](const Fault& fault) {
      auto& code = answer->codes[index];
      if (counts && is_failure(code)) code = fault ? outcome_of(*fault).code : ReasonCode{qos};
      if (counts && fault) answer->problem = fault->message;
      --opening_;
      if (task_) channel_.wake.in_turn();
      conclude(*answer);
    };
    channel_.node.loop.spend(kFeedSteps);
    ++opening_;
    ++answer->open;
    session.subscribe(feed_options(std::move(name), options), std::move(subscribe),
                      channel_.guard(std::move(done)));
  }
}

void MqttSubscriptions::conclude(Answer& answer) {
  if (--answer.open > 0) return;
  if (std::ranges::none_of(answer.codes, is_failure)) answer.problem.clear();
  if (!answer.problem.empty() && !channel_.peer.v5()) {
    channel_.warn("is refused a subscription: " + answer.problem);
  }
  channel_.send(
      encode_suback(PacketType::suback, answer.id, answer.codes, answer.problem, channel_.peer));
  if (answer.holds && --holding_ == 0) channel_.session->resume();
}

ReasonCode MqttSubscriptions::close(std::string_view filter) {
  bool existed = false;
  for (const auto& part : channel_.node.translator.names.resolve(parse_filter(filter))) {
    channel_.node.loop.spend(kFeedSteps);
    existed |= channel_.session->unsubscribe(feed_name(filter, part));
  }
  return existed ? ReasonCode::success : ReasonCode::no_subscription_existed;
}

void MqttSubscriptions::confirm_closing(const Answer& answer) {
  auto packet = encode_suback(PacketType::unsuback, answer.id, answer.codes, {}, channel_.peer);
  channel_.after_saving([this, packet = std::move(packet)] { channel_.send(packet); });
}

// Only by hanging up can a server tell of it.
void MqttSubscriptions::feed_ended(std::string_view name, const Error& error) {
  const auto text = filter_in(name);
  const auto filter = TopicFilter::parse(text);
  if (!filter) return;
  for (const auto& part : channel_.node.translator.names.resolve(*filter)) {
    if (!part.incidental && live_feed(*channel_.session, feed_name(text, part)) != nullptr) return;
  }
  channel_.fail({outcome_of(error).code,
                 fmt::format("the subscription to {} has ended: {}", text, error.message)});
}

bool has_only_suspended_subscriptions(Session& session) {
  const auto& feeds = session.feeds().all();
  return !feeds.empty() && session.queue().empty() && session.held_writes() == 0 &&
         std::ranges::all_of(feeds, [](const auto& entry) { return entry.second.suspended; });
}

// A filter holds no control character, so the next starts no earlier than this one with a \1.
bool follow_topology(MqttContext& node, Session& session, std::string& next_filter) {
  while (const auto* first = session.feeds().first_from(next_filter)) {
    if (!node.loop.has_time()) return false;
    next_filter = std::string{filter_in(first->options.name)} + '\1';
    follow_domains(node, session, *first);
  }
  session.feeds().review();
  return true;
}

}  // namespace blaster::mqtt
