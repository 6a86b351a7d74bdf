#include "broker/session/common/write_request.hpp"

#include <limits>

#include "broker/domain/leasing/checks.hpp"
#include "broker/forward/writes.hpp"

namespace blaster {
namespace {

bool is_persistent(const Write& write) {
  return write.op != Op::publish || write.persistent.value_or(!write.id.empty());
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

Fault check_topic(const Write& write) {
  const auto topic = write.topic;
  if (write.op == Op::send) return check_name("topic", topic);
  if (auto fault = require_name(write.op == Op::enqueue ? "queue" : "topic", topic)) return fault;
  const auto is_wildcard = [](char c) { return c == '+' || c == '#'; };
  if (write.op == Op::enqueue || (write.options != nullptr && write.options->literal_topic) ||
      std::none_of(topic.begin(), topic.end(), is_wildcard)) {
    return std::nullopt;
  }
  return Error{Code::bad_request,
               "`topic` holds + or #, which are wildcards for subscribers; publish to one topic"};
}

}  // namespace

Body body_of(const Write& write, ByteBuffer& extras) {
  const auto priority = write.priority.value_or(write.op == Op::enqueue ? 0 : kDefaultPriority);
  return {write.topic,
          write.dedupe,
          write.id,
          pack_extras(extras, write.extras),
          write.payload,
          write.escaped,
          static_cast<std::int32_t>(priority)};
}

Fault check_write(const Write& write, const Body& body, const Limits& limits) {
  using Priority = std::numeric_limits<std::int32_t>;
  const auto priorities =
      write.op == Op::enqueue ? std::pair{Priority::min(), Priority::max()} : std::pair{0, 9};
  if (auto fault = check_payload(body, limits)) return fault;
  if (auto fault = check_name("dedupe", write.dedupe)) return fault;
  if (auto fault = check_range("priority", write.priority, priorities.first, priorities.second))
    return fault;
  if (auto fault = check_topic(write)) return fault;
  if (body.extras.empty()) return std::nullopt;
  if (auto fault = write.op == Op::publish ? Fault{} : work::check_job_options(write.extras))
    return fault;
  if (auto fault = check_sizes(body, limits)) return fault;
  return check_extras(write.extras);
}

Result<Envelope> make_envelope(const Write& write) {
  Envelope envelope{.op = write.op,
                    .domain = std::string{write.domain},
                    .persistent = is_persistent(write),
                    .transient = !write.retain.value_or(true),
                    .latest = write.latest,
                    .ephemeral = write.ephemeral,
                    .erases = write.erases};
  if (write.options != nullptr) envelope.options = *write.options;
  auto fault = write.op == Op::send ? address(write.to, envelope) : Fault{};
  if (!fault) fault = check_domain(envelope.domain);
  if (fault) return *fault;
  return envelope;
}

bool fits_envelope(const Write& write, const Envelope& envelope) {
  if (write.op == Op::send) {
    const auto made = make_envelope(write);
    if (!made || made->to != envelope.to || made->domain != envelope.domain) return false;
  } else if (write.domain != envelope.domain) {
    return false;
  }
  return envelope.op == write.op && envelope.persistent == is_persistent(write) &&
         envelope.transient == !write.retain.value_or(true) && envelope.latest == write.latest &&
         envelope.ephemeral == write.ephemeral && envelope.erases == write.erases &&
         (write.options != nullptr ? envelope.options == *write.options : !envelope.options);
}

}  // namespace blaster
