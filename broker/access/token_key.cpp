// cjose verifies HS256, RS256 and ES256. It lacks EdDSA, which is one call of OpenSSL.

#include "broker/access/token_key.hpp"

#include <absl/strings/escaping.h>
#include <cjose/cjose.h>
#include <fmt/core.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <array>
#include <boost/json.hpp>
#include <memory>

#include "config/text.hpp"

namespace blaster {
namespace {

using Jwk = boost::json::object;
using Keys = std::vector<TokenKey>;

constexpr std::size_t kLeastRsaBits = 2048;
constexpr std::size_t kCurveBytes = 32;

template <class Object>
auto owned(Object* object, auto release) {
  return object == nullptr ? nullptr : std::shared_ptr<Object>{object, release};
}

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string to_base64url(const unsigned char* bytes, std::size_t size) {
  return absl::WebSafeBase64Escape({reinterpret_cast<const char*>(bytes), size});
}

std::string member(const Jwk& jwk, std::string_view name) {
  const auto* value = jwk.if_contains(name);
  return value != nullptr && value->is_string() ? std::string{value->get_string()} : "";
}

Error bad_key(std::string message) { return {Code::bad_request, std::move(message)}; }

auto cjose_verifier(std::shared_ptr<cjose_jwk_t> key) {
  return [key = std::move(key)](std::string_view token) {
    const auto jws =
        owned(cjose_jws_import(token.data(), token.size(), nullptr), cjose_jws_release);
    const bool good = jws && cjose_jws_verify(jws.get(), key.get(), nullptr);
    ERR_clear_error();  // Or TLS would take it for its own.
    return good;
  };
}

auto ed25519_verifier(std::shared_ptr<EVP_PKEY> key) {
  return [key = std::move(key)](std::string_view token) {
    const auto signed_size = token.rfind('.');
    const auto signature = from_base64url(token.substr(signed_size + 1)).value_or("");
    const auto context = owned(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    const bool good =
        EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
        EVP_DigestVerify(context.get(), bytes_of(signature), signature.size(), bytes_of(token),
                         signed_size) == 1;
    ERR_clear_error();
    return good;
  };
}

// Empty if the key is for another algorithm, or for encryption.
std::string algorithm_of(const Jwk& jwk) {
  const auto kind = member(jwk, "kty") + ' ' + member(jwk, "crv");
  const auto named = member(jwk, "alg");
  const auto use = member(jwk, "use");
  for (const auto& [own_kind, algorithm] :
       {std::pair{"RSA ", "RS256"}, {"EC P-256", "ES256"}, {"OKP Ed25519", "EdDSA"}}) {
    if (kind == own_kind && (named.empty() || named == algorithm) && use != "enc") return algorithm;
  }
  return {};
}

Error private_key() {
  return bad_key(
      "it holds a private key; give the node only the public one (openssl pkey -pubout)");
}

Fault add_key(const Jwk& jwk, Keys& keys) {
  if (jwk.contains("d")) return private_key();
  TokenKey key{algorithm_of(jwk), member(jwk, "kid"),
               std::hash<std::string>{}(member(jwk, "n") + member(jwk, "x"))};
  if (key.algorithm.empty()) return std::nullopt;
  if (key.algorithm == "EdDSA") {
    const auto point = from_base64url(member(jwk, "x")).value_or("");
    auto* made =
        EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, bytes_of(point), point.size());
    if (made != nullptr) key.has_signed = ed25519_verifier(owned(made, EVP_PKEY_free));
  } else {
    const auto text = boost::json::serialize(jwk);
    const auto made = owned(cjose_jwk_import(text.data(), text.size(), nullptr), cjose_jwk_release);
    if (made && key.algorithm == "RS256" &&
        cjose_jwk_get_keysize(made.get(), nullptr) < kLeastRsaBits) {
      return bad_key(fmt::format("an RSA key needs {} bits; make a longer one", kLeastRsaBits));
    }
    if (made) key.has_signed = cjose_verifier(made);
  }
  if (!key.has_signed) {
    return bad_key(fmt::format("a key for {} is damaged; export it again", key.algorithm));
  }
  keys.push_back(std::move(key));
  return std::nullopt;
}

Fault read_jwks(std::string_view text, Keys& keys) {
  boost::system::error_code failure;
  boost::json::parse_options lenient;
  lenient.allow_comments = lenient.allow_trailing_commas = true;
  const auto parsed = boost::json::parse(text, failure, {}, lenient);
  if (failure || !parsed.is_object()) {
    return bad_key(
        "it is neither PEM nor a JSON object; save the key or the JWKS again, by itself");
  }
  const auto* set = parsed.get_object().if_contains("keys");
  if (set == nullptr || !set->is_array()) return add_key(parsed.get_object(), keys);
  for (const auto& jwk : set->get_array()) {
    if (auto fault = jwk.is_object() ? add_key(jwk.get_object(), keys) : Fault{}) return fault;
  }
  return std::nullopt;
}

// As a JWK has it: in at least `width` bytes.
std::string number_of_key(const EVP_PKEY& key, const char* name, std::size_t width = 0) {
  BIGNUM* number = nullptr;
  if (EVP_PKEY_get_bn_param(&key, name, &number) != 1) return {};
  std::vector<unsigned char> bytes(std::max<std::size_t>(BN_num_bytes(number), width));
  BN_bn2binpad(number, bytes.data(), static_cast<int>(bytes.size()));
  BN_free(number);
  return to_base64url(bytes.data(), bytes.size());
}

Jwk jwk_of(const EVP_PKEY& key) {
  if (EVP_PKEY_get_base_id(&key) == EVP_PKEY_RSA) {
    return {{"kty", "RSA"},
            {"n", number_of_key(key, OSSL_PKEY_PARAM_RSA_N)},
            {"e", number_of_key(key, OSSL_PKEY_PARAM_RSA_E)}};
  }
  if (EVP_PKEY_get_base_id(&key) == EVP_PKEY_ED25519) {
    std::array<unsigned char, kCurveBytes> point{};
    auto size = point.size();
    EVP_PKEY_get_raw_public_key(&key, point.data(), &size);
    return {{"kty", "OKP"}, {"crv", "Ed25519"}, {"x", to_base64url(point.data(), size)}};
  }
  std::array<char, 64> curve{};
  EVP_PKEY_get_group_name(&key, curve.data(), curve.size(), nullptr);
  if (std::string_view{curve.data()} != SN_X9_62_prime256v1) return {};
  return {{"kty", "EC"},
          {"crv", "P-256"},
          {"x", number_of_key(key, OSSL_PKEY_PARAM_EC_PUB_X, kCurveBytes)},
          {"y", number_of_key(key, OSSL_PKEY_PARAM_EC_PUB_Y, kCurveBytes)}};
}

EVP_PKEY* decode_pem_block(std::string_view label, const unsigned char* bytes, long size) {
  if (label == PEM_STRING_RSA_PUBLIC) return d2i_PublicKey(EVP_PKEY_RSA, nullptr, &bytes, size);
  if (label != PEM_STRING_X509) return d2i_PUBKEY(nullptr, &bytes, size);
  const auto certificate = owned(d2i_X509(nullptr, &bytes, size), X509_free);
  return certificate ? X509_get_pubkey(certificate.get()) : nullptr;
}

bool is_pem(std::string_view text) {
  return text.starts_with("-----BEGIN") || text::contains(text, "\n-----BEGIN");
}

Fault read_pem(std::string_view text, Keys& keys) {
  if (text::contains(text, "PRIVATE KEY-----")) return private_key();
  const auto input = owned(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  char* label = nullptr;
  char* header = nullptr;
  unsigned char* bytes = nullptr;
  long size = 0;
  while (PEM_read_bio(input.get(), &label, &header, &bytes, &size) == 1) {
    const auto key = owned(decode_pem_block(label, bytes, size), EVP_PKEY_free);
    OPENSSL_free(label);
    OPENSSL_free(header);
    OPENSSL_free(bytes);
    if (!key) return bad_key("a PEM block is neither a public key nor a certificate; remove it");
    if (auto fault = add_key(jwk_of(*key), keys)) return fault;
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE) return std::nullopt;
  return bad_key("a PEM block is damaged; export the key again");
}

}  // namespace

std::optional<std::string> from_base64url(std::string_view text) {
  std::string bytes;
  if (!absl::WebSafeBase64Unescape({text.data(), text.size()}, &bytes)) return std::nullopt;
  return bytes;
}

Result<TokenKey> TokenKey::of_secret(std::string_view secret) {
  auto* made = cjose_jwk_create_oct_spec(bytes_of(secret), secret.size(), nullptr);
  if (made == nullptr) return bad_key("security/jwt/secret is no key for HS256; set another");
  return TokenKey{"HS256", "", std::hash<std::string_view>{}(secret),
                  cjose_verifier(owned(made, cjose_jwk_release))};
}

Result<Keys> TokenKey::parse(std::string_view text) {
  Keys keys;
  const auto fault = is_pem(text) ? read_pem(text, keys) : read_jwks(text, keys);
  ERR_clear_error();
  if (fault) return *fault;
  if (!keys.empty()) return keys;
  return bad_key(
      "it has no public key for RS256, ES256 (P-256) or EdDSA (Ed25519); give one, as PEM or JWKS");
}

}  // namespace blaster
