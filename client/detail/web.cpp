#include "client/detail/web.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/beast/core/bind_handler.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <deque>

#include "client/detail/buffer_pool.hpp"
#include "client/detail/tokens.hpp"
#include "client/detail/transport.hpp"
#include "client/wire/frames.hpp"
#include "client/wire/text.hpp"

namespace blaster::client::detail {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using beast::error_code;

// Beast finds these two by their names.
void beast_close_socket(Transport& transport) { transport.close(); }

template <class Handler>
void async_teardown(beast::role_type /*role*/, Transport& transport, Handler&& handler) {
  transport.close();
  asio::post(transport.get_executor(),
             beast::bind_front_handler(std::forward<Handler>(handler), error_code{}));
}

namespace {

constexpr std::size_t kBatchBytes = 64 * 1024;
// A node that is silent for two pulses is pinged, and left after five.
constexpr std::chrono::seconds kPulse{4};
constexpr int kPulsesBeforePing = 2;
constexpr int kPulsesBeforeLeaving = 5;
constexpr std::uint64_t kLongRead = 1000;  // Bytes in one pulse, which are more than pings.

std::string in_plain_words(error_code failure) {
  const bool hung_up = failure == asio::error::eof || failure == beast::websocket::error::closed ||
                       failure == http::error::end_of_stream;
  return hung_up ? "the other end hung up" : failure.message();
}

// A node's own words, if the body has them. A proxy's refusal may pass.
Error http_error(unsigned status, std::string_view body) {
  const auto incoming = json::read_incoming(body);
  const auto* reply = incoming ? std::get_if<Reply>(&*incoming) : nullptr;
  if (reply != nullptr && reply->error) return *reply->error;
  return {Code::unavailable, "something other than a node answered HTTP " + std::to_string(status)};
}

// Lives until its last operation has completed; silent once closed.
class WebSocket : public std::enable_shared_from_this<WebSocket> {
 public:
  WebSocket(const asio::any_io_executor& executor, std::shared_ptr<Tls> tls, Socket::Events events)
      : stream_{executor, std::move(tls)}, events_{std::move(events)}, pulse_{executor} {}

  void dial(const Address& address) {
    stream_.next_layer().connect(address,
                                 [self = shared_from_this(), address](const auto& problem) {
                                   problem.empty() ? self->upgrade(address) : self->fail(problem);
                                 });
  }

  // Frames that are sent in one turn, or while a write is under way, share the next message.
  void send(std::string_view frame) {
    if (waiting_.empty() || waiting_.back().size() + frame.size() > kBatchBytes) {
      waiting_.push_back(spares_.take());
    }
    waiting_.back().append(frame);
    if (!std::exchange(idle_, false)) return;
    asio::post(stream_.get_executor(), [self = shared_from_this()] { self->write(); });
  }

  void close() {
    closed_ = true;
    pulse_.cancel();
    stream_.next_layer().close();
  }

  std::uint64_t bytes_received() const { return stream_.next_layer().bytes_received(); }

 private:
  void upgrade(const Address& address) {
    if (closed_) return;
    stream_.set_option(
        beast::websocket::stream_base::decorator{[](beast::websocket::request_type& request) {
          request.set(http::field::sec_websocket_protocol, frames::kSubprotocol);
        }});
    stream_.binary(true);
    stream_.write_buffer_bytes(kBatchBytes);
    stream_.read_message_max(std::size_t{2} << 30);
    stream_.async_handshake(
        response_, address.authority(), address.path.empty() ? "/ws" : address.path,
        [self = shared_from_this()](error_code failure) { self->on_upgraded(failure); });
  }

  void on_upgraded(error_code failure) {
    if (failure == beast::websocket::error::upgrade_declined && !closed_) {
      // Passed on as the answer to `hello`, so that a refused login is told from an absent node.
      std::string frame;
      frames::append(frame, refusal(http_error(response_.result_int(), response_.body())));
      return events_.received(frame);
    }
    if (failure) return fail(in_plain_words(failure));
    if (response_[http::field::sec_websocket_protocol] != frames::kSubprotocol) {
      return fail("it is not a Blaster node");
    }
    write();
    read();
    await_pulse(0);
  }

