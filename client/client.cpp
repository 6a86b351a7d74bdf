#include "client/client.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <thread>

#include "client/detail/engine.hpp"
#include "client/detail/lease_renewer.hpp"
#include "client/detail/stream.hpp"
#include "client/detail/web.hpp"
#include "client/wire/json.hpp"

namespace blaster::client {
namespace {

Failure not_a_node() {
  return Failure{{Code::unavailable, "what answers there is not a Blaster node; check the URL"}};
}

constexpr std::size_t kStoreHeaderBytes = 32;

// By SQLite's header, which has the size of a page and the number of pages.
std::uint64_t size_of_store(std::string_view header) {
  if (!header.starts_with({"SQLite format 3\0", 16})) throw not_a_node();
  const auto number = [&](std::size_t at, std::size_t bytes) {
    std::uint64_t value = 0;
    for (const unsigned char byte : header.substr(at, bytes)) value = value << 8U | byte;
    return value;
  };
  const auto page_bytes = number(16, 2);
  return (page_bytes == 1 ? 65536 : page_bytes) * number(28, 4);
}

}  // namespace

Subscription::~Subscription() {
  if (!stream_) return;
  try {
    close();
  } catch (const Failure&) {
    // Only acks can have been lost, and their messages come again. `close` is there to find out.
  }
}

Event Subscription::next() {
  Event event;
  while (!take(event, std::chrono::hours{1}, {})) continue;
  return event;
}

std::optional<Event> Subscription::next(Millis timeout, const std::stop_token& stop) {
  std::optional<Event> event{std::in_place};
  if (!take(*event, timeout, stop)) event.reset();
  return event;
}

bool Subscription::take(Event& event, Millis timeout, const std::stop_token& stop) {
  const auto taken = stream_->mailbox().take(event, timeout, stop);
  if (!taken) throw Failure{taken.error()};
  return *taken;
}

void Subscription::ack(const Event& event) { stream_->ack(event); }

void Subscription::close(bool drop) {
  const auto promise = std::make_shared<std::promise<Fault>>();
  stream_->close(drop, [promise](const Fault& fault) { promise->set_value(fault); });
  if (const auto fault = promise->get_future().get()) throw Failure{*fault};
}

Lease::~Lease() {
  if (renewer_) renewer_->release();
}

bool Lease::lost() const { return renewer_->lost(); }
bool Lease::refused() const { return renewer_->refused(); }
void Lease::report(Scalar progress) const { renewer_->report(std::move(progress)); }

struct Client::Parts {
  explicit Parts(const Options& options)
      : engine{detail::Engine::start(options, detail::make_reactor(io.get_executor(), options))},
        thread{[this] { io.run(); }} {}

  ~Parts() {
    engine->close();
    work.reset();
    thread.join();
  }

  boost::asio::io_context io{1};
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> work{io.get_executor()};
  std::shared_ptr<detail::Engine> engine;
  std::thread thread;
};

Client::Client(const Options& options) : parts_{std::make_unique<Parts>(options)} {
  if (!options.wait_for_node) call(Ping{});
}

Client::~Client() { parts_->engine->wait_until_answered(); }

void Client::submit(Request&& request, std::function<void(Reply&)> answered) {
  parts_->engine->submit(std::move(request), detail::WhenFull::wait, std::move(answered));
}

void Client::publish_unconfirmed(const UnconfirmedPublish& publish) {
  if (const auto fault = parts_->engine->publish_unconfirmed(publish, detail::WhenFull::wait)) {
    throw Failure{*fault};
  }
}

void Client::flush() {
  const auto promise = std::make_shared<std::promise<Fault>>();
  parts_->engine->flush([promise](const Fault& fault) { promise->set_value(fault); });
  if (const auto fault = promise->get_future().get()) throw Failure{*fault};
}

Subscription Client::open(Request request) {
  using Opened = detail::Stream::Opened;
  const auto promise = std::make_shared<std::promise<Opened>>();
  detail::Stream::open(parts_->engine, std::move(request),
                       [promise](Opened opened) { promise->set_value(std::move(opened)); });
  const auto opened = promise->get_future().get();
  if (!opened) throw Failure{opened.error()};
  return Subscription{*opened};
}

Client::Acquired Client::acquire(Request request) {
  const auto promise = std::make_shared<std::promise<Acquired>>();
  detail::LeaseRenewer::acquire(
      parts_->engine, std::move(request),
      [promise](Reply& reply, std::shared_ptr<detail::LeaseRenewer> renewer) {
        Acquired acquired{std::move(reply), {}};
        if (renewer) acquired.lease.emplace(std::move(renewer));
        promise->set_value(std::move(acquired));
      });
  auto acquired = promise->get_future().get();
  if (acquired.reply.error) throw Failure{*acquired.reply.error};
  return acquired;
}

std::size_t Client::max_payload_bytes() {
  if (parts_->engine->payload_limit() == 0) call(Ping{});
  return parts_->engine->payload_limit();
}

void Client::close() { parts_->engine->close(); }

void fetch_backup(const Options& options, const std::function<void(std::string_view)>& write) {
  std::string start;  // Held back until it is long enough to judge.
  std::uint64_t size = 0;
  std::uint64_t received = 0;
  const auto pass_on = [&](std::string_view piece) {
    received += piece.size();
    if (start.size() >= kStoreHeaderBytes) return write(piece);
    if (start.append(piece).size() < kStoreHeaderBytes) return;
    size = size_of_store(start);
    write(start);
  };
  // A node copies its whole store before it sends the first byte.
  detail::fetch(options, {"/backup", "", std::chrono::hours{1}, pass_on});
  if (size == 0) throw not_a_node();
  if (received >= size) return;
  throw Failure{{Code::unavailable, "only " + std::to_string(received) + " of the store's " +
                                        std::to_string(size) +
                                        " bytes came; check the URL and any proxy, and try again"}};
}

Reply call_over_http(const Options& options, const Request& request) {
  std::string body;
  json::append(body, request);
  std::string answer;
  detail::fetch(options, {"/v1/" + std::string{name_of(request.op)}, body,
                          options.timeout + detail::wait_of(request),
                          [&](std::string_view piece) { answer += piece; }});
  std::string_view text = answer;
  auto incoming = json::read_incoming(text);
  if (!incoming || !std::holds_alternative<Reply>(*incoming)) {
    throw not_a_node();
  }
  return std::get<Reply>(std::move(*incoming));
}

}  // namespace blaster::client
