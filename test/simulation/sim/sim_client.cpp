#include "test/simulation/sim/sim_client.hpp"

#include "client/wire/binary.hpp"
#include "client/wire/json_string.hpp"
#include "client/wire/request_reader.hpp"
#include "test/simulation/sim/sim_cluster.hpp"

namespace blaster::test {

Request parse_request(std::string_view op, std::string_view fields) {
  static RequestReader reader;
  const auto json =
      R"({"op":")" + std::string{op} + (fields.empty() ? "\"" : "\",") + std::string{fields} + "}";
  std::string_view text = json;
  if (const auto fault = reader.read_json(text)) throw std::invalid_argument{fault->message};
  return reader.request();
}

Request publish_request(const std::string& domain, const std::string& topic,
                        const std::string& data) {
  Request request;
  request.op = Op::publish;
  request.domain = domain;
  request.topic = topic;
  request.data = data;
  return request;
}

SimClient::SimClient(SimCluster& cluster, SimNode& node, Login login)
    : cluster_{cluster}, node_{node}, closed_{!node.running()} {
  node_.turn_after({}, [this, login = std::move(login)] {
    if (!closed_) session_ = node_.broker().open_connection(*this, login);
  });
}

Reply SimClient::call(std::string_view op, std::string_view fields) {
  return call(parse_request(op, fields));
}

Reply SimClient::wait_for(Id id) {
  cluster_.run_until([&] { return replies.contains(id) || closed_; });
  auto found = replies.extract(id);
  return found ? std::move(found.mapped()) : refusal({Code::timeout, "no answer came"});
}

SimClient::Id SimClient::send(std::string_view op, std::string_view fields,
                              std::function<void(const Reply&)> done) {
  return send(parse_request(op, fields), std::move(done));
}

SimClient::Id SimClient::send(Request request, std::function<void(const Reply&)> done) {
  request.id = std::to_string(++last_id_);
  if (done) callbacks_[last_id_] = std::move(done);
  tell(std::move(request));
  return last_id_;
}

void SimClient::tell(std::string_view op, std::string_view fields) {
  tell(parse_request(op, fields));
}

// Requests that are sent together are read in one turn, as from one packet.
void SimClient::tell(Request request) {
  if (closed_) return;
  unread_.push_back(std::move(request));
  if (!std::exchange(reading_, true)) node_.turn_after(Duration{50}, [this] { read_requests(); });
}

void SimClient::read_requests() {
  constexpr int kAtOnce = 256;
  for (int read = 0; read < kAtOnce && session_ && !paused_ && !unread_.empty(); ++read) {
    auto request = std::move(unread_.front());
    unread_.pop_front();
    hand_in(request);
  }
  if (session_) session_->flush();
  reading_ = session_ && !paused_ && !unread_.empty();
  if (reading_) node_.turn_after(Duration{50}, [this] { read_requests(); });
}

void SimClient::hand_in(Request& request) {
  if (!is_message(request.op)) return session_->request(request);
  ByteBuffer headers;
  ByteBuffer body;
  auto write = write_of(request, headers);
  write.escaped = escapes && json::escape(body, write.payload);
  if (write.escaped) write.payload = body.view();
  session_->write(write);
  if (ends_block && ends_block()) session_->flush();
}

Reply SimClient::publish(const std::string& domain, const std::string& topic,
                         const std::string& data) {
  return call(publish_request(domain, topic, data));
}

Reply SimClient::subscribe(const std::string& domain, const std::string& topic,
                           std::string_view more) {
  std::string fields{more};
  if (more.find(R"("sub")") == std::string_view::npos) {
    fields += more.empty() ? R"("sub":"s")" : R"(,"sub":"s")";
  }
  auto request = parse_request("subscribe", fields);
  request.domain = domain;
  request.topic = topic;
  return call(std::move(request));
}

Names SimClient::get(const std::string& domain, const std::string& topic) {
  Request request;
  request.op = Op::get;
  request.domain = domain;
  request.topic = topic;
  const auto reply = call(std::move(request));
  if (!reply.messages) return {outcome(reply)};
  Names values;
  for (const auto& message : *reply.messages) values.push_back(message.data);
  if (reply.stale) values.emplace_back("(stale)");
  return values;
}

Names SimClient::take() {
  Names taken;
  for (const auto& event : std::exchange(events, {})) {
    using Kind = Event::Kind;
    if (event.kind == Kind::message) taken.push_back(event.data);
    if (event.kind == Kind::correct)
      taken.push_back("correct:" + (event.erased ? "none" : event.data));
    if (event.kind == Kind::erased) taken.push_back("erased:" + event.topic);
    if (event.kind == Kind::gap) taken.emplace_back("gap");
    if (event.kind == Kind::ready) taken.push_back("ready:" + event.queue);
    if (event.error) taken.push_back("error:" + outcome(event.error));
  }
  return taken;
}

void SimClient::stall(bool stalled) {
  stalled_ = stalled;
  if (stalled) return;
  node_.turn_after({}, [this] {
    if (session_) session_->drained();
  });
}

void SimClient::close() {
  if (!std::exchange(closed_, true)) node_.turn_after(Duration{60}, [this] { session_.reset(); });
}

void SimClient::reply(const Reply& reply) {
  if (closed_) return;
  if (reply.id.empty()) return errors.push_back(reply.error.value());
  const Id id = std::stoull(reply.id);
  if (auto callback = callbacks_.extract(id)) {
    cluster_.after({}, [done = std::move(callback.mapped()), reply] { done(reply); });
  } else {
    replies[id] = reply;
  }
}

void SimClient::deliver(const Delivery& delivery) {
  const auto& messages = delivery.messages;
  for (std::uint32_t index = 0; index < messages.count; ++index) {
    auto event = to_event(messages[index], delivery.log);
    event.sub = delivery.sub;
    event.initial = delivery.initial;
    event.stale = delivery.stale;
    notify(event);
  }
  longest_run = std::max<std::size_t>(longest_run, messages.count);
}

void SimClient::notify(const Event& event) {
  if (closed_) return;
  if (!on_event) return events.push_back(event);
  cluster_.after({}, [this, event] { on_event(event); });
}

void SimClient::pause(bool paused) {
  paused_ = paused;
  if (paused || std::exchange(reading_, true)) return;
  node_.turn_after({}, [this] { read_requests(); });
}

void SimClient::dismiss(const Error& reason) {
  dismissed = reason;
  close();
}

}  // namespace blaster::test
