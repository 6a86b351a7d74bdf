#include "broker/session/requests/client_requests.hpp"

#include "broker/session/common/write_request.hpp"
#include "broker/session/requests/request_link.hpp"

namespace blaster {
namespace {

constexpr Millis kDefaultWait{5'000};
// About 15,000 that came one by one, or 100,000 that came in blocks.
constexpr std::size_t kOpenBytesOfOne = 6 * kMiB;

}  // namespace

void ClientRequests::write(const Write& write) {
  auto body = body_of(write, node_.extras);
  ByteBuffer decoded;
  unescape_if_long(body, decoded, node_.config.limits);
  if (auto fault = write.op == Op::request ? gather(write, body) : answer(write, body)) {
    send_refusal(write.id, *fault);
  }
}

Fault ClientRequests::gather(const Write& write, const Body& body) {
  if (auto fault = check_write(write, body, node_.config.limits)) return fault;
  if (auto fault = check_range("wait", write.wait, 1, kLongestRequestWait.count())) return fault;
  const Millis wait{write.wait.value_or(kDefaultWait.count())};
  if (!gathering_ || wait != wait_ || write.domain != envelope_->domain) {
    flush();
    if (auto fault = begin_block(write.domain)) return fault;
    wait_ = wait;
  }
  if (!writable_.admits(body.topic)) {
    return node_.check(caller_, Right::write, envelope_->domain, body.topic);
  }
  gathering_ = true;
  requests_.gathered.add(body);
  if (requests_.gathered.full()) flush();
  return std::nullopt;
}

Fault ClientRequests::begin_block(std::string_view domain) {
  if (node_.draining) return node_.stopping();
  if (open_bytes() > kOpenBytesOfOne) {
    return Error{
        Code::full,
        "this connection has too many requests that wait for an answer; let some end first"};
  }
  if (!envelope_ || envelope_->domain != domain) {
    if (auto fault = check_domain(domain)) return fault;
    envelope_ = std::make_shared<const Envelope>(Envelope{.op = Op::request,
                                                          .domain = std::string{domain},
                                                          .sender = caller_.user,
                                                          .route = {node_.self()}});
  }
  writable_ = node_.names(caller_, Right::write, domain);
  if (writable_.none()) return node_.check(caller_, Right::write, domain);
  return std::nullopt;
}

void ClientRequests::flush() {
  if (!std::exchange(gathering_, false)) return;
  auto requests = Slice::of(requests_.gathered.seal(), envelope_);
  requests.time = node_.loop.wall_millis();
  requests.write_id = {node_.loop.random() | 1, 1};
  requests_.take(*this, requests, wait_, [this](const Slice& all) { requests_.route(all); });
}

// Every subscriber may answer, so one that comes second is no error unless it asks to be told.
Fault ClientRequests::answer(const Write& write, const Body& body) {
  const auto& limits = node_.config.limits;
  if (auto fault = check_payload(body, limits)) return fault;
  if (auto fault = check_sizes(body, limits)) return fault;
  if (auto fault = body.extras.empty() ? Fault{} : check_extras(write.extras)) return fault;
  const auto ticket = parse_reply_to(write.to);
  if (!ticket) return Error{Code::not_found, "`to` names no request; give the `replyTo` of one"};
  const bool awaited = requests_.respond(
      nullptr, {ticket->stream, ticket->number, body.payload, body.extras, body.escaped});
  if (write.id.empty()) return std::nullopt;
  if (!awaited) {
    return Error{Code::not_found,
                 "no such request waits at this node: it has been answered, or its time is up"};
  }
  client_.reply({.id = std::string{write.id}});
  return std::nullopt;
}

void ClientRequests::respond(const Response& response, const std::string& id) {
  if (response.error) return send_refusal(id, *response.error);
  if (id.empty()) return;
  client_.reply_with(
      {.id = id, .extras = response.extras, .payload = response.data, .escaped = response.escaped});
}

void ClientRequests::send_refusal(std::string_view id, const Error& reason) {
  node_.count_refusals(reason.code);
  client_.reply({.id = std::string{id}, .error = reason});
}

}  // namespace blaster
