#include "broker/gateway/peer/peer_connector.hpp"

#include <fmt/core.h>

#include "broker/gateway/peer/link_handshake.hpp"
#include "broker/gateway/peer/link_protocol.hpp"

namespace blaster {
namespace {

constexpr Millis kFirstRedial{50};
// A failure is news again only after a link has lasted this long.
constexpr Millis kSteadyLink{10'000};
constexpr Millis kLongestRefusedPause{300'000};

// Waits for one HTTP answer: a proxy's, or that to a link's upgrade.
class AwaitedAnswer final : public Protocol {
 public:
  // It gives the connection its next protocol, unless it finds fault.
  using Judge = std::function<Fault(const HttpHead& head, std::string_view body)>;
  using Failed = std::function<void(const std::string& problem)>;

  // `hung_up` is the problem if there is no answer.
  AwaitedAnswer(Connection& connection, Judge judge, Failed failed, std::string hung_up)
      : connection_{connection},
        judge_{std::move(judge)},
        failed_{std::move(failed)},
        hung_up_{std::move(hung_up)} {}

  ~AwaitedAnswer() override {
    const auto& reason = connection_.end_reason();
    if (failed_) failed_(reason.empty() ? hung_up_ : reason);
  }

  void receive(std::string_view& bytes) override {
    if (auto fault = parser_->read(bytes)) return connection_.turn_away(*fault);
    if (!parser_->has_head()) return;
    const auto& head = parser_->head;
    const auto length = head.status < kFirstRefusal ? std::nullopt : head.content_length;
    if (length && *length <= kMaxHttpHeadBytes && !parser_->complete()) return;
    if (auto fault = judge_(head, parser_->body)) return connection_.turn_away(*fault);
    failed_ = nullptr;
  }

 private:
  static constexpr unsigned kFirstRefusal = 300;

  Connection& connection_;
  Judge judge_;
  Failed failed_;
  std::string hung_up_;
  std::unique_ptr<HttpParser> parser_ = HttpParser::for_response();
};

}  // namespace

// Calls one neighbour, again and again, unless it has called in. One with a SOCKET address that
// gives a link's upgrade no answer may be an xmlBlaster node, so the next call speaks SOCKET.
class Dialer {
 public:
  Dialer(Network& network, std::string peer, Address address, std::function<bool()> called_in,
         const SocketDial& socket_dial)
      : network_{network},
        socket_dial_{socket_dial},
        peer_{std::move(peer)},
        address_{std::move(address)},
        called_in_{std::move(called_in)},
        timer_{network.loop(), [this] { dial_ ? fail("it does not answer") : dial(); }} {
    timer_.soon();
  }

  ~Dialer() {
    if (connection_ != nullptr) {
      connection_->turn_away({Code::unavailable, "the dialler's settings have changed"});
    }
  }

  const Address& address() const { return address_; }

  // The neighbour's own call has ended, or the settings have been read again.
  void resume() {
    refused_since_.reset();
    pause_ = kFirstRedial;
    if (!dial_ && connection_ == nullptr) timer_.after(pause_);
  }

 private:
  void dial() {
    if (called_in_()) return;
    timer_.after(Millis{network_.config().limits.handshake_millis});
    const auto& proxy = address_.proxy;
    dial_ = TcpDial::start(network_.reactor(), proxy ? proxy->host : address_.host,
                           proxy ? proxy->port : address_.port, [this](auto socket) {
                             socket ? connected(std::move(*socket)) : fail(socket.error().message);
                           });
  }

  void connected(std::unique_ptr<TcpSocket> socket) {
    dial_.reset();
    timer_.cancel();
    connection_ = &network_.add(std::move(socket), false);
    if (!address_.proxy) return shake_hands();
    const auto judge = [this](const HttpHead& head, std::string_view /*body*/) {
      auto fault = judge_tunnel(head);
      if (!fault) shake_hands();
      return fault;
    };
    ask(tunnel_request(address_, *address_.proxy), judge, "check that it is an HTTP proxy");
  }

  void shake_hands() {
    const auto& config = network_.config();
    connection_->renew_deadline();
    if (address_.tls) connection_->secure_towards(address_.host);
    if (speaks_socket_) return log_in_by_socket();
    unanswered_ = std::ranges::count(config.socket_settings.peers, peer_, &SocketPeer::id) > 0;
    const LinkOffer offer{network_.loop(), peer_, address_};
    const auto judge = [this, offer](const HttpHead& head, std::string_view body) -> Fault {
      unanswered_ = false;
      const auto compress = offer.judge(head, body);
      const bool refused = !compress && head.field(kNodeField) && head.status / 100 == 4;
      if (!refused) refused_since_.reset();
      if (refused && !refused_since_) refused_since_ = network_.loop().now();
      if (!compress) return compress.error();
      link(*compress);
      return {};
    };
    ask(offer.request({config.node_id, address_.password.value_or(config.password)}), judge,
        address_.tls ? "check that it has a tls/cert" : "check that it is a Blaster node");
  }

  void log_in_by_socket() {
    const auto ended = [this](bool was_up, const std::string& problem) {
      speaks_socket_ = was_up;
      was_up ? redial() : fail(problem);
    };
    connection_->speak(
        socket_dial_(*connection_, peer_, address_.compress, lifetime_.guard(ended)));
  }

  // A dialer that goes closes its connection, which is then given no more to judge.
  void ask(const std::string& request, AwaitedAnswer::Judge judge, const std::string& remedy) {
    connection_->send(request);
    connection_->speak(std::make_unique<AwaitedAnswer>(
        *connection_, std::move(judge),
        lifetime_.guard([this](const std::string& problem) { fail(problem); }),
        "it hung up unasked; " + remedy));
  }

  void link(bool compress) {
    auto ended = lifetime_.guard([this, since = network_.loop().now()] {
      // A link that the other side ends at once counts as a failure.
      if (network_.loop().now() - since >= network_.config().link_delay) pause_ = kFirstRedial;
      if (network_.loop().now() - since >= kSteadyLink) problem_.clear();
      redial();
    });
    connection_->admit();
    connection_->speak(std::make_unique<LinkProtocol>(
        *connection_, LinkOptions{peer_, true, compress}, std::move(ended)));
  }

  void fail(const std::string& cause) {
    if (std::exchange(unanswered_, false)) {
      speaks_socket_ = true;
      connection_ = nullptr;
      return timer_.soon();
    }
    const auto& proxy = address_.proxy;
    const auto problem =
        fmt::format("cannot link to {}{}: {}", authority_of(address_.host, address_.port),
                    proxy ? " through " + authority_of(proxy->host, proxy->port) : "", cause);
    if (!called_in_()) {
      network_.broker().report_dial_failure(peer_, problem);
      if (std::exchange(problem_, problem) != problem) {
        network_.loop().log(Severity::warning, fmt::format("node {}: {}", peer_, problem));
      }
    }
    redial();
  }

  // Each call costs a handshake, perhaps on a metered line, and a refusal lasts until someone acts.
  Millis pause_after_refusals() const {
    if (!refused_since_) return {};
    const auto lasted = std::chrono::duration_cast<Millis>(network_.loop().now() - *refused_since_);
    return std::min(lasted / 20, kLongestRefusedPause);
  }

  void redial() {
    dial_.reset();
    connection_ = nullptr;
    const auto longest = network_.config().link_delay;
    timer_.after(std::max(std::min(pause_, longest), pause_after_refusals()));
    pause_ = std::min(pause_ * 2, longest);
  }

  Network& network_;
  const SocketDial& socket_dial_;
  std::string peer_;
  Address address_;
  std::function<bool()> called_in_;
  bool unanswered_ = false;  // So far, by one that may be an xmlBlaster node.
  bool speaks_socket_ = false;
  Millis pause_ = kFirstRedial;
  std::string problem_;  // The last that was logged.
  std::optional<Instant> refused_since_;
  std::unique_ptr<TcpDial> dial_;
  Connection* connection_ = nullptr;
  Timer timer_;
  Lifetime lifetime_;
};

PeerConnector::PeerConnector(Network& network, SocketDial socket_dial)
    : network_{network}, socket_dial_{std::move(socket_dial)} {}

PeerConnector::~PeerConnector() = default;

void PeerConnector::configure() {
  const auto& config = network_.config();
  auto before = std::exchange(dialers_, {});
  for (const auto& node : config.topology) {
    if (node.id == config.node_id || !node.address) continue;
    auto& dialer = dialers_[node.id] = std::move(before[node.id]);
    if (dialer && dialer->address() == *node.address) {
      dialer->resume();
      continue;
    }
    dialer = std::make_unique<Dialer>(
        network_, node.id, *node.address, [this, id = node.id] { return accepted_.contains(id); },
        socket_dial_);
  }
}

void PeerConnector::stop_dialling() { dialers_.clear(); }

std::unique_ptr<Protocol> PeerConnector::accept(Connection& connection, bool compress) {
  const auto entry = accepted_.insert(connection.user());
  auto ended = lifetime_.guard([this, entry] {
    if (const auto* dialer = find_or_null(dialers_, *entry)) (*dialer)->resume();
    accepted_.erase(entry);
  });
  return std::make_unique<LinkProtocol>(connection, LinkOptions{connection.user(), false, compress},
                                        std::move(ended));
}

}  // namespace blaster
