#include "client/detail/transport.hpp"

#include <boost/asio/connect.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>

namespace blaster::client::detail {

namespace ssl = boost::asio::ssl;
using boost::asio::ip::tcp;
using boost::system::error_code;

class Tls {
 public:
  ssl::context context{ssl::context::tls_client};
};

std::shared_ptr<Tls> load_tls(const Options& options) {
  const auto addresses = addresses_of(options);
  if (std::none_of(addresses.begin(), addresses.end(), [](const auto& to) { return to.tls; })) {
    return nullptr;
  }
  auto tls = std::make_shared<Tls>();
  auto& context = tls->context;
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  // A node sees nothing of a record until it is whole. This is under 4 s of the slowest line.
  constexpr long kRecordBytes = 4096;
  SSL_CTX_set_max_send_fragment(context.native_handle(), kRecordBytes);
  context.set_verify_mode(ssl::verify_peer);
  std::string file = options.ca_file;
  try {
    file.empty() ? context.set_default_verify_paths() : context.load_verify_file(file);
    if (options.cert_file.empty()) return tls;
    file = options.cert_file;
    context.use_certificate_chain_file(file);
    if (!options.key_file.empty()) file = options.key_file;
    context.use_private_key_file(file, ssl::context::pem);
  } catch (const boost::system::system_error& problem) {
    throw Failure{{Code::bad_request, "cannot use " + file + " (" + problem.code().message() +
                                          "); give a readable PEM file"}};
  }
  return tls;
}

struct Transport::Parts {
  using Done = std::function<void(const std::string&)>;

  void shake_hands(const std::string& host, const Done& done) {
    auto* session = secure.emplace(socket, tls->context).native_handle();
    auto* checks = SSL_get0_param(session);
    if (X509_VERIFY_PARAM_set1_ip_asc(checks, host.c_str()) != 1) {
      if (X509_VERIFY_PARAM_set1_host(checks, host.c_str(), host.size()) != 1) {
        return done("the host name cannot be checked");
      }
      SSL_set_tlsext_host_name(session, host.c_str());
    }
    secure->async_handshake(ssl::stream_base::client, [session, done](error_code failure) {
      const auto verdict = SSL_get_verify_result(session);
      if (verdict != X509_V_OK) {
        return done(std::string{"its certificate is refused: "} +
                    X509_verify_cert_error_string(verdict));
      }
      done(failure ? "the TLS handshake failed: " + failure.message() : "");
    });
  }

  std::shared_ptr<Tls> tls;
  tcp::resolver resolver;
  tcp::socket socket;
  std::optional<ssl::stream<tcp::socket&>> secure;
  bool closed = false;
  // One for the connection itself, and the bytes that came without TLS.
  std::uint64_t received = 0;
};

Transport::Transport(const executor_type& executor, std::shared_ptr<Tls> tls)
    : parts_{new Parts{std::move(tls), tcp::resolver{executor}, tcp::socket{executor}}} {}

Transport::~Transport() = default;

void Transport::connect(const Address& address, std::function<void(const std::string&)> done) {
  auto connected = [this, address, done](error_code failure, const tcp::endpoint&) {
    if (failure) return done(failure.message());
    parts_->received = 1;
    // A program that this one starts must not keep the connection, and so its leases, alive.
    fcntl(parts_->socket.native_handle(), F_SETFD, FD_CLOEXEC);
    parts_->socket.set_option(tcp::no_delay{true}, failure);
    address.tls ? parts_->shake_hands(address.host, done) : done("");
  };
  parts_->resolver.async_resolve(address.host, address.port, tcp::resolver::numeric_service,
                                 [this, connected, done = std::move(done)](
                                     error_code failure, const tcp::resolver::results_type& found) {
                                   if (failure || parts_->closed)
                                     return done(failure ? failure.message() : "closed");
                                   boost::asio::async_connect(parts_->socket, found, connected);
                                 });
}

void Transport::close() {
  parts_->closed = true;
  parts_->resolver.cancel();
  error_code ignored;
  parts_->socket.close(ignored);
}

std::uint64_t Transport::bytes_received() const {
  auto& secure = parts_->secure;
  return parts_->received + (secure ? BIO_number_read(SSL_get_rbio(secure->native_handle())) : 0);
}

Transport::executor_type Transport::get_executor() const { return parts_->socket.get_executor(); }

void Transport::read(const std::vector<boost::asio::mutable_buffer>& buffers, Moved moved) {
  if (parts_->secure) return parts_->secure->async_read_some(buffers, std::move(moved));
  parts_->socket.async_read_some(
      buffers, [this, moved = std::move(moved)](error_code failure, std::size_t bytes) {
        parts_->received += bytes;
        moved(failure, bytes);
      });
}

void Transport::write(const std::vector<boost::asio::const_buffer>& buffers, Moved moved) {
  if (parts_->secure) return parts_->secure->async_write_some(buffers, std::move(moved));
  parts_->socket.async_write_some(buffers, std::move(moved));
}

}  // namespace blaster::client::detail
