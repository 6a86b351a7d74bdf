#include "broker/net/tls.hpp"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <cstdlib>
#include <system_error>

namespace blaster {
namespace {

// The first of OpenSSL's queued errors is the cause; the rest are its consequences.
std::string take_openssl_error() {
  const auto code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "unknown error";
}

Error unusable(std::string_view key, const std::string& file, std::string_view wanted) {
  return {Code::bad_request, fmt::format("{}: cannot use {} ({}); name a PEM file that holds {}",
                                         key, file, take_openssl_error(), wanted)};
}

Result<std::shared_ptr<SSL_CTX>> make_context(const TlsSettings& settings) {
  std::shared_ptr<SSL_CTX> context{SSL_CTX_new(TLS_method()), SSL_CTX_free};
  auto* raw = context.get();
  SSL_CTX_set_min_proto_version(raw, TLS1_2_VERSION);
  SSL_CTX_set_mode(raw, SSL_MODE_RELEASE_BUFFERS);
  // A resumed session would skip the check of certificates that may have expired since.
  SSL_CTX_set_options(raw, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(raw, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(raw, 0);
  // Left alone, OpenSSL would wait at the terminal for an encrypted key's pass phrase.
  SSL_CTX_set_default_passwd_cb(raw, [](char*, int, int, void*) { return 0; });

  if (!settings.ca.empty() && SSL_CTX_load_verify_file(raw, settings.ca.c_str()) != 1) {
    return unusable("tls/ca", settings.ca, "the certificates of the authorities to trust");
  }
  if (settings.cert.empty()) return context;
  if (SSL_CTX_use_certificate_chain_file(raw, settings.cert.c_str()) != 1) {
    return unusable("tls/cert", settings.cert, "this node's certificate, then its chain");
  }
  if (SSL_CTX_use_PrivateKey_file(raw, settings.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(raw) != 1) {
    return unusable("tls/key", settings.key, "the unencrypted private key of tls/cert");
  }
  return context;
}

// Makes a client's handshake fail unless the server's certificate names `host`, a name or address.
void expect_host(SSL* ssl, const std::string& host) {
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host.c_str()) == 1) return;
  SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  SSL_set1_host(ssl, host.c_str());
  SSL_set_tlsext_host_name(ssl, host.c_str());
}

// A browser that is asked for a certificate prompts its user, or cancels a WebSocket. Browsers all
// offer ALPN, which links and Blaster's clients do not. Tools that do, such as curl, mostly also
// say that they can show a certificate later, which no browser does.
int spare_browsers(SSL* ssl, int* /*alert*/, void* /*unused*/) {
  const auto offers = [ssl](unsigned extension) {
    const unsigned char* bytes = nullptr;
    std::size_t size = 0;
    return SSL_client_hello_get0_ext(ssl, extension, &bytes, &size) == 1;
  };
  if (offers(TLSEXT_TYPE_application_layer_protocol_negotiation) &&
      !offers(TLSEXT_TYPE_post_handshake_auth)) {
    SSL_set_verify(ssl, SSL_VERIFY_NONE, nullptr);
  }
  return SSL_CLIENT_HELLO_SUCCESS;
}

}  // namespace

Result<std::shared_ptr<const TlsContext>> TlsContext::load(const TlsSettings& settings) {
  auto loaded = std::make_shared<TlsContext>();
  auto client = make_context(settings);
  if (!client) return client.error();
  loaded->client_ = *client;
  SSL_CTX_set_verify(loaded->client(), SSL_VERIFY_PEER, nullptr);
  if (settings.ca.empty()) {
    // By folder, which is searched on demand: reading the bundle takes a tenth of a second.
    SSL_CTX_set_default_verify_dir(loaded->client());
    if (secure_getenv(X509_get_default_cert_file_env()) != nullptr) {
      SSL_CTX_set_default_verify_file(loaded->client());
    }
  }

  if (!settings.cert.empty()) {
    auto server = make_context(settings);
    if (!server) return server.error();
    loaded->server_ = *server;
    // A bad client certificate is no login, but its owner may have a password, and is told why.
    if (!settings.ca.empty()) {
      SSL_CTX_set_verify(loaded->server(), SSL_VERIFY_PEER, [](int, X509_STORE_CTX*) { return 1; });
      SSL_CTX_set_client_hello_cb(loaded->server(), spare_browsers, nullptr);
    }
  }
  return std::shared_ptr<const TlsContext>{std::move(loaded)};
}

bool TlsContext::covers(std::string_view host) const {
  return server_ && !host.empty() &&
         X509_check_host(SSL_CTX_get0_certificate(server()), host.data(), host.size(), 0,
                         nullptr) == 1;
}

bool TlsContext::vouches_for(const TlsContext& other) const {
  auto* certificate = SSL_CTX_get0_certificate(other.client());
  if (certificate == nullptr) return false;
  STACK_OF(X509)* chain = nullptr;
  SSL_CTX_get0_chain_certs(other.client(), &chain);
  const std::unique_ptr<X509_STORE_CTX, void (*)(X509_STORE_CTX*)> check{X509_STORE_CTX_new(),
                                                                         X509_STORE_CTX_free};
  X509_STORE_CTX_init(check.get(), SSL_CTX_get_cert_store(client()), certificate, chain);
  X509_STORE_CTX_set_flags(check.get(), X509_V_FLAG_NO_CHECK_TIME);
  return X509_verify_cert(check.get()) == 1;
}

// A BIO straight onto a session's strings. OpenSSL's memory BIOs would copy, and never shrink.
struct TlsTransport {
  static TlsSession& session(BIO* bio) { return *static_cast<TlsSession*>(BIO_get_data(bio)); }

