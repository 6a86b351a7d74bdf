#include "broker/gateway/xmlblaster/connect_qos.hpp"

#include "broker/gateway/xmlblaster/markup.hpp"
#include "config/socket_settings.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::int64_t kDayMillis = 86'400'000;
constexpr std::int64_t kMinuteMillis = 60'000;
constexpr std::int64_t kDefaultMaxSessions = 10;
constexpr std::size_t kMaxCallbackSecretBytes = 255;  // All that the C client has room for.

void read_credentials(const xml::Element& service, ConnectQos& qos) {
  const auto* user = service.child("user");
  if (user == nullptr || text::trim(user->text).empty()) {
    throw XmlBlasterError{codes::kBadLogin, "<securityService> needs a <user>"};
  }
  qos.user = text::trim(user->text);
  if (const auto* password = service.child("passwd")) qos.password = text::trim(password->text);
  if (qos.password.starts_with(kEncodedPassword)) {
    qos.password = decode_base64(qos.password.substr(kEncodedPassword.size()), "the password");
  }
}

void read_security_service(const xml::Element* service, ConnectQos& qos) {
  if (service == nullptr) {
    throw XmlBlasterError{codes::kBadLogin,
                          "connect needs a <securityService> with <user> and <passwd>"};
  }
  // These would check more than the users' file does.
  if (const auto type = service->attribute_or("type");
      is_plugin(type, "ldap") || is_plugin(type, "gui")) {
    throw XmlBlasterError{codes::kAccessDenied,
                          "logins of type {} are not offered; use type='htpasswd'", cite(type)};
  }
  if (!service->children.empty()) return read_credentials(*service, qos);
  // The parser's own message could quote the password.
  const auto inside = xml::parse("<securityService>" + service->text + "</securityService>");
  if (!inside) {
    throw XmlBlasterError{
        codes::kBadLogin,
        "the text in <securityService> is not well-formed XML; escape & and < in it"};
  }
  read_credentials(*inside, qos);
}

void refuse_foreign_callback(const xml::Element& callback) {
  const auto type = callback.attribute_or("type");
  for (const auto* other : {"IOR", "RMI", "XMLRPC", "EMAIL", "HTTP", "JDBC", "NATIVE", "LOCAL"}) {
    if (text::same_letters(type, other)) {
      throw XmlBlasterError{codes::kNotImplemented, "callbacks of type " + cite(type) +
                                                        " are not offered; use type='SOCKET'"};
    }
  }
  const auto plugin = callback.attribute_or("dispatchPlugin");
  if (!is_plugin(plugin, "undef") && !is_plugin(plugin, "Priority")) {
    throw XmlBlasterError{codes::kNotImplemented, "the dispatchPlugin " + cite(plugin) +
                                                      " is not offered; use Priority,1.0 or none"};
  }
}

CallbackOptions read_callback(const xml::Element& callback) {
  refuse_foreign_callback(callback);
  const auto* burst = callback.child("burstMode");
  CallbackOptions options{
      .secret = std::string{callback.attribute_or("sessionId", "unknown")},
      .ping_interval = number_of(&callback, "pingInterval").value_or(kMinuteMillis),
      .retries = number_of(&callback, "retries").value_or(0),
      .delay = number_of(&callback, "delay").value_or(kMinuteMillis),
      .oneway = flag_of(&callback, "oneway", false),
      .held = !flag_of(&callback, "dispatcherActive", true),
      .burst_entries = number_of(burst, "maxEntries").value_or(1),
      .burst_bytes = number_of(burst, "maxBytes").value_or(0),
      .collect_time = number_of(burst, "collectTime").value_or(0),
      .by_priority_plugin = is_plugin(callback.attribute_or("dispatchPlugin"), "Priority")};
  if (options.secret.size() > kMaxCallbackSecretBytes) {
    throw XmlBlasterError{codes::kTooLarge, "the callback's sessionId may have at most 255 bytes"};
  }
  return options;
}

// Whether any <attribute> or <clientProperty> within the element sets that name to true.
bool sets(const xml::Element& element, std::string_view name) {
  if (element.attribute_or("name") == name) return says_true(element.text);
  return std::ranges::any_of(element.children,
                             [name](const auto& child) { return sets(child, name); });
}

SessionOptions read_session_options(const xml::Element& qos) {
  const auto* session = qos.child("session");
  const auto* queue = queue_of(&qos, "callback");
  SessionOptions options{
      .timeout = number_of(session, "timeout").value_or(kDayMillis),
      .max_sessions = number_of(session, "maxSessions").value_or(kDefaultMaxSessions),
      .same_client_only = flag_of(session, "reconnectSameClientOnly", false),
      .refuses_ptp = !flag_of(qos.child("ptp"), true),
      .single_updates = !flag_of(qos.child("duplicateUpdates"), true),
      .cluster_node = flag_of(qos.child("clusterNode"), false),
      .queue_entries = number_of(queue, "maxEntries").value_or(0),
      .queue_bytes = number_of(queue, "maxBytes").value_or(0),
      .accepts_tunnel = sets(qos, kAcceptsTunnel)};
  const auto* callback = queue != nullptr ? queue->child("callback") : nullptr;
  if (callback == nullptr) callback = qos.child("callback");
  if (callback != nullptr) {
    options.callback = read_callback(*callback);
    if (!flag_of(callback->child("ptp"), true)) options.refuses_ptp = true;
  }
  return options;
}

// The parser's message ends with the text that it stumbled on, which may be part of the password.
xml::Element read_connect_markup(std::string_view text) try {
  return read_markup(text, "qos");
} catch (const XmlBlasterError& refusal) {
  if (refusal.code() != codes::kConfiguration) throw;
  throw XmlBlasterError{
      codes::kConfiguration,
      "connect needs a <qos> that is well-formed UTF-8 XML with no DOCTYPE; escape & "
      "and < in the password"};
}

}  // namespace

ConnectQos ConnectQos::parse(std::string_view text) {
  const auto root = read_connect_markup(text);
  ConnectQos qos;
  read_security_service(root.child("securityService"), qos);
  const auto* session = root.child("session");
  const auto name = value_of(session, "name");
  qos.name = SessionName::parse(name.empty() ? qos.user : name);
  if (session != nullptr) qos.secret = session->attribute_or("sessionId");
  qos.clear_sessions = flag_of(session, "clearSessions", false);
  qos.persistent = flag_of(root.child("persistent"), false);
  qos.blaster_node = sets(root, kBlasterNode);
  qos.options = read_session_options(root);
  if (qos.options.max_sessions <= 0) {
    throw XmlBlasterError{codes::kMaxSessions, "maxSessions allows no session; make it 1 or more"};
  }
  return qos;
}

}  // namespace blaster::xmlblaster
