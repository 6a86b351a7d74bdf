#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "broker/base/loop.hpp"
#include "client/wire/byte_buffer.hpp"
#include "config/config.hpp"

struct ssl_ctx_st;
struct ssl_st;

namespace blaster {

// The `tls/*` files, loaded. Speaks TLS 1.2 or later. Immutable: a reload makes another.
class TlsContext {
 public:
  static Result<std::shared_ptr<const TlsContext>> load(const TlsSettings& settings);

  // Null without `tls/cert`. Where `tls/ca` is set, asks all but browsers for a certificate.
  ssl_ctx_st* server() const { return server_.get(); }
  // Trusts `tls/ca`, or else the system's authorities, and presents `tls/cert` if asked.
  ssl_ctx_st* client() const { return client_.get(); }

  // Whether `tls/cert` was issued for this host name.
  bool covers(std::string_view host) const;
  // Whether the other's certificate comes from an authority that this one trusts.
  bool vouches_for(const TlsContext& other) const;

 private:
  std::shared_ptr<ssl_ctx_st> server_;
  std::shared_ptr<ssl_ctx_st> client_;
};

// One connection's TLS, without I/O. What it wants sent is appended to `wire`, which outlives it.
class TlsSession {
 public:
  TlsSession(const TlsContext& context, ByteBuffer& wire);                           // A server.
  TlsSession(const TlsContext& context, ByteBuffer& wire, const std::string& host);  // A client.
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;

  // Takes all of `bytes` and appends what they hold to `plain`. A fault ends the session.
  Fault decrypt(std::string_view bytes, std::string& plain);
  // The handshake is over; a client has verified its server.
  bool established() const;
  // The peer has sent a whole hello, and the handshake is not over.
  bool in_mid_handshake() const;
  void encrypt(std::string_view plain, Instant now);  // Once established.
  void say_goodbye();

  // The common name in the client's certificate; empty if it showed none, an error if a bad one.
  Result<std::string> client_name() const;

 private:
  friend struct TlsTransport;
  TlsSession(ssl_ctx_st* context, ByteBuffer& wire);

  ByteBuffer& wire_;
  std::string_view arriving_;
  Instant counted_since_{};
  std::size_t counted_bytes_ = 0;
  Instant fast_until_{};
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
};

}  // namespace blaster
