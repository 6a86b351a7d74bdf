#include "broker/session/write_request.hpp"

#include <algorithm>
#include <limits>

#include "broker/base/names.hpp"
#include "broker/domain/leasing/checks.hpp"
#include "broker/forward/writes.hpp"
#include "broker/routing/dispatcher.hpp"

namespace blaster {
namespace {

bool is_persistent(const Request& request) {
  return request.op != Op::publish || request.persistent.value_or(!request.id.empty());
}

// `/node/NODE/client/USER` goes to that node's own domain, `client/USER` to the request's.
Fault address(std::string_view to, Envelope& envelope) {
  constexpr std::string_view kNode = "/node/";
  constexpr std::string_view kClient = "client/";
  if (auto fault = require_name("to", to)) return fault;
  const auto node_end = to.find('/', kNode.size());
  if (to.starts_with(kNode) && node_end != std::string_view::npos && node_end > kNode.size()) {
    envelope.domain = kNodeDomainPrefix;
    envelope.domain += to.substr(kNode.size(), node_end - kNode.size());
    to.remove_prefix(node_end + 1);
  }
  if (!to.starts_with(kClient) || to.size() == kClient.size()) {
    return Error{Code::bad_request,
                 "`to` names nobody; write /node/NODE/client/USER, or client/USER for the inbox at "
                 "the master of `domain`"};
  }
  envelope.to = to.substr(kClient.size());
  return std::nullopt;
}

bool has_wildcard(std::string_view topic) {
  return std::any_of(topic.begin(), topic.end(), [](char c) { return c == '+' || c == '#'; });
}

Fault check_times(const Request& request) {
  if (request.op == Op::publish) return check_duration("ttl", request.ttl, 1);

  if (auto fault = check_range("ttl", request.ttl, 1, work::kMaxDuration)) return fault;
  if (auto fault = check_range("delay", request.delay, 0, work::kMaxDuration)) return fault;
  return check_range("maxAttempts", request.max_attempts, 1, work::kMaxAttempts);
}

}  // namespace

Fault check_write(const Request& request, const Limits& limits) {
  if (auto fault = check_payload(request.data ? request.data->size() : 0, limits)) return fault;
  if (auto fault = request.dedupe.empty() ? Fault{} : check_name("dedupe", request.dedupe)) {
    return fault;
  }
  if (request.op == Op::enqueue) {
    using Priority = std::numeric_limits<std::int32_t>;
    if (auto fault = require_name("queue", request.queue)) return fault;
    return check_range("priority", request.priority, Priority::min(), Priority::max());
  }
  if (auto fault = request.priority ? check_range("priority", request.priority, 0, 9) : Fault{}) {
    return fault;
  }
  const auto& topic = request.topic;
  if (request.op == Op::send) return check_name("topic", topic);
  if (auto fault = require_name("topic", topic)) return fault;
  if (request.xmlblaster || !has_wildcard(topic)) return std::nullopt;
  return Error{Code::bad_request,
               "`topic` holds + or #, which are wildcards for subscribers; publish to one topic"};
}

bool passes_checks(const Burst& burst, const Limits& limits) {
  for (std::size_t at = 0; at < burst.size(); at = burst.end_of_run(at)) {
    if (require_name("topic", burst.topic(at)) || has_wildcard(burst.topic(at))) return false;
  }
  return !check_payload(burst.largest_payload(), limits);
}

void fill_in(Request& request, const Burst& burst, std::size_t index) {
  request.topic = burst.topic(index);
  request.data.emplace(burst.payload(index));
}

Result<Envelope> make_envelope(const Request& request, const Limits& limits) {
  Envelope envelope{.op = request.op,
                    .domain = request.domain.value_or(""),
                    .content_type = request.content_type,
                    .headers = request.headers,
                    .meta = request.meta,
                    .persistent = is_persistent(request),
                    .transient = !request.retain.value_or(true),
                    .ttl = request.ttl,
                    .delay = request.delay.value_or(0),
                    .max_attempts = request.max_attempts,
                    .xmlblaster = request.xmlblaster};
  auto fault = request.op == Op::send ? address(request.to, envelope) : Fault{};
  if (!fault) fault = check_domain(envelope.domain);
  if (!fault) fault = check_name("contentType", envelope.content_type);
  if (!fault) fault = check_times(request);
  if (!fault) fault = check_sizes(envelope, limits);
  if (!fault && !envelope.meta.empty()) fault = check_meta(envelope.meta);
  if (fault) return *fault;
  return envelope;
}

bool fits_envelope(const Request& request, const Envelope& envelope) {
  const bool same_domain =
      request.to.starts_with('/') ||
      (request.domain ? *request.domain == envelope.domain : envelope.domain.empty());
  return envelope.op == request.op && same_domain &&
         envelope.persistent == is_persistent(request) &&
         envelope.transient == !request.retain.value_or(true) && envelope.ttl == request.ttl &&
         envelope.delay == request.delay.value_or(0) &&
         envelope.max_attempts == request.max_attempts &&
         envelope.content_type == request.content_type && envelope.headers == request.headers &&
         envelope.meta == request.meta && envelope.xmlblaster == request.xmlblaster;
}

std::int32_t priority_of(const Request& request) {
  const auto usual = request.op == Op::enqueue ? 0 : kDefaultPriority;
  return static_cast<std::int32_t>(request.priority.value_or(usual));
}

std::shared_ptr<Message> take_message(Request& request, const EnvelopePtr& envelope) {
  auto message = std::make_shared<Message>();
  message->envelope = envelope;
  message->topic = request.op == Op::enqueue ? request.queue : request.topic;
  if (request.data) message->data = std::move(*request.data);
  message->dedupe = request.dedupe;
  message->priority = priority_of(request);
  return message;
}

}  // namespace blaster
