#include "broker/etcd/etcd.hpp"

#include <fmt/format.h>

#include <array>
#include <boost/asio/connect.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http.hpp>
#include <boost/json.hpp>
#include <list>
#include <sstream>

#include "client/wire/text.hpp"
#include "config/values.hpp"

namespace blaster {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
namespace json = boost::json;
using asio::ip::tcp;
using boost::system::error_code;

// For one request at one URL. An etcd member that died with the leader delays failover by this.
constexpr Millis kAttemptTimeout{1000};
constexpr std::size_t kMaxResponseBytes = 1 << 20;
constexpr int kEtcdPort = 2379;

struct Endpoint {
  std::string url;
  Url parts;

  bool tls() const { return parts.scheme == "https"; }
  std::string port() const { return std::to_string(parts.port.value_or(kEtcdPort)); }
  std::string authority() const {
    const bool ipv6 = parts.host.find(':') != std::string::npos;
    return (ipv6 ? '[' + parts.host + ']' : parts.host) + ':' + port();
  }
};

Error unreachable(std::string why) { return {Code::unavailable, std::move(why)}; }

// An HTTP connection that carries one exchange at a time. Once it has failed, it is not used again.
class EtcdConnection : public std::enable_shared_from_this<EtcdConnection> {
 public:
  using Done = std::function<void(Result<std::string>)>;

  EtcdConnection(asio::io_context& io, Endpoint endpoint, std::shared_ptr<const TlsContext> context)
      : endpoint_{std::move(endpoint)}, context_{std::move(context)}, resolver_{io}, socket_{io} {
    if (context_) tls_.emplace(*context_, outgoing_, endpoint_.parts.host);
  }

  const std::string& url() const { return endpoint_.url; }

  // `done` gets the body of the response, from an Asio handler.
  void post(const std::string& body, Done done) {
    http::request<http::string_body> request{http::verb::post, "/v3/kv/txn", 11, body};
    request.set(http::field::host, endpoint_.authority());
    request.set(http::field::content_type, "application/json");
    request.prepare_payload();
    std::ostringstream text;
    text << request;
    request_ = text.str();
    done_ = std::move(done);
    parser_.emplace();
    parser_->body_limit(kMaxResponseBytes);
    parser_->eager(true);
    if (socket_.is_open()) return write();
    resolver_.async_resolve(endpoint_.parts.host, endpoint_.port(), then(&EtcdConnection::connect));
  }

  void close() {
    done_ = nullptr;
    resolver_.cancel();
    error_code ignored;
    socket_.close(ignored);
  }

 private:
  // The handler of an operation: goes on with `next` unless it failed or the exchange is over.
  template <class Value>
  std::function<void(error_code, Value)> then(void (EtcdConnection::*next)(Value)) {
    return [self = shared_from_this(), next](error_code error, Value value) {
      if (!self->done_) return;
      if (error) return self->finish(unreachable(error.message()));
      (*self.*next)(value);
    };
  }

  void connect(const tcp::resolver::results_type& addresses) {
    asio::async_connect(socket_, addresses, then(&EtcdConnection::connected));
  }

  void connected(const tcp::endpoint& /*address*/) {
    error_code ignored;
    socket_.set_option(tcp::no_delay{true}, ignored);
    write();
  }

  void write() {
    if (!tls_) {
      outgoing_ += std::exchange(request_, {});
    } else if (tls_->established() && !request_.empty()) {
      tls_->encrypt(std::exchange(request_, {}));
    }
    asio::async_write(socket_, asio::buffer(outgoing_), then(&EtcdConnection::written));
  }

  void written(std::size_t /*size*/) {
    outgoing_.clear();
    socket_.async_read_some(asio::buffer(chunk_), then(&EtcdConnection::received));
  }

  void received(std::size_t size) {
    if (!tls_) {
      incoming_.append(chunk_.data(), size);
    } else if (auto fault = tls_->decrypt({chunk_.data(), size}, incoming_)) {
      return finish(std::move(*fault));
    }
    error_code error;
    while (!error && !incoming_.empty() && !parser_->is_done()) {
      incoming_.erase(0, parser_->put(asio::buffer(incoming_), error));
    }
    if (error && error != http::error::need_more) {
      return finish(unreachable("the answer is not HTTP: " + error.message()));
    }
    if (!parser_->is_done()) return write();
    auto response = parser_->release();
    if (response.result() == http::status::ok) return finish(std::move(response.body()));
    finish(unreachable(fmt::format("status {}: {:.200}", response.result_int(), response.body())));
  }

  void finish(Result<std::string> result) { std::exchange(done_, nullptr)(std::move(result)); }

