#include "broker/domain/domain.hpp"

#include "broker/base/damage.hpp"
#include "broker/base/names.hpp"
#include "broker/domain/rations.hpp"

namespace blaster {
namespace {

bool is_about_topics(const Request& request) {
  const auto op = request.op;
  return op == Op::keep_values || op == Op::erase || op == Op::describe_topic ||
         op == Op::open_durable || op == Op::ack || op == Op::drop_durable ||
         (op == Op::list && request.kind == "durables") || ConsumerGroups::concerns(request);
}

}  // namespace

Accepted Domain::write(const Slice& writes) try {
  const auto& write_id = writes.write_id;
  if (write_id.stream == 0) return write_once(writes);
  if (marks_.has_seen(write_id)) {
    const auto first = writes.front();
    WriteResult repeat{marks_.refusal_of(write_id)};
    if (!repeat.error) repeat.seq = log_.seq_of(write_id);
    if (!repeat.error && !first.dedupe.empty()) repeat = dedupe_.find(first).value_or(repeat);
    return {std::move(repeat)};
  }
  const bool persistent = writes.envelope->persistent;
  auto accepted = write_once(writes);
  marks_.record(writes[accepted.count - 1], accepted.result.error);
  if (persistent || accepted.result.error) accepted.settled = false;
  return accepted;
} catch (const Damaged& damage) {
  return {{report_damage(context_, damage)}, true};
}

// A refusal for damage is recorded as any other, so that a repeat cannot pass for a success.
Accepted Domain::write_once(const Slice& writes) try {
  const auto first = writes.front();
  const auto op = first.envelope->op;
  if (auto earlier = first.dedupe.empty() ? std::nullopt : dedupe_.find(first)) {
    if (op == Op::enqueue) work_.add_alias(first, earlier->job);
    return {std::move(*earlier)};
  }
  if (op == kWithdrawn) return {};
  if (op != Op::publish) return enqueue(writes.sub(0, 1));
  if (!first.envelope->has_quota || has_room_to_spare(context_, log_, writes)) {
    return publish(writes);
  }
  const auto one = writes.sub(0, 1);
  if (auto fault = take_ration(context_, log_, one)) return {{std::move(fault)}, true};
  return publish(one);
} catch (const Damaged& damage) {
  return {{report_damage(context_, damage)}, true};
}

Accepted Domain::publish(const Slice& writes) {
  const auto claim = [this](const Message& write, Seq seq) {
    return write.dedupe.empty() || dedupe_.remember(write, seq);
  };
  if (!writes.envelope->erases) return log_.publish(writes, claim);
  auto accepted = log_.publish(writes.sub(0, 1), claim);
  if (!accepted.result.error &&
      log_.erase(std::string{writes.front().topic}, {.persistent = true})) {
    accepted.settled = false;
  }
  return accepted;
}

Accepted Domain::enqueue(Slice write) {
  if (auto fault = write.envelope->has_quota ? take_ration(context_, work_, write) : Fault{}) {
    return {{std::move(fault)}, true};
  }
  if (write.time == 0) write.time = context_.loop.wall_millis();
  const auto message = write.front();
  WriteResult result{check_payload(message, context_.limits)};
  if (!result.error) result = work_.add(write);
  const bool refused = result.error.has_value();
  if (!refused && !message.dedupe.empty()) dedupe_.remember(message, 0, result.job);
  return {std::move(result), refused};
}

void Domain::handle(Command&& command, Responder respond) {
  if (auto fault = command.caller.quota != 0 ? take_ration(context_, work_, command) : Fault{}) {
    return respond(refusal(std::move(*fault)));
  }
  if (!is_about_topics(command.request))
    return work_.handle(std::move(command), std::move(respond));
  Reply reply;
  try {
    reply = handle_topic_op(command);
  } catch (const Damaged& damage) {
    reply = refusal(report_damage(context_, damage));
  }
  if (command.request.op == Op::keep_values) {
    return log_.ephemerals().answer(command, std::move(respond), std::move(reply));
  }
  context_.answer(std::move(respond), std::move(reply));
}

Reply Domain::handle_topic_op(const Command& command) {
  const auto& request = command.request;
  if (ConsumerGroups::concerns(request)) return log_.groups().handle(command);
  if (request.op == Op::keep_values) return log_.ephemerals().hear(command);
  if (request.op == Op::erase) return erase(command);
  if (request.op == Op::describe_topic) return log_.describe(request.topic);
  if (request.op == Op::open_durable) return open_durable(command);
  if (request.op == Op::ack) return acknowledge(command);
  Reply reply;
  if (request.op == Op::drop_durable) {
    log_.durables().drop(command.caller.user, request.durable);
    log_.reconsider_trim();
  } else {
    log_.durables().list(command, reply);
  }
  return reply;
}

Reply Domain::erase(const Command& command) {
  const auto& request = command.request;
  if (asks(request.options, &TopicOptions::keep_topic)) {
    return {.erased = log_.consume(request) ? 1 : 0};
  }
  const Envelope by{.sender = command.caller.user, .persistent = true, .options = request.options};
  return {.erased = log_.erase(request.topic, by) ? 1 : 0};
}

// The reply has the position, and a `body` if the subscription starts with initial values. With
// `stop`, no position is made. A request that names a `log` may have been sent to several masters.
Reply Domain::open_durable(const Command& command) {
  const auto& request = command.request;
  const auto& user = command.caller.user;
  if (auto fault = require_name("durable", request.durable)) return refusal(*fault);
  if (!request.log.empty() && request.log != log_.log()) {
    return refusal({Code::bad_request, "this master has another log"});
  }
  auto selector = Selector::compile(SelectorText::of(request));
  if (!selector) return refusal(selector.error());
  *selector = selector->within(command.names());

  Reply reply{.log = log_.log(), .seq = log_.durables().resume(user, request.durable, *selector)};
  if (reply.seq || request.stop) return reply;
  if (auto fault = log_.durables().check_quota(command.caller)) return refusal(*fault);

  const auto given = std::ranges::find_if(request.after, [&](auto& position) {
    return position.log == log_.log() && position.seq <= log_.head();
  });
  const auto start =
      given != request.after.end()
          ? given->seq
          : log_.position_at(context_.loop.now() - Millis{request.since.value_or(0)});
  if (auto fault =
          log_.durables().create(user, request.durable, *selector, start, command.caller.quota)) {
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
  return {.error = log_.durables().acknowledge(command.caller.user, request.durable, request.seq)};
}

}  // namespace blaster
