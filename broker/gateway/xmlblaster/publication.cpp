#include "broker/gateway/xmlblaster/publication.hpp"

#include "broker/gateway/xmlblaster/markup.hpp"
#include "client/wire/text.hpp"
#include "config/socket_settings.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kMaxDestinations = 1'000;
constexpr std::size_t kMaxProperties = 1'000;

std::int32_t read_priority(std::string_view value) {
  if (const auto priority = priority_named(value)) return *priority;
  throw XmlBlasterError{codes::kIllegalArgument,
                        "a priority is 0 to 9, MIN, LOW, NORM, HIGH or MAX, not " + cite(value)};
}

void read_expiry(const xml::Element& root, PublishQos& qos) {
  const auto* expiration = root.child("expiration");
  auto life_time = number_of(expiration, "lifeTime");
  if (flag_of(root.child("isVolatile"), false)) life_time = 0;
  if (!life_time || *life_time < 0) {
    qos.retain = qos.destinations.empty();
    return;
  }
  // A message that waited at its publisher has used up part of its life.
  const auto remaining = number_of(expiration, "remainingLife").value_or(-1);
  const auto ttl = remaining < 0 ? *life_time : std::min(remaining, *life_time);
  qos.retain = ttl > 0;
  if (qos.retain) qos.ttl = ttl;
  qos.extension.life_time = life_time;
  qos.extension.force_destroy = flag_of(expiration, "forceDestroy", false);
}

// A <readonly/> outside the <topic> is the older form.
void read_topic(const xml::Element& qos, TopicOptions& options) {
  const auto* topic = qos.child("topic");
  options.readonly = flag_of(topic, "readonly", flag_of(qos.child("readonly"), false));
  options.hidden = !flag_of(topic, "createDomEntry", true);
  options.history = number_of(queue_of(topic, "history"), "maxEntries");
  if (const auto delay = number_of(topic, "destroyDelay"); delay >= 0)
    options.destroy_delay = delay;
}

std::optional<bool> read_distributor(const xml::Element* topic) {
  const auto* distributor = topic != nullptr ? topic->child("msgDistributor") : nullptr;
  if (distributor == nullptr) return std::nullopt;
  const auto plugin = distributor->attribute_or("typeVersion");
  if (is_plugin(plugin, "ConsumableQueue") || is_plugin(plugin, "undef")) {
    return is_plugin(plugin, "ConsumableQueue");
  }
  throw XmlBlasterError{codes::kNotImplemented,
                        "the msgDistributor {} is not offered; use ConsumableQueue,1.0 or none",
                        cite(plugin)};
}

void read_property(const xml::Element& property, PublishQos& qos) {
  PropertyForm form{.name = std::string{property.attribute_or("name")},
                    .type = std::string{property.attribute_or("type")},
                    .charset = std::string{property.attribute_or("charset")}};
  auto value = property.children.empty() ? property.text : xml::inner_xml(property);
  if (text::same_letters(property.attribute_or("encoding"), "base64")) {
    auto bytes = decode_base64(value, "the clientProperty " + cite(form.name));
    form.binary = form.type == "byte[]" || !is_utf8(bytes);
    value.clear();
    if (form.binary) {
      append_base64(value, bytes);
    } else {
      value = std::move(bytes);
    }
  }
  const auto same_name = [&](const auto& earlier) { return earlier.name == form.name; };
  std::erase_if(qos.headers, same_name);
  std::erase_if(qos.extension.forms, same_name);
  qos.headers.push_back({form.name, std::move(value)});
  if (form.binary || !form.type.empty() || !form.charset.empty()) {
    qos.extension.forms.push_back(std::move(form));
  }
}

void read_destination(const xml::Element& element, PublishQos& qos) {
  if (!text::same_letters(element.attribute_or("queryType", "EXACT"), "EXACT")) {
    throw XmlBlasterError{codes::kNotImplemented,
                          "a <destination> must be a client's name, not a query"};
  }
  const auto& added = qos.destinations.emplace_back(
      PtpDestination{SessionName::parse(element.text), flag_of(&element, "forceQueuing", false)});
  qos.extension.markup += fmt::format("<destination{}>{}</destination>",
                                      added.force_queuing ? " forceQueuing='true'" : "",
                                      xml::escape(text::trim(element.text)));
}

void read_repeated(const xml::Element& root, PublishQos& qos) {
  for (const auto& child : root.children) {
    if (child.is("clientProperty")) read_property(child, qos);
    if (child.is("destination")) read_destination(child, qos);
    if (qos.destinations.size() > kMaxDestinations || qos.headers.size() > kMaxProperties) {
      throw XmlBlasterError{codes::kTooLarge,
                            "a message may have at most {} destinations and {} properties",
                            kMaxDestinations, kMaxProperties};
    }
  }
}

void read_sender_and_route(const xml::Element& root, QosExtension& extension) {
  if (const auto* sender = root.child("sender")) {
    extension.sender = SessionName::parse(sender->text).text();
  }
  const auto* route = root.child("route");
  if (route == nullptr) return;
  for (const auto& node : route->children) {
    if (!node.is("node")) continue;
    extension.route.push_back(
        {std::string{node.attribute_or("id")},
         text::number<std::int64_t>(node.attribute_or("timestamp")).value_or(0),
         flag_of(&node, "dirtyRead", false)});
  }
}

}  // namespace

PublishKey PublishKey::parse(std::string_view text) {
  auto root = read_markup(text, "key");
  PublishKey key{.meta = std::string{text::trim(xml::inner_xml(root))}};
  for (auto& attribute : root.attributes) {
    if (attribute.name == "oid") {
      key.oid = std::move(attribute.value);
    } else if (attribute.name == "domain") {
      key.domain = std::move(attribute.value);
    } else if (attribute.name == "contentMime") {
      key.content_type = std::move(attribute.value);
    } else {
      key.attributes.push_back(std::move(attribute));
    }
  }
  return key;
}

PublishQos PublishQos::parse(std::string_view text, const SessionName& caller, bool cluster_node) {
  return read(read_markup(text, "qos"), caller, cluster_node);
}

PublishQos PublishQos::read(const xml::Element& root, const SessionName& caller,
                            bool cluster_node) {
  PublishQos qos;
  qos.extension.sender = caller.text();
  if (cluster_node) read_sender_and_route(root, qos.extension);
  if (const auto* priority = root.child("priority")) {
    qos.priority = read_priority(text::trim(priority->text));
  }
  qos.persistent = flag_of(root.child("persistent"), false);
  read_repeated(root, qos);
  read_expiry(root, qos);
  read_topic(root, qos.options);
  qos.consumable = read_distributor(root.child("topic"));
  qos.options.configure_only = flag_of(root.child("administrative"), false);
  qos.options.if_changed = !flag_of(root.child("forceUpdate"), true);
  qos.subscribable = qos.destinations.empty() || flag_of(root.child("subscribable"), true);
  if (qos.options.configure_only) qos.destinations.clear();

  auto& markup = qos.extension.markup;
  if (qos.options.if_changed) markup += "<forceUpdate>false</forceUpdate>";
  if (!qos.subscribable) markup += "<subscribable>false</subscribable>";
  if (const auto* state = root.child("state")) {
    markup +=
        fmt::format("<state id='{}' info='{}'/>", xml::escape(state->attribute_or("id", "OK")),
                    xml::escape(state->attribute_or("info")));
  }
  qos.options.opaque = binary::encode(qos.extension);
  return qos;
}

}  // namespace blaster::xmlblaster
