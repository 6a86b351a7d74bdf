#include "broker/gateway/xmlblaster/error.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::string_view kForeignMark = "xmlBlaster's ";

std::string_view code_for(const Error& error) {
  using namespace codes;
  const std::string_view message = error.message;
  if (message.starts_with(kForeignMark)) {
    for (const auto code : {kNotAuthorized, kTooLarge, kReadonly, kUnknownDestination, kPtpDenied,
                            kQueryInvalid, kConfiguration, kCircularLoop, kNodeUnreachable,
                            kQueueFull, kExhausted, kTryAgain, kNotImplemented}) {
      if (message.substr(kForeignMark.size()).starts_with(code)) return code;
    }
  }
  switch (error.code) {
    case Code::unauthenticated:
      return codes::kAccessDenied;
    case Code::forbidden:
      return codes::kNotAuthorized;
    case Code::too_large:
      return codes::kTooLarge;
    case Code::full:
      return codes::kExhausted;
    case Code::unavailable:
      return codes::kTryAgain;
    case Code::timeout:
      return codes::kUnconfirmed;
    default:
      return codes::kIllegalArgument;
  }
}

}  // namespace

XmlBlasterError::XmlBlasterError(const Error& error)
    : XmlBlasterError{code_for(error), error.message} {}

Error foreign_error(std::string_view node, std::string_view code, std::string_view text) {
  const auto kind = code.starts_with("user.security")    ? Code::forbidden
                    : code.starts_with(codes::kReadonly) ? Code::conflict
                    : code.starts_with("resource.overflow") || code.starts_with(codes::kExhausted)
                        ? Code::full
                        : Code::bad_request;
  // Only what a code can be made of, as the message may go into the log.
  const auto plain = code.substr(
      0, code.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ."));
  return {kind, fmt::format("{}{:.80} from {}: {}", kForeignMark, plain, node, cite(text))};
}

std::string cite(std::string_view text) {
  constexpr std::size_t kShown = 200;
  return fmt::format("{:?}{}", text.substr(0, kShown), text.size() > kShown ? "..." : "");
}

}  // namespace blaster::xmlblaster
