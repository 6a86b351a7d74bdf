#pragma once

// Job ids and receipts as clients see them. Both say where their job lives.

#include <charconv>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "broker/domain/queues/job_slot.hpp"
#include "broker/log/message.hpp"

struct evp_cipher_ctx_st;

namespace blaster {
struct Command;
}

namespace blaster::work {

constexpr std::string_view kUndelivered = "__sys__undelivered";

inline bool names_only_undelivered(const Request& request) {
  return request.queue == kUndelivered ||
         (request.queues.size() == 1 && request.queues[0] == kUndelivered);
}

// `jID` or, for a job that entered at another node, `fSTREAM-NUMBER`; outside partition 0,
// `@PARTITION` follows.
struct JobName {
  JobId id = 0;
  WriteId write_id;  // Names the job if it is set.
  std::uint32_t partition = 0;

  static std::optional<JobName> parse(std::string_view text);
  std::string text() const;
};

Error unknown_job(std::string_view job, std::string_view queue);
Error unknown_receipt();
// For the name of a queue or election that only the master knows the command to be about.
Fault check_admitted(const Command& command, std::string_view name, std::string_view what);
Error unknown_page();
Error not_empty(std::string_view queue, std::int64_t jobs);
Error holds_jobs(std::string_view queue);

// The character of its Kind, then `PARTITION.ID.FENCE.SEAL.DOMAIN`.
struct Receipt {
  Kind kind = Kind::queue;
  std::uint32_t partition = 0;
  JobId id = 0;
  std::uint64_t fence = 0;
  std::uint64_t seal = 0;
  std::string_view domain;

  static Result<Receipt> parse(std::string_view text);
  std::string text() const;
};

// Makes the part of a receipt that cannot be guessed: AES of the rest, under the domain's secret.
class ReceiptSigner {
 public:
  explicit ReceiptSigner(std::string_view secret);
  std::uint64_t seal(const Receipt& receipt) const;

 private:
  std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> cipher_;
};

// Takes a number off the front of `text`, with the `end` after it unless the text ends there.
bool take_number(std::string_view& text, auto& number, char end, int base = 10) {
  const auto* const last = text.data() + text.size();
  const auto [stop, problem] = std::from_chars(text.data(), last, number, base);
  if (problem != std::errc{} || (stop != last && *stop != end)) return false;
  text = stop == last ? std::string_view{} : std::string_view{stop + 1, last};
  return true;
}

}  // namespace blaster::work
