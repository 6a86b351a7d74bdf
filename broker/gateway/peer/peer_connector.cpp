#include "broker/gateway/peer/peer_connector.hpp"

#include <fmt/core.h>

#include "broker/gateway/peer/link_handshake.hpp"
#include "broker/gateway/peer/link_protocol.hpp"

namespace blaster {
namespace {

constexpr Millis kFirstRedial{50};
// A failure is news again only after a link has lasted this long.
constexpr Millis kSteadyLink{10'000};

// Waits for the answer to a link's upgrade.
class LinkHandshake final : public Protocol {
 public:
  using Accepted = std::function<void(bool compress)>;
  using Failed = std::function<void(const std::string& problem)>;

  LinkHandshake(Connection& connection, LinkOffer offer, Accepted accepted, Failed failed)
      : connection_{connection},
        offer_{std::move(offer)},
        accepted_{std::move(accepted)},
        failed_{std::move(failed)} {}

  ~LinkHandshake() override {
    if (!failed_) return;
    const auto& reason = connection_.end_reason();
    failed_(!reason.empty()        ? reason
            : connection_.secure() ? "it hung up unasked; check that it has a tls/cert"
                                   : "it hung up unasked; check that it is a Blaster node");
  }

  void receive(std::string_view& bytes) override {
    if (auto fault = parser_->read(bytes)) return connection_.turn_away(*fault);
    if (!parser_->has_head()) return;
    const auto length = parser_->head.content_length;
    if (length && *length <= kMaxHttpHeadBytes && !parser_->complete()) return;
    const auto compress = offer_.judge(parser_->head, parser_->body);
    if (!compress) return connection_.turn_away(compress.error());
    failed_ = nullptr;
    accepted_(*compress);
  }

 private:
  Connection& connection_;
  LinkOffer offer_;
  Accepted accepted_;
  Failed failed_;
  std::unique_ptr<HttpParser> parser_ = HttpParser::for_response();
};

}  // namespace

// Calls one neighbour, again and again, unless it has called in.
class Dialer {
 public:
  Dialer(Network& network, std::string peer, Address address, std::function<bool()> called_in)
      : network_{network},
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

  // The neighbour's own call has ended.
  void resume() {
    pause_ = kFirstRedial;
    if (!dial_ && connection_ == nullptr) timer_.after(pause_);
  }

 private:
  void dial() {
    if (called_in_()) return;
    timer_.after(Millis{network_.config().limits.handshake_millis});
    dial_ = TcpDial::start(network_.reactor(), address_.host, address_.port, [this](auto socket) {
      socket ? shake_hands(std::move(*socket)) : fail(socket.error().message);
    });
  }

  void shake_hands(std::unique_ptr<TcpSocket> socket) {
    const auto& config = network_.config();
    const BasicLogin login{config.node_id, address_.password.value_or(config.password)};
    dial_.reset();
    timer_.cancel();
    connection_ = &network_.add(std::move(socket), false);
    if (address_.tls) connection_->secure_towards(address_.host);
    LinkOffer offer{network_.loop(), peer_, address_};
    connection_->send(offer.request(login));
    connection_->speak(std::make_unique<LinkHandshake>(
        *connection_, std::move(offer), lifetime_.guard([this](bool compress) { link(compress); }),
        lifetime_.guard([this](const std::string& problem) { fail(problem); })));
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
    const auto problem =
        fmt::format("cannot link to {}: {}", authority_of(address_.host, address_.port), cause);
    if (!called_in_()) {
      network_.broker().report_dial_failure(peer_, problem);
      if (std::exchange(problem_, problem) != problem) {
        network_.loop().log(Severity::warning, fmt::format("node {}: {}", peer_, problem));
      }
    }
    redial();
  }

  void redial() {
    dial_.reset();
    connection_ = nullptr;
    const auto longest = network_.config().link_delay;
    timer_.after(std::min(pause_, longest));
    pause_ = std::min(pause_ * 2, longest);
  }

  Network& network_;
  std::string peer_;
  Address address_;
  std::function<bool()> called_in_;
  Millis pause_ = kFirstRedial;
  std::string problem_;  // The last that was logged.
  std::unique_ptr<TcpDial> dial_;
  Connection* connection_ = nullptr;
  Timer timer_;
  Lifetime lifetime_;
};

PeerConnector::PeerConnector(Network& network) : network_{network} {}

PeerConnector::~PeerConnector() = default;

void PeerConnector::configure() {
  const auto& config = network_.config();
  auto before = std::exchange(dialers_, {});
  for (const auto& node : config.topology) {
    if (node.id == config.node_id || !node.address) continue;
    auto& dialer = dialers_[node.id] = std::move(before[node.id]);
    if (dialer && dialer->address() == *node.address) continue;
    dialer = std::make_unique<Dialer>(network_, node.id, *node.address,
                                      [this, id = node.id] { return accepted_.contains(id); });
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
