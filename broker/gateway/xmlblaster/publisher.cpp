#include "broker/gateway/xmlblaster/publisher.hpp"

#include "broker/gateway/xmlblaster/commands.hpp"
#include "broker/routing/router.hpp"
#include "config/xml/element.hpp"

namespace blaster::xmlblaster {
namespace {

// Of one call's point-to-point messages, counted for each destination after the first.
constexpr std::size_t kMaxCopiedBytes = 256 * kMiB;
// Clients describe themselves there, for xmlBlaster's JMX console. Nothing here reads that.
constexpr std::string_view kRemoteProperties = "__sys__remoteProperties";

void check_count(std::string_view body) {
  for (std::size_t count = 0; !body.empty(); take_unit(body)) {
    if (++count > kMaxPageItems) {
      throw XmlBlasterError{codes::kTooLarge, "one call may publish {} messages", kMaxPageItems};
    }
  }
}

std::size_t add_copies(std::size_t copied, const MsgUnit& unit, std::size_t destinations) {
  if (destinations <= 1) return copied;
  copied += (destinations - 1) * (unit.qos.size() + unit.key.size() + unit.content.size());
  if (copied <= kMaxCopiedBytes) return copied;
  throw XmlBlasterError{codes::kTooLarge,
                        "one call's copies for several destinations may come to {} MiB; name "
                        "fewer at a time",
                        kMaxCopiedBytes / kMiB};
}

// Without `nanos`, the message waits for its master. The Java client searches for these very texts.
std::string published(const std::string& oid, std::optional<std::int64_t> nanos) {
  const auto key = "<key oid='" + xml::escape(oid) + "'/>";
  return qos_unit(
      nanos ? fmt::format("<qos>{}<rcvTimestamp nanos='{}'/><isPublish/></qos>", key, *nanos)
            : fmt::format("<qos><state id='OK' info='QUEUED'/>{}<isPublish/></qos>", key));
}

}  // namespace

void SocketPublisher::publish(UserSession& session, std::string_view body,
                              const SocketCallPtr& call) {
  check_count(body);
  for (std::size_t copied = 0; !body.empty();) {
    try {
      const auto unit = take_unit(body);
      read_key(unit.key);
      if (auto reply = answer_at_once(session, unit.content)) {
        if (call) call->supply(call->expect(), std::move(*reply));
        continue;
      }
      read_qos(session, unit.qos);
      copied = add_copies(copied, unit, qos_.destinations.size());
      publish_one(session, unit, call);
    } catch (const XmlBlasterError& refusal) {
      if (call) throw;
      session.report_refused_oneway(refusal.what());
    }
  }
  if (call) call->answer();
}

// Empty unless the key addresses the node, and no topic.
std::optional<std::string> SocketPublisher::answer_at_once(UserSession& session,
                                                           std::string_view content) {
  if (key_.oid == kRemoteProperties) return published(key_.oid, context_.next_nanos());
  if (!key_.oid.starts_with(kCommandPrefix)) return std::nullopt;
  return set_by_command({context_, session_table_, ptp_router_, session}, key_.oid, content);
}

void SocketPublisher::read_key(std::string_view text) {
  thread_local Memo<PublishKey> keys;
  key_ = keys.recall(text, PublishKey::parse);
  for (const auto prefix : {std::string_view{"__sys__"}, kSubscriptionPrefix}) {
    if (key_.oid.starts_with(prefix) && key_.oid != kRemoteProperties) {
      throw XmlBlasterError{codes::kIllegalArgument,
                            "oids that start with {} are the broker's; choose another", prefix};
    }
  }
  if (is_node_topic(key_.oid)) key_.domain = node_domain(context_.node);
}

void SocketPublisher::read_qos(const UserSession& session, std::string_view text) {
  const bool from_node = session.speaks_for_others();
  if (qos_text_ == text && qos_secret_ == session.secret() && qos_from_node_ == from_node) return;
  qos_text_.reset();
  qos_ = PublishQos::parse(text, session.name(), from_node);
  if (std::ranges::count(qos_.extension.route, context_.node, &RouteEntry::node) > 0) {
    throw XmlBlasterError{codes::kCircularLoop, "the message has been at " + context_.node +
                                                    " before; check the <master> rules"};
  }
  qos_text_ = text;
  qos_secret_ = session.secret();
  qos_from_node_ = from_node;
}

Request SocketPublisher::request_for(std::string_view content) {
  auto oid =
      key_.oid.empty() ? fmt::format("{}-{}", context_.node, context_.next_nanos()) : key_.oid;
  Request request{.op = Op::publish,
                  .domain = key_.domain,
                  .topic = std::move(oid),
                  .data = std::string{content},
                  .content_type = key_.content_type,
                  .headers = qos_.headers,
                  .meta = key_.meta,
                  .persistent = qos_.persistent,
                  .retain = qos_.retain,
                  .ttl = qos_.ttl,
                  .priority = qos_.priority,
                  .options = qos_.options};
  request.options->key_attributes = key_.attributes;
  request.options->consumable = qos_.consumable.value_or(
      qos_.destinations.empty() && !is_node_topic(key_.oid) &&
      is_plugin(context_.settings().distributor_plugin, "ConsumableQueue"));
  return request;
}

// Then the topic's subscribers have had it there, and to send it back would be a loop.
bool SocketPublisher::comes_from_its_master() const {
  const auto& upstream = context_.broker.router().route(key_.domain).nodes;
  return std::ranges::any_of(qos_.extension.route,
                             [&](const RouteEntry& hop) { return holds(upstream, hop.node); });
}

void SocketPublisher::publish_one(UserSession& session, const MsgUnit& unit,
                                  const SocketCallPtr& call) {
  auto request = request_for(unit.content);

  // All the copies of a point-to-point message bear one timestamp, whichever way they go.
  std::optional<std::int64_t> nanos;
  if (!qos_.destinations.empty()) {
    auto extension = qos_.extension;
    nanos = extension.nanos = context_.next_nanos();
    request.options->opaque = binary::encode(extension);
    ptp_router_.send(session.core(), session.name().login, request, qos_, *nanos, call);
  }
  if (!qos_.subscribable || (nanos && comes_from_its_master())) {
    if (call) call->supply(call->expect(), published(request.topic, nanos));
    return;
  }
  if (!call) return session.core().tell(request);

  session.core().ask(request, [&context = context_, call, part = call->expect(),
                               oid = request.topic, nanos](Reply& reply) mutable {
    if (reply.error) {
      const auto& error = *reply.error;
      return call->refuse(error.code == Code::conflict
                              ? XmlBlasterError{codes::kReadonly, error.message}
                              : XmlBlasterError{error});
    }
    if (reply.state == "queued") return call->supply(part, published(oid, std::nullopt));
    if (!nanos) {
      const bool logged = reply.time && reply.seq;
      nanos = logged ? nanos_of(*reply.time, *reply.seq) : context.next_nanos();
    }
    call->supply(part, published(oid, nanos));
  });
}

}  // namespace blaster::xmlblaster
