// `blaster token`: a JWT signed with HS256, for trials.

#include <openssl/hmac.h>

#include <algorithm>
#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <iostream>

#include "client/cli/actions.hpp"
#include "client/cli/words.hpp"
#include "client/wire/text.hpp"

namespace blaster::cli {
namespace {

constexpr std::size_t kLeastSecretBytes = 32;

std::string base64_url(std::string_view bytes) {
  std::string text;
  append_base64(text, bytes);
  std::erase(text, '=');
  std::replace(text.begin(), text.end(), '+', '-');
  std::replace(text.begin(), text.end(), '/', '_');
  return text;
}

std::string signature_of(std::string_view text, const std::string& secret) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  if (HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(),
           &length) == nullptr) {
    throw std::runtime_error{"OpenSSL cannot sign with HS256"};
  }
  return {digest.begin(), digest.begin() + length};
}

std::string claims_of(const Claims& claims) {
  const auto expiry = std::chrono::system_clock::now().time_since_epoch() + claims.ttl;
  boost::json::object object{{"sub", claims.user},
                             {"exp", std::chrono::ceil<std::chrono::seconds>(expiry).count()}};
  if (!claims.issuer.empty()) object["iss"] = claims.issuer;
  if (!claims.audience.empty()) object["aud"] = claims.audience;
  if (!claims.read.empty()) object["read"] = boost::json::value_from(claims.read);
  if (!claims.write.empty()) object["write"] = boost::json::value_from(claims.write);
  return boost::json::serialize(object);
}

}  // namespace

Exit run_token(Invocation& invocation) {
  const auto secret = invocation.file.empty() ? from_environment("BLASTER_JWT_SECRET")
                                              : first_line_of(invocation.file);
  if (secret.size() < kLeastSecretBytes) {
    usage_error("give the node's security/jwt/secret, which has at least " +
                std::to_string(kLeastSecretBytes) +
                " bytes, in BLASTER_JWT_SECRET or with --secret-file");
  }
  const auto text =
      base64_url(R"({"alg":"HS256","typ":"JWT"})") + '.' + base64_url(claims_of(invocation.claims));
  std::cout << text << '.' << base64_url(signature_of(text, secret)) << '\n';
  return Exit::ok;
}

}  // namespace blaster::cli