  static int read(BIO* bio, char* into, std::size_t capacity, std::size_t* taken) {
    auto& arriving = session(bio).arriving_;
    *taken = arriving.copy(into, capacity);
    arriving.remove_prefix(*taken);
    BIO_clear_retry_flags(bio);
    if (*taken == 0) BIO_set_retry_read(bio);
    return *taken == 0 ? 0 : 1;
  }

  static int write(BIO* bio, const char* bytes, std::size_t size, std::size_t* written) {
    session(bio).wire_.append({bytes, size});
    *written = size;
    return 1;
  }

  static BIO* open(TlsSession& session) {
    static const auto* const method = [] {
      auto* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "strings");
      BIO_meth_set_read_ex(made, read);
      BIO_meth_set_write_ex(made, write);
      BIO_meth_set_ctrl(
          made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
      return made;
    }();
    auto* bio = BIO_new(method);
    BIO_set_data(bio, &session);
    BIO_set_init(bio, 1);
    return bio;
  }
};

TlsSession::TlsSession(SSL_CTX* context, ByteBuffer& wire)
    : wire_{wire}, ssl_{SSL_new(context), SSL_free} {
  auto* bio = TlsTransport::open(*this);
  SSL_set_bio(ssl_.get(), bio, bio);
}

TlsSession::TlsSession(const TlsContext& context, ByteBuffer& wire)
    : TlsSession{context.server(), wire} {
  SSL_set_accept_state(ssl_.get());
}

TlsSession::TlsSession(const TlsContext& context, ByteBuffer& wire, const std::string& host)
    : TlsSession{context.client(), wire} {
  expect_host(ssl_.get(), host);
  SSL_connect(ssl_.get());
}

Fault TlsSession::decrypt(std::string_view bytes, std::string& plain) {
  arriving_ = bytes;
  ERR_clear_error();
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
  std::size_t size = 0;
  while (SSL_read_ex(ssl_.get(), record.data(), record.size(), &size) == 1) {
    plain.append(record.data(), size);
  }
  arriving_ = {};

  const auto outcome = SSL_get_error(ssl_.get(), 0);
  if (outcome == SSL_ERROR_WANT_READ) return {};
  if (outcome == SSL_ERROR_ZERO_RETURN) return Error{Code::unavailable, "the peer hung up"};
  const auto reason = take_openssl_error();
  const auto verdict = SSL_get_verify_result(ssl_.get());
  if (verdict != X509_V_OK && SSL_is_server(ssl_.get()) == 0) {
    return Error{Code::unauthenticated,
                 fmt::format("its certificate was refused ({}); it must be current, name the host "
                             "in the address, and come from an authority in tls/ca",
                             X509_verify_cert_error_string(verdict))};
  }
  return Error{Code::unavailable,
               fmt::format("TLS failed ({}); both ends need TLS 1.2 or later", reason)};
}

bool TlsSession::established() const { return SSL_is_init_finished(ssl_.get()) == 1; }

bool TlsSession::in_mid_handshake() const {
  return !established() && SSL_get_pending_cipher(ssl_.get()) != nullptr;
}

// Nothing of a record can be read until all of it has come, and the largest takes 14 s at
// 9.6 kbit/s. So records are small until a connection has taken more in a second than buffers hold.
void TlsSession::encrypt(std::string_view plain, Instant now) {
  constexpr std::size_t kSlowRecordBytes = 2 * kKiB;
  constexpr std::size_t kFastBytesPerSecond = 8 * kMiB;
  if (now - counted_since_ > Millis{1000})
    std::tie(counted_since_, counted_bytes_) = std::pair{now, 0};
  if (counted_bytes_ > kFastBytesPerSecond) fast_until_ = now + Millis{2000};
  counted_bytes_ += plain.size();
  const auto most = now < fast_until_ ? plain.size() : kSlowRecordBytes;
  for (std::size_t at = 0, written = 0; at < plain.size(); at += most) {
    // The transport takes all, so this fails only on a session that decrypt() has reported dead.
    SSL_write_ex(ssl_.get(), &plain[at], std::min(most, plain.size() - at), &written);
  }
}

void TlsSession::say_goodbye() {
  if (established()) SSL_shutdown(ssl_.get());
}

Result<std::string> TlsSession::client_name() const {
  const auto* certificate = SSL_get0_peer_certificate(ssl_.get());
  if (certificate == nullptr) return std::string{};
  if (const auto verdict = SSL_get_verify_result(ssl_.get()); verdict != X509_V_OK) {
    return Error{Code::unauthenticated,
                 fmt::format("the client certificate was refused ({}); show a current one from "
                             "an authority in this node's tls/ca, or give a password",
                             X509_verify_cert_error_string(verdict))};
  }
  const auto* subject = X509_get_subject_name(certificate);
  const auto index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
  if (index < 0) return std::string{};
  unsigned char* text = nullptr;
  const auto size =
      ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
  std::string name{text, text + std::max(size, 0)};
  OPENSSL_free(text);
  return name;
}

}  // namespace blaster
