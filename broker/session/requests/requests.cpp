#include "broker/session/requests/requests.hpp"

#include "broker/session/requests/request_link.hpp"

namespace blaster {
namespace {

constexpr std::size_t kOpenBytes = 256 * kMiB;
constexpr std::size_t kDelayedBytes = 256 * kMiB;
constexpr std::size_t kLineBytes = 32 * kMiB;
constexpr Millis kLinePause{2};

Error nobody() {
  return {Code::not_found,
          "nobody who can answer is subscribed to the topic of this request; start its service, "
          "or check `topic` and `domain`. Visitors and clients of MQTT 3 or SOCKET cannot answer"};
}

}  // namespace

Requests::Asker::Asker(Requests& requests) : requests_{requests} {}
Requests::Asker::~Asker() { cancel_all(); }

void Requests::Asker::cancel(std::uint64_t ticket, std::uint64_t count) {
  for (std::uint64_t offset = 0; offset < std::min(count, BlockBuilder::kFullCount); ++offset) {
    auto* batch = find_or_default(requests_.batches_, ticket + offset);
    if (batch != nullptr && &batch->asker == this) requests_.close(*batch);
  }
}

void Requests::Asker::cancel_all() {
  while (!batches_.empty()) requests_.close(batches_.front());
}

void Requests::take(Asker& asker, Slice requests, Millis wait,
                    absl::FunctionRef<void(const Slice&)> hand_on) {
  const auto key = requests.write_id.stream + requests.write_id.number - 1;
  if (batches_.contains(key)) return;
  auto& batch = asker.batches_.emplace_back(*this, asker);
  batch.place = std::prev(asker.batches_.end());
  batch.origin = std::exchange(requests.write_id, {key, 1});
  batch.key = key;
  batch.left = requests.count;
  batch.bytes = sizeof batch;
  batch.open.reserve(requests.count);
  for (std::uint32_t index = 0; index < requests.count; ++index) {
    batch.bytes +=
        sizeof(Open) + batch.open.emplace_back(Open{std::string{requests[index].id}}).id.size();
  }
  batch.timer.after(wait);
  batches_[key] = &batch;
  asker.bytes_ += batch.bytes;
  if ((bytes_ += batch.bytes) <= kOpenBytes) {
    hand_on(requests);
  } else {
    refuse(requests, {Code::full, node_.self() + " has too many requests that wait for an answer; "
                                                 "try again, with a shorter `wait`"});
  }
  stop_awaiting(batch, batch.open);
  close_if_done(batch);
}

void Requests::route(Slice requests) {
  const auto& domain = requests.envelope->domain;
  const bool by_topic = node_.router->looks_at_content(domain);
  while (!requests.empty()) {
    const auto run = requests.take(by_topic ? 1 : requests.count);
    const auto& upstream = node_.upstreams->to(KeyView{domain, run.front().topic}, "");
    if (auto fault = send(run, upstream)) refuse(run, *fault);
  }
}

Fault Requests::send(const Slice& run, const Upstream& upstream) {
  const auto& envelope = *run.envelope;
  if (auto* master_domains = upstream.master_domains()) {
    const auto domain = master_domains->open(envelope.domain);
    if (!domain) return domain.error();
    (*domain)->log().offer_requests(run);
    return std::nullopt;
  }
  if (auto loop = upstream.check_loop(envelope.route)) return loop;
  if (upstream.down()) return upstream.unavailable(envelope.domain);
  pass(run, upstream.link()->service<RequestLink>(), {});
  return std::nullopt;
}

void Requests::show(const Slice& run, ClientSink& client, const std::string& sub,
                    const Lifetime& subscription) {
  if (!line_of_.contains(&client) && !client.congested()) return deliver(run, client, sub);
  delay(&client, {run, subscription.watch(), [&client] { return client.congested(); },
                  [this, &client, &sub](const Slice& late) { deliver(late, client, sub); }});
}

// The subscribers of one run share a ticket, and so its encoding.
void Requests::deliver(Slice run, ClientSink& client, std::string_view sub) {
  auto& batch = *batch_of(run);
  const auto from = static_cast<std::uint32_t>(run.write_id.number - 1);
  const auto* last = batch.tickets.empty() ? nullptr : &tickets_.at(batch.tickets.back());
  if (last == nullptr || last->link != nullptr || last->from != from || last->count != run.count) {
    add_ticket(node_.loop.random() | 1, {&batch, from, run.count});
    for (auto& open : open_of(batch, run)) open.seen = true;
  }
  run.write_id = {batch.tickets.back(), 1};
  node_.counters.delivered += run.count;
  client.deliver({sub, {}, run});
}

void Requests::pass(const Slice& run, RequestLink& link, RequestAddress address) {
  if (!line_of_.contains(&link) && !link.congested()) return transmit(run, link, address);
  delay(&link, {run, link.watch(), [&link] { return link.congested(); },
                [this, &link, address](const Slice& late) { transmit(late, link, address); }});
}

void Requests::transmit(Slice run, RequestLink& link, RequestAddress address) {
  auto& batch = *batch_of(run);
  for (auto& open : open_of(batch, run)) ++open.awaited;
  const auto key = node_.loop.random() | 1;
  add_ticket(key, {&batch, static_cast<std::uint32_t>(run.write_id.number - 1), run.count, &link});
  run.write_id = {key, 1};
  link.send(std::move(run), address);
}

void Requests::add_ticket(std::uint64_t key, const Ticket& ticket) {
  constexpr auto kBytes = 2 * (sizeof key + sizeof ticket);
  auto& batch = *ticket.batch;
  tickets_[key] = ticket;
  batch.tickets.push_back(key);
  batch.bytes += kBytes;
  batch.asker.bytes_ += kBytes;
  bytes_ += kBytes;
}

void Requests::delay(const void* connection, Delayed delayed) {
  auto*& line = line_of_[connection];
  if (line == nullptr) line = &lines_.emplace_back(Line{connection});
  line_timer_.by(node_.loop.now() + kLinePause);
  if (line->bytes > kLineBytes || delayed_bytes_ > kDelayedBytes) {
    return refuse(delayed.run, {Code::unavailable,
                                "the subscribers of this topic are too far behind "
                                "to take a request; try again later"});
  }
  for (auto& open : open_of(*batch_of(delayed.run), delayed.run)) ++open.awaited;
  delayed.run = delayed.run.compacted();
  line->bytes += delayed.run.bytes();
  delayed_bytes_ += delayed.run.bytes();
  line->runs.push_back(std::move(delayed));
}

// A client's line is rare, so it looks again rather than be told.
void Requests::serve_lines() {
  for (auto line = lines_.begin(); line != lines_.end();) {
    while (!line->runs.empty() && serve_first(*line)) line->runs.pop_front();
    if (line->runs.empty()) line_of_.erase(line->connection);
    line = line->runs.empty() ? lines_.erase(line) : std::next(line);
  }
  if (!lines_.empty()) line_timer_.after(kLinePause);
}

// Returns whether it has left the line.
bool Requests::serve_first(Line& line) {
  const auto& [run, receiver, congested, send_late] = line.runs.front();
  if (auto* batch = batch_of(run)) {
    if (receiver.expired()) {
      refuse(run,
             {Code::unavailable, "the way to this request's subscriber has closed; try again"});
    } else if (congested()) {
      return false;
    } else {
      send_late(run);
    }
    stop_awaiting(*batch, open_of(*batch, run));
    close_if_done(*batch);
  }
  line.bytes -= run.bytes();
  delayed_bytes_ -= run.bytes();
  return true;
}

void Requests::refuse(const Slice& run, const Error& reason) {
  auto& batch = *batch_of(run);
  for (auto& open : open_of(batch, run)) note_problem(batch, open, reason);
}

bool Requests::respond(const RequestLink* link, const Response& response) {
  auto* ticket = find_or_null(tickets_, response.ticket);
  if (ticket == nullptr || ticket->link != link || response.number - 1 >= ticket->count)
    return false;
  ++ticket->responses;
  auto& batch = *ticket->batch;
  auto& open = batch.open[ticket->from + response.number - 1];
  if (open.done) return false;
  if (response.error) {
    note_problem(batch, open, *response.error);
    stop_awaiting(batch, {&open, 1});
  } else {
    finish(batch, open, response);
  }
  close_if_done(batch);
  return true;
}

void Requests::link_lost(const RequestLink& link, const Error& reason) {
  std::vector<std::uint64_t> keys;
  for (const auto& [key, ticket] : tickets_) {
    if (ticket.link == &link) keys.push_back(key);
  }
  std::ranges::sort(keys);
  for (const auto key : keys) {
    auto* ticket = find_or_null(tickets_, key);
    if (ticket == nullptr || std::exchange(ticket->responses, ticket->count) >= ticket->count)
      continue;
    auto& batch = *ticket->batch;
    const auto some = std::span{batch.open}.subspan(ticket->from, ticket->count);
    for (auto& open : some) note_problem(batch, open, reason);
    stop_awaiting(batch, some);
    close_if_done(batch);
  }
}

// `timeout` outranks the others, which promise that nobody has seen the request.
void Requests::note_problem(Batch& batch, Open& open, const Error& problem) {
  if (problem.code == Code::not_found) return;
  open.troubled = true;
  if (!batch.problem || problem.code == Code::timeout) batch.problem = problem;
}

void Requests::stop_awaiting(Batch& batch, std::span<Open> some) {
  for (auto& open : some) {
    if (open.done || --open.awaited > 0 || open.seen) continue;
    finish(batch, open, {.error = open.troubled ? batch.problem : nobody()});
  }
}

void Requests::finish(Batch& batch, Open& open, Response response) {
  open.done = true;
  --batch.left;
  response.ticket = batch.origin.stream;
  response.number = static_cast<std::uint64_t>(&open - batch.open.data()) + batch.origin.number;
  batch.asker.respond(response, open.id);
}

void Requests::time_out(Batch& batch) {
  const Error late{Code::timeout,
                   "no subscriber answered within `wait`, though one may have acted; raise `wait`"};
  for (auto& open : batch.open) {
    if (!open.done) finish(batch, open, {.error = late});
  }
  close(batch);
}

void Requests::close_if_done(Batch& batch) {
  if (batch.left == 0) close(batch);
}

// Subscribers that never answer would otherwise keep it open at their nodes.
void Requests::close(Batch& batch) {
  for (const auto key : batch.tickets) {
    const auto ticket = tickets_.extract(key).mapped();
    if (ticket.link != nullptr && ticket.responses < ticket.count)
      ticket.link->cancel_ticket(key, ticket.count);
  }
  bytes_ -= batch.bytes;
  batch.asker.bytes_ -= batch.bytes;
  batches_.erase(batch.key);
  batch.asker.batches_.erase(batch.place);
}

}  // namespace blaster