  // Beast's own timeout would take a TLS record that is slow to arrive for silence.
  void await_pulse(int silent) {
    if (closed_) return;
    has_written_ = false;
    pulse_.expires_after(kPulse);
    pulse_.async_wait([self = shared_from_this(), silent, before = bytes_received()](error_code) {
      if (!self->closed_) self->take_pulse(self->bytes_received() - before, silent);
    });
  }

  // It also pings during a long read, as the node's own pings may wait behind what it sends.
  void take_pulse(std::uint64_t arrived, int silent) {
    silent = arrived == 0 ? silent + 1 : 0;
    if (silent == kPulsesBeforeLeaving) return fail("it has gone silent");
    const bool is_due = silent == kPulsesBeforePing || (arrived > kLongRead && !has_written_);
    if (is_due && !std::exchange(pinging_, true)) {
      stream_.async_ping({}, [self = shared_from_this()](error_code) { self->pinging_ = false; });
    }
    await_pulse(silent);
  }

  void read() {
    if (closed_) return;
    stream_.async_read(input_, [self = shared_from_this()](error_code failure, std::size_t bytes) {
      if (failure || self->closed_) return self->fail(in_plain_words(failure));
      self->events_.received({static_cast<const char*>(self->input_.data().data()), bytes});
      self->input_.clear();
      if (self->input_.capacity() > 16 * kBatchBytes) self->input_.shrink_to_fit();
      self->read();
    });
  }

  void write() {
    idle_ = waiting_.empty();
    if (idle_ || closed_) return;
    has_written_ = true;
    output_ = std::move(waiting_.front());
    waiting_.pop_front();
    stream_.async_write(asio::buffer(output_),
                        [self = shared_from_this()](error_code failure, std::size_t) {
                          if (failure) return self->fail(in_plain_words(failure));
                          self->recycle_output();
                          self->write();
                        });
  }

  void recycle_output() {
    const auto bytes = output_.capacity();
    output_.clear();
    spares_.keep(std::exchange(output_, {}), bytes);
  }

  void fail(const std::string& problem) {
    if (closed_) return;
    close();
    events_.closed(problem);
  }

  beast::websocket::stream<Transport, false> stream_;
  Socket::Events events_;
  asio::steady_timer pulse_;
  beast::websocket::response_type response_;
  beast::flat_buffer input_;
  std::string output_;
  BufferPool<std::string> spares_;
  std::deque<std::string> waiting_;
  bool idle_ = false;         // It is open, and no write is under way or posted.
  bool has_written_ = false;  // In this pulse.
  bool pinging_ = false;
  bool closed_ = false;
};

class SocketHandle : public Socket {
 public:
  explicit SocketHandle(std::shared_ptr<WebSocket> socket) : socket_{std::move(socket)} {}
  ~SocketHandle() override { socket_->close(); }
  void send(std::string_view frame) override { socket_->send(frame); }
  std::uint64_t bytes_received() const override { return socket_->bytes_received(); }

 private:
  std::shared_ptr<WebSocket> socket_;
};

class AsioTimer : public Timer {
 public:
  AsioTimer(const asio::any_io_executor& executor, Millis delay, std::function<void()> work)
      : timer_{executor, delay}, work_{std::make_shared<std::function<void()>>(std::move(work))} {
    // Asio cannot cancel a wait that has already expired, so the handler checks for itself.
    timer_.async_wait([wanted = std::weak_ptr{work_}](error_code) {
      if (const auto due = wanted.lock()) (*due)();
    });
  }

 private:
  asio::steady_timer timer_;
  std::shared_ptr<std::function<void()>> work_;
};

class AsioReactor : public Reactor {
 public:
  AsioReactor(const asio::any_io_executor& executor, const Options& options)
      : strand_{asio::make_strand(executor)}, tls_{load_tls(options)} {}

  void post(std::function<void()> work) override { asio::post(strand_, std::move(work)); }
  Instant now() const override { return std::chrono::steady_clock::now(); }

  std::unique_ptr<Timer> after(Millis delay, std::function<void()> work) override {
    return std::make_unique<AsioTimer>(strand_, delay, std::move(work));
  }

