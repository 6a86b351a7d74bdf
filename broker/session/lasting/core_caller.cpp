#include "broker/session/lasting/core_caller.hpp"

namespace blaster {

void CoreCaller::set_connection(std::unique_ptr<RequestSink> connection) {
  connection_ = std::move(connection);
  paused_ = core_waits_ = false;
  asked_.clear();
}

std::string CoreCaller::expect(Then then) {
  connection_->flush();  // So that no block mixes its ids with others.
  return asked_.emplace('?' + std::to_string(++last_id_), std::move(then)).first->first;
}

void CoreCaller::ask(Request& request, Then then) {
  request.id = expect(std::move(then));
  tell(request);
}

void CoreCaller::ask(Write write, Then then) {
  const auto id = expect(std::move(then));
  write.id = id;
  connection_->write(write);
  connection_->flush();
}

void CoreCaller::take_answer(const Reply& reply) {
  if (auto asked = asked_.extract(reply.id)) {
    later([then = std::move(asked.mapped()), reply = Reply{reply}]() mutable { then(reply); });
  }
}

void CoreCaller::later(std::function<void()> action) {
  later_.push_back(std::move(action));
  timer_.soon();
}

void CoreCaller::run_later_now() {
  for (auto& action : std::exchange(later_, {})) action();
}

void CoreCaller::resume() {
  if (!core_waits_ || busy()) return;
  core_waits_ = false;
  later([this] { connection_->drained(); });
}

Slice message_in(Event event) {
  const bool erasure = event.kind == Event::Kind::erased || event.erased;
  ByteBuffer headers;
  ByteBuffer extras;
  for (const auto& header : event.headers) pack_header(headers, header.name, header.value);
  const Body body{
      .topic = event.topic,
      .extras = pack_extras(extras, {event.content_type, headers.view(), event.meta, event.ttl}),
      .payload = event.data,
      .priority = static_cast<std::int32_t>(event.priority.value_or(kDefaultPriority))};
  auto envelope = std::make_shared<const Envelope>(Envelope{.op = erasure ? Op::erase : Op::publish,
                                                            .domain = std::move(event.domain),
                                                            .sender = std::move(event.sender),
                                                            .route = std::move(event.route),
                                                            .persistent = event.persistent,
                                                            .options = std::move(event.options)});
  return {BlockBuilder::of(body), 0, 1, std::move(envelope), nullptr, event.seq, event.time};
}

}  // namespace blaster
