#include "broker/gateway/xmlblaster/foreign/messages.hpp"

#include "broker/gateway/xmlblaster/markup.hpp"
#include "broker/gateway/xmlblaster/publication.hpp"
#include "broker/gateway/xmlblaster/query.hpp"
#include "broker/link/node_context.hpp"

namespace blaster::xmlblaster {
namespace {

// All text in the markup is escaped, so these can only be tags.
void remove_elements(std::string& markup, const std::string& name) {
  const auto end_tag = "</" + name + ">";
  for (auto at = markup.find('<' + name); at != std::string::npos;
       at = markup.find('<' + name, at)) {
    const auto end = markup.find(end_tag, at);
    markup.erase(at, end == std::string::npos ? end : end + end_tag.size() - at);
  }
}

std::string domain_attribute(std::string_view domain) {
  return domain.empty() ? "" : " domain='" + xml::escape(domain) + "'";
}

std::string topic_markup(const TopicOptions& options) {
  std::string markup = options.configure_only ? "<administrative/>" : "";
  if (!options.history && !options.readonly && !options.hidden && !options.consumable) {
    return markup;
  }
  const auto delay = options.destroy_delay;
  markup += fmt::format("<topic readonly='{}' createDomEntry='{}'{}>", options.readonly,
                        !options.hidden, delay ? fmt::format(" destroyDelay='{}'", *delay) : "");
  if (options.history) {
    markup += fmt::format("<queue relating='history' maxEntries='{}'/>", *options.history);
  }
  if (options.consumable) markup += "<msgDistributor typeVersion='ConsumableQueue,1.0'/>";
  return markup + "</topic>";
}

// A JSON client's `send` always waits for its addressee.
std::string destination_markup(const Envelope& envelope, const QosExtension& extension) {
  SessionName name{extension.to_node, envelope.to, extension.to_session};
  if (name.node.empty()) name.node = node_of_domain(envelope.domain).value_or("");
  return fmt::format(
      "<destination forceQueuing='{}'>{}</destination><subscribable>false</subscribable>",
      extension.force_queuing || !envelope.options, xml::escape(name.text()));
}

Envelope envelope_of(const PublishKey& key, const PublishQos& qos, const std::string& peer,
                     bool erased) {
  auto extension = qos.extension;
  Envelope envelope{.op = erased ? Op::erase : Op::publish,
                    .domain = key.domain,
                    .sender = SessionName::parse(extension.sender).login,
                    .persistent = qos.persistent,
                    .transient = !qos.retain && !erased};
  // The core's own route has no room for the marks of xmlBlaster's dirty reads.
  for (auto& route = extension.route; !route.empty() && !route.back().dirty_read;
       route.pop_back()) {
    envelope.route.insert(envelope.route.begin(), route.back().node);
  }
  if (envelope.route.empty()) envelope.route = {peer};
  if (erased) extension.markup.clear();
  envelope.options = {.key_attributes = key.attributes, .opaque = binary::encode(extension)};
  return envelope;
}

BlockPtr block_of(const PublishKey& key, const PublishQos& qos, std::string_view content) {
  ByteBuffer headers;
  ByteBuffer extras;
  for (const auto& [name, value] : qos.headers) {
    if (name != "__isInitialUpdate") pack_header(headers, name, value);
  }
  return BlockBuilder::of(
      Body{.topic = key.oid,
           .extras = pack_extras(extras, {key.content_type, headers.view(), key.meta, qos.ttl}),
           .payload = content,
           .priority = qos.priority});
}

}  // namespace

Fault check_foreign_oid(std::string_view oid) {
  if (!is_node_topic(text::trim(oid))) return std::nullopt;
  return Error{Code::bad_request,
               "an xmlBlaster node keeps the topics that start with __ for itself; choose another "
               "name than " +
                   cite(oid)};
}

// A point-to-point message may bear any oid that is no command.
Fault check_foreign_write(const Message& write) {
  const bool harmless =
      write.envelope->op == Op::send && !text::trim(write.topic).starts_with(kCommandPrefix);
  return harmless ? Fault{} : check_foreign_oid(write.topic);
}

Error not_offered_by(const std::string& peer) {
  return {Code::bad_request,
          "the master, " + peer +
              ", is an xmlBlaster node, which has only topics and point-to-point "
              "messages; replace it, or use another domain"};
}

// The gateway makes a send for each destination, and a publish for the topic's subscribers. Each
// must do no more than that at the other node.
std::string forwarded(QosEncoder& encoder, const Message& write, std::int64_t nanos) {
  auto envelope = *write.envelope;
  auto extension = encoder.extension(write);
  extension.nanos = nanos;
  remove_elements(extension.markup, "destination");
  remove_elements(extension.markup, "subscribable");
  auto options = envelope.options.value_or(TopicOptions{});
  if (envelope.op == Op::send) {
    extension.markup += destination_markup(envelope, extension);
  } else {
    extension.markup += topic_markup(options);
    if (envelope.transient) extension.life_time = 0;
  }
  options.opaque = binary::encode(extension);
  envelope.options = std::move(options);
  auto one =
      Slice::of(BlockBuilder::of(write), std::make_shared<const Envelope>(std::move(envelope)));
  one.time = write.time != 0 ? write.time : nanos / kNanosPerMilli;
  one.write_id = write.write_id;
  one.waited_millis = write.waited_millis;
  const auto message = one.front();
  std::string body;
  append_unit(body, {encoder.qos(message), encoder.key(message), message.data()});
  return body;
}

std::set<std::int64_t> timestamps_of(const std::string& node, std::string_view body) {
  std::set<std::int64_t> timestamps;
  while (!body.empty()) {
    const auto root = xml::parse(text::trim(take_unit(body).qos));
    const auto* route = root ? root->child("route") : nullptr;
    if (route == nullptr) continue;
    for (const auto& hop : route->children) {
      const auto nanos = text::number<std::int64_t>(hop.attribute_or("timestamp"));
      if (nanos && hop.attribute_or("id") == node) timestamps.insert(*nanos);
    }
  }
  return timestamps;
}

std::string exact_key(std::string_view domain, std::string_view oid) {
  return fmt::format("<key oid='{}'{}/>", xml::escape(oid), domain_attribute(domain));
}

// xmlBlaster's DOMAIN queries miss the topics that are made later.
std::string key_for(const std::optional<std::string>& domain, const Selector& selector) {
  const auto name = domain.value_or("");
  if (const auto oid = selector.exact()) return exact_key(name, *oid);
  auto query = selector.text().xpath;
  if (query.empty()) {
    const bool quotable = !name.empty() && !text::contains(name, "'");
    query = quotable ? "//key[@domain='" + name + "']" : "//key";
  }
  return fmt::format("<key queryType='XPATH'{}>{}</key>", domain_attribute(name),
                     xml::escape(query));
}

ForeignMessage ForeignMessage::parse(const MsgUnit& unit, const std::string& peer,
                                     const std::string& self, std::int64_t wall_millis) {
  const auto key = PublishKey::parse(unit.key);
  const auto root = read_markup(unit.qos, "qos");
  auto qos = PublishQos::read(root, {peer, peer}, true);
  if (auto fault = require_name("oid", key.oid)) throw XmlBlasterError{*fault};
  if (auto fault = check_domain(key.domain)) throw XmlBlasterError{*fault};
  ForeignMessage parsed{
      .subscription = std::string{value_of(root.child("subscribe"), "id")},
      .nanos =
          text::number<std::int64_t>(value_of(root.child("rcvTimestamp"), "nanos")).value_or(0)};

  qos.extension.nanos = parsed.nanos;
  parsed.read_dirty_here = std::ranges::any_of(
      qos.extension.route, [&](const auto& hop) { return hop.dirty_read && hop.node == self; });
  const bool erased = value_of(root.child("state"), "id") == "ERASED";
  parsed.entry = Slice::of(block_of(key, qos, erased ? "" : unit.content),
                           std::make_shared<const Envelope>(envelope_of(key, qos, peer, erased)));
  parsed.entry.time = wall_millis;
  return parsed;
}

std::optional<ForeignMessage> read_message(SocketContext& context, const std::string& peer,
                                           const MsgUnit& unit) try {
  return ForeignMessage::parse(unit, peer, context.node, context.loop.wall_millis());
} catch (const XmlBlasterError& refusal) {
  context.dead_letters.warn(
      fmt::format("a message from {} cannot be read: {}", peer, refusal.what()));
  return std::nullopt;
}

std::vector<ForeignMessage> messages_in(SocketContext& context, const std::string& peer,
                                        std::string_view body) {
  std::vector<ForeignMessage> messages;
  while (!body.empty()) {
    auto message = read_message(context, peer, take_unit(body));
    if (message) messages.push_back(std::move(*message));
  }
  return messages;
}

std::string attribute_in(std::string_view body, std::string_view element, std::string_view name) {
  const auto root = xml::parse(text::trim(take_unit(body).qos));
  return std::string{value_of(root ? root->child(element) : nullptr, name)};
}

}  // namespace blaster::xmlblaster