  std::unique_ptr<Socket> dial(const Address& address, Socket::Events events) override {
    auto socket = std::make_shared<WebSocket>(strand_, tls_, std::move(events));
    socket->dial(address);
    return std::make_unique<SocketHandle>(std::move(socket));
  }

 private:
  asio::any_io_executor strand_;
  std::shared_ptr<Tls> tls_;
};

// One HTTP request, run step by step on the caller's thread.
class Transfer {
 public:
  Transfer(std::shared_ptr<Tls> tls, const Fetch& what)
      : what_{what}, transport_{io_.get_executor(), std::move(tls)} {
    parser_.body_limit(std::numeric_limits<std::uint64_t>::max());
    input_.reserve(kBatchBytes);
  }

  std::string connect(const Address& address, Millis timeout) {
    std::string problem;
    transport_.connect(address, [&](const std::string& found) { problem = found; });
    return finished_within(timeout) ? problem : "no answer in time";
  }

  void run(const http::request<http::string_body>& request) {
    step([&](auto done) { http::async_write(transport_, request, done); });
    step([&](auto done) { http::async_read_header(transport_, input_, parser_, done); });
    if (parser_.get().result() != http::status::ok) {
      const auto status = parser_.get().result_int();
      throw Failure{http_error(status, parser_.is_done() ? "" : next_piece())};
    }
    if (parser_.need_eof()) throw Failure{{Code::unavailable, "the reply does not say its length"}};
    while (!parser_.is_done()) what_.write(next_piece());
  }

 private:
  // It gets that long again whenever something has arrived.
  bool finished_within(Millis timeout) {
    io_.restart();
    for (std::optional<std::uint64_t> before; before != transport_.bytes_received();) {
      before = transport_.bytes_received();
      io_.run_for(timeout);
      if (io_.stopped()) return true;
    }
    transport_.close();
    io_.run();
    return false;
  }

  void step(const auto& begin) {
    error_code failure;
    begin([&](error_code found, std::size_t) { failure = found; });
    if (!finished_within(what_.longest_pause)) failure = asio::error::timed_out;
    if (!failure || failure == http::error::need_buffer) return;
    throw Failure{
        {Code::timeout, "the reply broke off (" + in_plain_words(failure) + "); try again"}};
  }

  std::string_view next_piece() {
    auto& body = parser_.get().body();
    body.data = piece_.data();
    body.size = piece_.size();
    step([&](auto done) { http::async_read(transport_, input_, parser_, done); });
    return {piece_.data(), piece_.size() - body.size};
  }

  const Fetch& what_;
  asio::io_context io_;
  Transport transport_;
  beast::flat_buffer input_;
  http::response_parser<http::buffer_body> parser_;
  std::string piece_ = std::string(kBatchBytes, '\0');
};

}  // namespace

std::unique_ptr<Reactor> make_reactor(const asio::any_io_executor& executor,
                                      const Options& options) {
  return std::make_unique<AsioReactor>(executor, options);
}

void fetch(const Options& options, const Fetch& what) {
  const auto tls = load_tls(options);
  const auto token = token_of(options);
  Names problems;
  for (const auto& address : addresses_of(options)) {
    Transfer transfer{tls, what};
    if (const auto problem = transfer.connect(address, options.connect_timeout); !problem.empty()) {
      problems.push_back(address.url() + " (" + problem + ")");
      continue;
    }
    http::request<http::string_body> request{what.body.empty() ? http::verb::get : http::verb::post,
                                             address.target_of(what.path), 11, what.body};
    if (!what.body.empty()) request.set(http::field::content_type, "application/json");
    request.prepare_payload();
    request.set(http::field::host, address.authority());
    if (!token.empty()) {
      request.set(http::field::authorization, "Bearer " + token);
    } else if (!options.user.empty()) {
      std::string login = "Basic ";
      append_base64(login, options.user + ':' + options.password);
      request.set(http::field::authorization, login);
    }
    return transfer.run(request);
  }
  throw Failure{no_node_answers(problems)};
}

}  // namespace blaster::client::detail
