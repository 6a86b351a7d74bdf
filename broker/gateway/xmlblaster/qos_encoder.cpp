#include "broker/gateway/xmlblaster/qos_encoder.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "broker/gateway/xmlblaster/frame.hpp"
#include "broker/gateway/xmlblaster/query.hpp"
#include "broker/gateway/xmlblaster/session_name.hpp"
#include "client/wire/binary.hpp"
#include "client/wire/text.hpp"
#include "config/text.hpp"
#include "config/xml/element.hpp"

namespace blaster::xmlblaster {
namespace {

void append_attribute(std::string& out, std::string_view name, std::string_view value) {
  out.append(" ").append(name).append("='");
  xml::append_escaped(out, value);
  out += '\'';
}

void append_integer(std::string& out, std::int64_t number) {
  const fmt::format_int digits{number};
  out.append(digits.data(), digits.size());
}

bool is_plain_text(std::string_view value) {
  return value.find_first_of("<>&|") == std::string_view::npos && text::trim(value) == value &&
         std::none_of(value.begin(), value.end(), text::is_control) && is_utf8(value);
}

}  // namespace

void append_property(std::string& out, const PropertyForm& form, std::string_view value) {
  out += "<clientProperty";
  append_attribute(out, "name", form.name);
  if (!form.type.empty()) append_attribute(out, "type", form.type);
  if (!form.charset.empty()) append_attribute(out, "charset", form.charset);
  const bool plain = is_plain_text(value);
  out += form.binary || !plain ? " encoding='base64'>" : ">";
  if (plain) {
    out += value;
  } else {
    append_base64(out, value);
  }
  out += "</clientProperty>";
}

Message message_of(Event event) {
  const bool erasure = event.kind == Event::Kind::erased || event.erased;
  Envelope envelope{.op = erasure ? Op::erase : Op::publish,
                    .domain = std::move(event.domain),
                    .content_type = std::move(event.content_type),
                    .headers = std::move(event.headers),
                    .meta = std::move(event.meta),
                    .sender = std::move(event.sender),
                    .route = std::move(event.route),
                    .persistent = event.persistent,
                    .ttl = event.ttl,
                    .xmlblaster = std::move(event.xmlblaster)};
  return {.envelope = std::make_shared<const Envelope>(std::move(envelope)),
          .topic = std::move(event.topic),
          .data = std::move(event.data),
          .priority = static_cast<std::int32_t>(event.priority.value_or(kDefaultPriority)),
          .seq = event.seq,
          .time = event.time};
}

const QosExtension& QosEncoder::extension(const Message& message) {
  learn(message.envelope);
  return extension_;
}

std::optional<std::int64_t> QosEncoder::remaining_life(const Message& message) {
  if (!extension(message).life_time) return std::nullopt;
  const auto ttl = message.envelope->ttl.value_or(0);
  const auto age = std::max<std::int64_t>(loop_.wall_millis() - message.time, 0);
  return std::max<std::int64_t>(ttl - age, 0);
}

const std::string& QosEncoder::key(const Message& message) {
  learn(message.envelope);
  key_ = "<key";
  append_attribute(key_, "oid", message.topic);
  return key_ += key_rest_;
}

const std::string& QosEncoder::qos(const Message& message) {
  write_qos(message, "", 1);
  return qos_;
}

void QosEncoder::append_update(std::string& body, const Message& message,
                               std::string_view own_qos) {
  write_qos(message, own_qos, 2);
  append_unit(body, {qos_, key(message), message.data});
}

void QosEncoder::write_qos(const Message& message, std::string_view own_qos,
                           std::size_t shortest_route) {
  learn(message.envelope);
  qos_ = qos_start_;
  qos_ += own_qos;
  if (message.priority != kDefaultPriority) {
    qos_ += fmt::format("<priority>{}</priority>", message.priority);
  }
  if (const auto remaining = remaining_life(message)) {
    qos_ += fmt::format("<expiration lifeTime='{}' remainingLife='{}' forceDestroy='{}'/>",
                        *extension_.life_time, *remaining, extension_.force_destroy);
  }
  // A dirty read has no `seq` yet.
  const auto nanos =
      extension_.nanos != 0
          ? extension_.nanos
          : nanos_of(message.time, message.seq != 0 ? message.seq : message.write_id.number);
  qos_ += "<rcvTimestamp nanos='";
  append_integer(qos_, nanos);
  qos_ += "'/>";
  append_route(nanos, shortest_route);
  qos_ += "<isPublish/></qos>";
}

void QosEncoder::learn(const EnvelopePtr& envelope) {
  if (envelope == envelope_) return;
  envelope_ = envelope;
  learn_extension(*envelope);
  learn_key(*envelope);
  learn_qos(*envelope);
}

void QosEncoder::learn_extension(const Envelope& envelope) {
  try {
    extension_ = envelope.xmlblaster ? binary::decode<QosExtension>(envelope.xmlblaster->qos)
                                     : QosExtension{};
  } catch (const binary::Malformed&) {
    extension_ = {};  // A faulty node must not stop this one.
  }
  if (!extension_.life_time) extension_.life_time = envelope.ttl;
  if (!extension_.sender.empty()) return;
  SessionName sender{envelope.route.empty() ? node_ : envelope.route.front(), envelope.sender};
  if (sender.login.empty()) sender.login = sender.node;
  // Clients would read what follows a slash as a session's number.
  std::replace(sender.login.begin(), sender.login.end(), '/', '_');
  extension_.sender = sender.text();
}

void QosEncoder::learn_key(const Envelope& envelope) {
  key_rest_.clear();
  if (!envelope.content_type.empty()) {
    append_attribute(key_rest_, "contentMime", envelope.content_type);
  }
  if (envelope.xmlblaster) {
    for (const auto& attribute : envelope.xmlblaster->key_attributes) {
      append_attribute(key_rest_, attribute.name, attribute.value);
    }
  }
  const auto& domain = extension_.domain.empty() ? envelope.domain : extension_.domain;
  if (!domain.empty() && domain != node_domain(node_))
    append_attribute(key_rest_, "domain", domain);
  key_rest_ += envelope.meta.empty() ? "/>" : '>' + envelope.meta + "</key>";
}

void QosEncoder::learn_qos(const Envelope& envelope) {
  qos_start_ = "<qos>";
  if (envelope.op == Op::erase) qos_start_ += "<state id='ERASED'/>";
  qos_start_ += "<sender>" + xml::escape(extension_.sender) + "</sender>" + extension_.markup;
  if (envelope.persistent) qos_start_ += "<persistent/>";
  const auto& forms = extension_.forms;
  for (const auto& header : envelope.headers) {
    const auto form = std::find_if(forms.begin(), forms.end(),
                                   [&](const auto& other) { return other.name == header.name; });
    append_property(qos_start_, form != forms.end() ? *form : PropertyForm{header.name},
                    header.value);
  }
}

// Strata count the hops that are left.
void QosEncoder::append_route(std::int64_t nanos, std::size_t shortest) {
  auto stratum = extension_.route.size() + envelope_->route.size();
  if (stratum < shortest) return;
  const auto append_node = [&](const std::string& node, std::int64_t time, bool dirty_read) {
    qos_ += fmt::format("<node id='{}' stratum='{}' timestamp='{}' dirtyRead='{}'/>",
                        xml::escape(node), --stratum, time, dirty_read);
  };
  const auto& dirty_at = envelope_->dirty_at;
  qos_ += "<route>";
  for (const auto& entry : extension_.route) append_node(entry.node, entry.nanos, entry.dirty_read);
  for (const auto& node : envelope_->route) {
    append_node(node, nanos, std::find(dirty_at.begin(), dirty_at.end(), node) != dirty_at.end());
  }
  qos_ += "</route>";
}

}  // namespace blaster::xmlblaster
