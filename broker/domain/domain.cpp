#include "broker/domain/domain.hpp"

#include <algorithm>

#include "broker/base/names.hpp"

namespace blaster {

Fault check_payload(std::size_t bytes, const Limits& limits) {
  if (bytes <= limits.message_bytes) return std::nullopt;
  return Error{Code::too_large, "the payload has " + std::to_string(bytes) +
                                    " bytes and the limit is " +
                                    std::to_string(limits.message_bytes) +
                                    "; send less, or raise limits/messageBytes"};
}

Domain::Domain(DomainContext context, LogMemory& memory)
    : context_{std::move(context)},
      log_{context_, memory},
      dedupe_{context_},
      marks_{context_},
      work_{context_} {}

Accepted Domain::write(std::shared_ptr<Message> message) {
  const auto write_id = message->write_id;
  if (write_id.stream == 0) return write_once(std::move(message));
  if (marks_.has_seen(write_id)) {
    WriteResult repeat{marks_.refusal_of(write_id)};
    if (!repeat.error) repeat.seq = log_.seq_of(write_id);
    if (!repeat.error && !message->dedupe.empty()) repeat = dedupe_.find(*message).value_or(repeat);
    return {std::move(repeat)};
  }
  const bool persistent = message->envelope->persistent;
  auto accepted = write_once(std::move(message));
  marks_.record(write_id, persistent, accepted.outcome.error);
  if (persistent || accepted.outcome.error) accepted.settled = false;
  return accepted;
}

bool Domain::write(const Message& like, const Burst& burst) {
  const auto& write_id = like.write_id;
  if (burst.largest_payload() > context_.limits.message_bytes) return false;
  if (write_id.stream == 0) return log_.publish(like, burst);
  if (marks_.has_seen(write_id) || !log_.publish(like, burst)) return false;
  marks_.record({write_id.stream, write_id.number + burst.size() - 1}, false, std::nullopt);
  return true;
}

Accepted Domain::write_once(std::shared_ptr<Message> message) {
  if (message->dedupe.empty()) return apply(std::move(message));
  if (auto first = dedupe_.find(*message)) {
    if (message->envelope->op == Op::enqueue) work_.add_alias(*message, first->job);
    return {std::move(*first)};
  }
  auto accepted = apply(message);
  if (!accepted.outcome.error) dedupe_.remember(*message, accepted.outcome);
  return accepted;
}

Accepted Domain::apply(std::shared_ptr<Message> message) {
  if (auto fault = check_payload(message->data.size(), context_.limits)) {
    return {{std::move(fault)}, true};
  }
  if (message->envelope->op == Op::publish) return log_.publish(std::move(message));
  if (message->time == 0) message->time = context_.loop.wall_millis();
  auto outcome = work_.add(*message);
  const bool refused = outcome.error.has_value();
  return {std::move(outcome), refused};
}

void Domain::handle(Command&& command, Responder respond) {
  const auto& request = command.request;
  Reply reply;
  if (request.op == Op::erase) {
    reply = erase(command);
  } else if (request.op == Op::open_durable) {
    reply = open_durable(command);
  } else if (request.op == Op::ack) {
    reply = acknowledge(command);
  } else if (request.op == Op::drop_durable) {
    log_.durables().drop(command.caller.user, request.durable);
    log_.reconsider_trim();
  } else if (request.op == Op::list && request.kind == "durables") {
    log_.durables().list(request, reply);
  } else {
    return work_.handle(std::move(command), std::move(respond));
  }
  context_.answer(std::move(respond), std::move(reply));
}

Reply Domain::erase(const Command& command) {
  const auto& request = command.request;
  const Envelope by{
      .sender = command.caller.user, .persistent = true, .xmlblaster = request.xmlblaster};
  Reply reply;
  reply.erased = log_.erase(request.topic, by) ? 1 : 0;
  return reply;
}

// The reply has the position, and a `body` if the subscription starts with initial values.
Reply Domain::open_durable(const Command& command) {
  const auto& request = command.request;
  const auto& user = command.caller.user;
  if (auto fault = require_name("durable", request.durable)) return refusal(*fault);
  auto selector = Selector::compile(SelectorText::of(request));
  if (!selector) return refusal(selector.error());

  Reply reply;
  reply.log = log_.log();
  reply.seq = log_.durables().resume(user, request.durable, *selector);
  if (reply.seq) return reply;

  const auto given = std::find_if(request.after.begin(), request.after.end(), [&](auto& position) {
    return position.log == log_.log() && position.seq <= log_.head();
  });
  const auto start =
      given != request.after.end()
          ? given->seq
          : log_.position_at(context_.loop.now() - Millis{request.since.value_or(0)});
  if (auto fault = log_.durables().create(user, request.durable, *selector, start)) {
    return refusal(*fault);
  }
  reply.seq = start;
  if (given == request.after.end()) reply.body = "new";
  return reply;
}

Reply Domain::acknowledge(const Command& command) {
  const auto& request = command.request;
  if (request.log != log_.log() || request.seq > log_.head()) {
    return refusal({Code::bad_request,
                    "`log` and `seq` name no message of this domain; acknowledge with those of a "
                    "message that the subscription delivered"});
  }
  Reply reply;
  reply.error = log_.durables().acknowledge(command.caller.user, request.durable, request.seq);
  return reply;
}

}  // namespace blaster