  Endpoint endpoint_;
  std::shared_ptr<const TlsContext> context_;
  tcp::resolver resolver_;
  tcp::socket socket_;
  std::string request_;
  std::string outgoing_;
  std::string incoming_;
  std::array<char, 4096> chunk_{};
  std::optional<TlsSession> tls_;
  std::optional<http::response_parser<http::string_body>> parser_;
  Done done_;
};

std::string base64(std::string_view bytes) {
  std::string text;
  append_base64(text, bytes);
  return text;
}

std::string record_key(const std::string& group) { return base64("/blaster/groups/" + group); }

json::value range_request(const std::string& group) {
  return json::object{{"request_range", json::object{{"key", record_key(group)}}}};
}

// Every transaction ends with a range request for the record.
Result<Versioned> parse_transaction(const std::string& body) try {
  const auto answer = json::parse(body);
  const auto& responses = answer.at("responses").as_array();
  const auto& range = responses.at(responses.size() - 1).at("response_range").as_object();
  if (!range.contains("kvs")) return Versioned{};
  const auto& found = range.at("kvs").at(0).as_object();
  const auto value = from_base64(found.contains("value") ? found.at("value").as_string() : "");
  if (!value) return unreachable("the answer's value is not base64");
  return Versioned{*value, std::stoll(std::string{found.at("mod_revision").as_string()})};
} catch (const std::exception&) {
  return unreachable("the answer is not etcd's; version 3.4 or later is needed");
}

class GatewayEtcd final : public Etcd {
 public:
  GatewayEtcd(Reactor& reactor, std::function<std::shared_ptr<const TlsContext>()> tls)
      : reactor_{reactor}, tls_{std::move(tls)} {}

  ~GatewayEtcd() override {
    for (auto& call : calls_) {
      if (call.connection) call.connection->close();
    }
  }

  void set_urls(const Names& urls) override {
    endpoints_.clear();
    for (const auto& url : urls) endpoints_.push_back({url, *parse_url(url)});
    idle_.clear();
  }

  void read(const std::string& group, Answer answer) override {
    json::array requests;
    requests.push_back(range_request(group));
    begin({{"success", requests}}, std::move(answer));
  }

  // Trying the next URL is safe: a swap that has taken effect fails its comparison the second time.
  void swap(const std::string& group, std::int64_t expected, std::string value,
            Answer answer) override {
    json::array compare;
    compare.push_back(json::object{{"key", record_key(group)},
                                   {"target", "MOD"},
                                   {"result", "EQUAL"},
                                   {"mod_revision", std::to_string(expected)}});
    json::array failure;
    failure.push_back(range_request(group));
    const json::object put{{"key", record_key(group)}, {"value", base64(value)}};
    auto success = failure;
    success.insert(success.begin(), json::object{{"request_put", put}});
    begin({{"compare", compare}, {"success", success}, {"failure", failure}}, std::move(answer));
  }

 private:
  struct Call {
    std::string body;
    Answer answer;
    std::vector<Endpoint> untried;  // The first is being tried.
    Names failures;
    std::shared_ptr<EtcdConnection> connection;
    bool reused = false;
    std::optional<Timer> timer;
  };
  using CallRef = std::list<Call>::iterator;

  void begin(const json::object& transaction, Answer answer) {
    const auto call = calls_.emplace(calls_.end());
    call->body = json::serialize(transaction);
    call->answer = std::move(answer);
    call->untried = endpoints_;
    call->timer.emplace(reactor_.loop(), [this, call] {
      if (!call->connection) return attempt(call);
      call->reused = false;
      attempted(call, unreachable(fmt::format("no answer in {} ms", kAttemptTimeout.count())));
    });
    call->timer->soon();
  }

  void attempt(CallRef call) {
    if (call->untried.empty()) {
      return end(call, unreachable(call->failures.empty()
                                       ? "cluster/etcd is not set; give it etcd's client URLs"
                                       : fmt::format("{}; check that etcd runs at cluster/etcd",
                                                     fmt::join(call->failures, ", "))));
    }
    const auto& endpoint = call->untried.front();
    std::erase_if(idle_, [&](const auto& idle) { return idle->url() != endpoint.url; });
    call->reused = !idle_.empty();
    if (call->reused) {
      call->connection = std::move(idle_.back());
      idle_.pop_back();
    } else {
      call->connection = std::make_shared<EtcdConnection>(reactor_.io(), endpoint,
                                                          endpoint.tls() ? tls_() : nullptr);
    }
    call->timer->after(kAttemptTimeout);
    call->connection->post(call->body, [this, call](const Result<std::string>& body) {
      reactor_.wake();
      attempted(call, body ? parse_transaction(*body) : body.error());
    });
  }

  void attempted(CallRef call, Result<Versioned> result) {
    if (result) {
      idle_.push_back(std::move(call->connection));
      return end(call, std::move(result));
    }
    if (call->connection) std::exchange(call->connection, nullptr)->close();
    idle_.clear();
    // A kept connection may have been closed long ago, which says nothing about the server.
    if (!std::exchange(call->reused, false)) {
      const auto& url = call->untried.front().url;
      call->failures.push_back(fmt::format("{} ({})", url, result.error().message));
      std::stable_partition(endpoints_.begin(), endpoints_.end(),
                            [&](const Endpoint& endpoint) { return endpoint.url != url; });
      call->untried.erase(call->untried.begin());
    }
    call->timer->soon();
  }

  void end(CallRef call, Result<Versioned> result) {
    const auto answer = std::move(call->answer);
    calls_.erase(call);
    answer(std::move(result));
  }

  Reactor& reactor_;
  std::function<std::shared_ptr<const TlsContext>()> tls_;
  std::vector<Endpoint> endpoints_;  // One that fails goes to the back.
  std::vector<std::shared_ptr<EtcdConnection>> idle_;
  std::list<Call> calls_;
};

}  // namespace

std::unique_ptr<Etcd> Etcd::create(Reactor& reactor,
                                   std::function<std::shared_ptr<const TlsContext>()> tls) {
  return std::make_unique<GatewayEtcd>(reactor, std::move(tls));
}

}  // namespace blaster
