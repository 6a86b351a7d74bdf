#include "broker/gateway/xmlblaster/error.hpp"

namespace blaster::xmlblaster {
namespace {

std::string_view code_for(Code code) {
  switch (code) {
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
    : XmlBlasterError{code_for(error.code), error.message} {}

std::string cite(std::string_view text) {
  constexpr std::size_t kShown = 200;
  return fmt::format("{:?}{}", text.substr(0, kShown), text.size() > kShown ? "..." : "");
}

}  // namespace blaster::xmlblaster
