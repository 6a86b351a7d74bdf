#include "broker/etcd/etcd.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <boost/json.hpp>
#include <list>

#include "broker/net/http_message.hpp"
#include "broker/net/tcp.hpp"
#include "client/wire/text.hpp"
#include "config/values.hpp"

namespace blaster {
namespace {

namespace json = boost::json;

// For one request at one URL. An etcd member that died with the leader delays failover by this.
constexpr Millis kAttemptTimeout{1000};
constexpr std::size_t kMaxResponseBytes = 1 << 20;
constexpr int kEtcdPort = 2379;

struct Endpoint {
  std::string url;
  Url parts;

  bool tls() const { return parts.scheme == "https"; }
  std::uint16_t port() const { return static_cast<std::uint16_t>(parts.port.value_or(kEtcdPort)); }
};

Error unreachable(std::string why) { return {Code::unavailable, std::move(why)}; }

// An HTTP connection that carries one exchange at a time. Once it has failed, it is not used again.
class EtcdConnection final : private TcpSocket::Watcher {
 public:
  using Done = std::function<void(Result<std::string>)>;

  EtcdConnection(Reactor& reactor, Endpoint endpoint, std::shared_ptr<const TlsContext> context)
      : reactor_{reactor}, endpoint_{std::move(endpoint)}, context_{std::move(context)} {
    if (context_) tls_.emplace(*context_, outgoing_, endpoint_.parts.host);
  }

  const std::string& url() const { return endpoint_.url; }

  // `done` gets the body of the response on a later turn, and may destroy this.
  void post(const std::string& body, Done done) {
    const auto& host = endpoint_.parts.host;
    const Headers fields{{"Host", authority_of(host, endpoint_.port())},
                         {"Content-Type", "application/json"}};
    request_ = serialize({.method = "POST",
                          .target = "/v3/kv/txn",
                          .fields = fields,
                          .content_length = body.size()});
    request_ += body;
    done_ = std::move(done);
    response_ = HttpParser::for_response();
    if (socket_) return socket_->await_writable(*this);
    dial_ = TcpDial::start(reactor_, host, endpoint_.port(), [this](auto socket) {
      if (!socket) return finish(socket.error());
      socket_ = std::move(*socket);
      writable();
    });
  }

 private:
  // Sends all that can be sent, which during a TLS handshake is not yet the request, then reads.
  void writable() override {
    if (!tls_) {
      outgoing_.append(std::exchange(request_, {}));
    } else if (tls_->established() && !request_.empty()) {
      tls_->encrypt(std::exchange(request_, {}), reactor_.loop().now());
    }
    const auto written = socket_->write(outgoing_.view());
    if (!written) return finish(unreachable("it hung up"));
    outgoing_.drop_front(*written);
    outgoing_.empty() ? socket_->await_readable(*this) : socket_->await_writable(*this);
  }

  void readable() override {
    std::array<char, 4096> chunk{};
    const auto size = socket_->read(chunk);
    if (!size) return finish(unreachable("it hung up"));
    std::string_view bytes{chunk.data(), *size};
    std::string decrypted;
    if (tls_) {
      if (auto fault = tls_->decrypt(bytes, decrypted)) return finish(std::move(*fault));
      bytes = decrypted;
    }
    while (!bytes.empty() && !response_->complete()) {
      if (auto fault = response_->read(bytes)) return finish(unreachable(fault->message));
    }
    auto& body = response_->body;
    if (body.size() > kMaxResponseBytes) return finish(unreachable("the answer is too long"));
    if (!response_->complete()) return writable();
    if (response_->head.status == 200) return finish(std::move(body));
    finish(unreachable(fmt::format("status {}: {:.200}", response_->head.status, body)));
  }

  void finish(Result<std::string> result) { std::exchange(done_, nullptr)(std::move(result)); }

  Reactor& reactor_;
  Endpoint endpoint_;
  std::shared_ptr<const TlsContext> context_;
  std::unique_ptr<TcpDial> dial_;
  std::unique_ptr<TcpSocket> socket_;
  std::string request_;
  ByteBuffer outgoing_;
  std::optional<TlsSession> tls_;
  std::unique_ptr<HttpParser> response_;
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

class EtcdClient final : public Etcd {
 public:
  EtcdClient(Reactor& reactor, std::function<std::shared_ptr<const TlsContext>()> tls)
      : reactor_{reactor}, tls_{std::move(tls)} {}

  void set_urls(const Names& urls) override {
    endpoints_.clear();
    for (const auto& url : urls) endpoints_.push_back({url, *parse_url(url)});
    idle_.clear();
  }

  void read(const std::string& group, Answer answer) override {
    begin({{"success", json::array(1, range_request(group))}}, std::move(answer));
  }

  // Trying the next URL is safe: a swap that has taken effect fails its comparison the second time.
  void swap(const std::string& group, std::int64_t expected, std::string value,
            Answer answer) override {
    json::array compare;
    compare.push_back(json::object{{"key", record_key(group)},
                                   {"target", "MOD"},
                                   {"result", "EQUAL"},
                                   {"mod_revision", std::to_string(expected)}});
    const json::array failure(1, range_request(group));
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
    std::unique_ptr<EtcdConnection> connection;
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
      call->connection =
          std::make_unique<EtcdConnection>(reactor_, endpoint, endpoint.tls() ? tls_() : nullptr);
    }
    call->timer->after(kAttemptTimeout);
    call->connection->post(call->body, [this, call](const Result<std::string>& body) {
      attempted(call, body ? parse_transaction(*body) : body.error());
    });
  }

  void attempted(CallRef call, Result<Versioned> result) {
    if (result) {
      idle_.push_back(std::move(call->connection));
      return end(call, std::move(result));
    }
    call->connection.reset();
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
  std::vector<std::unique_ptr<EtcdConnection>> idle_;
  std::list<Call> calls_;
};

}  // namespace

std::unique_ptr<Etcd> Etcd::create(Reactor& reactor,
                                   std::function<std::shared_ptr<const TlsContext>()> tls) {
  return std::make_unique<EtcdClient>(reactor, std::move(tls));
}

}  // namespace blaster
