#include "broker/domain/queues/names.hpp"

#include <fmt/core.h>
#include <openssl/evp.h>

#include "broker/base/command.hpp"
#include "broker/base/keys.hpp"
#include "broker/base/names.hpp"

namespace blaster::work {
namespace {

constexpr int kNameBase = 36;  // That of short_name.
constexpr std::size_t kCipherBytes = 16;

}  // namespace

std::optional<JobName> JobName::parse(std::string_view text) {
  if (text.empty()) return std::nullopt;
  JobName name;
  auto rest = text.substr(1);
  const bool named = text.front() == 'j'
                         ? take_number(rest, name.id, '@', kNameBase)
                         : take_number(rest, name.write_id.stream, '-', kNameBase) &&
                               take_number(rest, name.write_id.number, '@', kNameBase);
  if (!named || (!rest.empty() && !take_number(rest, name.partition, '@'))) return std::nullopt;
  if (name.text() != text) return std::nullopt;
  return name;
}

std::string JobName::text() const {
  auto text = write_id.stream == 0
                  ? 'j' + short_name(id)
                  : 'f' + short_name(write_id.stream) + '-' + short_name(write_id.number);
  if (partition != 0) text += '@' + std::to_string(partition);
  return text;
}

Error unknown_job(std::string_view job, std::string_view queue) {
  return {Code::not_found,
          fmt::format("queue '{}' has no job '{}'; it may be done or cancelled, or belong to "
                      "another queue or domain",
                      queue, job)};
}

Error unknown_receipt() {
  return {Code::stale_lease,
          "the domain's master gave out no such receipt; pass the `receipt` that came with the "
          "job, unchanged"};
}

Fault check_admitted(const Command& command, std::string_view name, std::string_view what) {
  if (!command.within || command.names().admits(name)) return std::nullopt;
  return Error{Code::forbidden,
               fmt::format("user '{}' may not write to the queue or election of this {}; log in as "
                           "a user who may",
                           command.caller.user, what)};
}

Error unknown_page() {
  return {Code::bad_request, "`page` is not the `next` of an earlier `peek`; pass that"};
}

Error not_empty(std::string_view queue, std::int64_t jobs) {
  return {Code::conflict,
          fmt::format("queue '{}' still holds {} jobs; pass `force` to delete them with it", queue,
                      jobs)};
}

Error holds_jobs(std::string_view queue) {
  return {Code::conflict,
          fmt::format("queue '{}' holds ordinary jobs; delete it, or choose another "
                      "name for the buckets",
                      queue)};
}

[[gnu::flatten]] Result<Receipt> Receipt::parse(std::string_view text) {
  Receipt receipt;
  receipt.kind = static_cast<Kind>(text.empty() ? 0 : text.front());
  if (receipt.kind == Kind::queue || receipt.kind == Kind::inbox ||
      receipt.kind == Kind::election) {
    text.remove_prefix(1);
    if (take_number(text, receipt.partition, '.') &&
        take_number(text, receipt.id, '.', kNameBase) &&
        take_number(text, receipt.fence, '.', kNameBase) &&
        take_number(text, receipt.seal, '.', kNameBase) && receipt.id >> 56 == 0 &&
        !check_domain(text)) {
      receipt.domain = text;
      return receipt;
    }
  }
  return Error{Code::bad_request,
               "that is not a receipt; pass the `receipt` that came with the job, unchanged"};
}

std::string Receipt::text() const {
  constexpr std::size_t kLongestHead = 64;
  std::array<char, kLongestHead> head{static_cast<char>(kind)};
  auto* at = std::to_chars(head.data() + 1, head.data() + head.size(), partition).ptr;
  for (const auto number : {id, fence, seal}) {
    *at++ = '.';
    at = put_short_name(at, number);
  }
  std::string text;
  text.reserve(kLongestHead - 1 + domain.size());
  text.append(head.data(), at - head.data());
  if (!domain.empty()) text.append(".").append(domain);
  return text;
}

ReceiptSigner::ReceiptSigner(std::string_view secret)
    : cipher_{EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free} {
  const auto* key = reinterpret_cast<const unsigned char*>(secret.data());
  if (!cipher_ || secret.size() != kCipherBytes ||
      EVP_EncryptInit_ex(cipher_.get(), EVP_aes_128_ecb(), nullptr, key, nullptr) != 1) {
    throw std::runtime_error{"OpenSSL cannot set up AES, which receipts need"};
  }
}

std::uint64_t ReceiptSigner::seal(const Receipt& receipt) const {
  std::array<unsigned char, kCipherBytes> plain{};
  for (std::size_t byte = 0; byte < 8; ++byte) {
    plain[byte] = static_cast<unsigned char>(receipt.id >> 8 * byte);
    plain[byte + 8] = static_cast<unsigned char>(receipt.fence >> 8 * byte);
  }
  plain[7] = static_cast<unsigned char>(receipt.kind);  // No id that is given out needs this byte.
  std::array<char, 2 * kCipherBytes> sealed{};
  int size = 0;
  if (EVP_EncryptUpdate(cipher_.get(), reinterpret_cast<unsigned char*>(sealed.data()), &size,
                        plain.data(), kCipherBytes) != 1) {
    throw std::runtime_error{"OpenSSL cannot run AES, which receipts need"};
  }
  return number_of({sealed.data(), 8});
}

}  // namespace blaster::work
