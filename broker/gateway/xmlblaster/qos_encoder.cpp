#include "broker/gateway/xmlblaster/qos_encoder.hpp"

#include <fmt/format.h>

#include "broker/gateway/xmlblaster/frame.hpp"
#include "broker/gateway/xmlblaster/session_name.hpp"
#include "broker/routing/message_ages.hpp"
#include "client/wire/text.hpp"
#include "config/xml/element.hpp"

namespace blaster::xmlblaster {
namespace {

void append_attribute(std::string& out, std::string_view name, std::string_view value) {
  out.append(" ").append(name).append("='");
  xml::append_escaped(out, value);
  out += '\'';
}

bool is_plain_text(std::string_view value) {
  return value.find_first_of("<>&|") == std::string_view::npos && text::trim(value) == value &&
         std::ranges::none_of(value, text::is_control) && is_utf8(value);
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

const QosExtension& QosEncoder::extension(const Message& message) {
  learn(message);
  return extension_;
}

std::optional<std::int64_t> QosEncoder::remaining_life(const Message& message) {
  if (!extension(message).life_time) return std::nullopt;
  const auto ttl = message.fields().ttl.value_or(0);
  return std::max<std::int64_t>(ttl - ages_.of(message).count(), 0);
}

const std::string& QosEncoder::key(const Message& message) {
  learn(message);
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
  const auto content = message.data(unescaped_);
  append_update_head(body, message, own_qos, content.size());
  body.append(content);
  unescaped_.clear();
}

void QosEncoder::append_update_head(std::string& body, const Message& message,
                                    std::string_view own_qos, std::size_t content_bytes) {
  write_qos(message, own_qos, 2);
  append_unit_head(body, qos_, key(message), content_bytes);
}

void QosEncoder::write_qos(const Message& message, std::string_view own_qos,
                           std::size_t shortest_route) {
  learn(message);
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
  qos_.append("<rcvTimestamp nanos='").append(fmt::format_int{nanos}.c_str()).append("'/>");
  append_route(nanos, shortest_route);
  qos_ += "<isPublish/></qos>";
}

void QosEncoder::learn(const Message& message) {
  if (message.envelope == envelope_ && message.extras == extras_) return;
  envelope_ = message.envelope;
  extras_ = message.extras;
  const auto extras = message.fields();
  learn_extension(*envelope_, extras);
  learn_key(*envelope_, extras);
  learn_qos(*envelope_, extras);
}

void QosEncoder::learn_extension(const Envelope& envelope, const Extras& extras) {
  try {
    extension_ =
        envelope.options ? binary::decode<QosExtension>(envelope.options->opaque) : QosExtension{};
  } catch (const binary::Malformed&) {
    extension_ = {};  // A faulty node must not stop this one.
  }
  if (!extension_.life_time) extension_.life_time = extras.ttl;
  if (!extension_.sender.empty()) return;
  SessionName sender{envelope.route.empty() ? node_ : envelope.route.front(), envelope.sender};
  if (sender.login.empty()) sender.login = sender.node;
  // Clients would read what follows a slash as a session's number.
  std::ranges::replace(sender.login, '/', '_');
  extension_.sender = sender.text();
}

void QosEncoder::learn_key(const Envelope& envelope, const Extras& extras) {
  key_rest_.clear();
  if (!extras.content_type.empty()) {
    append_attribute(key_rest_, "contentMime", extras.content_type);
  }
  if (envelope.options) {
    for (const auto& attribute : envelope.options->key_attributes) {
      append_attribute(key_rest_, attribute.name, attribute.value);
    }
  }
  const auto& domain = extension_.domain.empty() ? envelope.domain : extension_.domain;
  if (!domain.empty() && !node_of_domain(domain)) append_attribute(key_rest_, "domain", domain);
  key_rest_ += extras.meta.empty() ? "/>" : fmt::format(">{}</key>", extras.meta);
}

void QosEncoder::learn_qos(const Envelope& envelope, const Extras& extras) {
  qos_start_ = "<qos>";
  if (envelope.op == Op::erase) qos_start_ += "<state id='ERASED'/>";
  qos_start_ += "<sender>" + xml::escape(extension_.sender) + "</sender>" + extension_.markup;
  if (envelope.persistent) qos_start_ += "<persistent/>";
  const auto& forms = extension_.forms;
  for (const auto& header : unpack_headers(extras.headers)) {
    const auto form = std::ranges::find(forms, header.name, &PropertyForm::name);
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
  qos_ += "<route>";
  for (const auto& entry : extension_.route) append_node(entry.node, entry.nanos, entry.dirty_read);
  for (const auto& node : envelope_->route)
    append_node(node, nanos, holds(envelope_->dirty_at, node));
  qos_ += "</route>";
}

}  // namespace blaster::xmlblaster
