#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "client/wire/error.hpp"

namespace blaster::xmlblaster {

// The Java client knows a fixed list of error codes, and all of these are on it. None starts with
// `communication`, which would make clients reconnect.
namespace codes {
constexpr std::string_view kAccessDenied = "user.security.authentication.accessDenied";
constexpr std::string_view kBadLogin = "user.security.authentication.illegalArgument";
constexpr std::string_view kNotAuthorized = "user.security.authorization.notAuthorized";
constexpr std::string_view kIllegalArgument = "user.illegalArgument";
constexpr std::string_view kTooLarge = "user.maxSizeExceed";
constexpr std::string_view kMaxSessions = "user.configuration.maxSession";
constexpr std::string_view kIdenticalClient = "user.configuration.identicalClient";
constexpr std::string_view kReadonly = "user.publish.readonly";
constexpr std::string_view kUnknownDestination = "user.ptp.unknownDestination";
constexpr std::string_view kPtpDenied = "user.ptp.denied";
constexpr std::string_view kSubscribeId = "user.subscribe.id";
constexpr std::string_view kNoCallback = "user.subscribe.noCallback";
constexpr std::string_view kQueryInvalid = "user.query.invalid";
constexpr std::string_view kQueryType = "user.query.type.invalid";
constexpr std::string_view kConfiguration = "resource.configuration";
constexpr std::string_view kCircularLoop = "resource.cluster.circularLoop";
constexpr std::string_view kNodeUnreachable = "resource.cluster.notAvailable";
constexpr std::string_view kQueueFull = "resource.overflow.queue.entries";
constexpr std::string_view kExhausted = "resource.exhaust";
constexpr std::string_view kTryAgain = "resource.temporary.unavailable";
constexpr std::string_view kUnconfirmed = "resource.unavailable";
constexpr std::string_view kNotImplemented = "internal.notImplemented";
}  // namespace codes

// Why a call fails, in xmlBlaster's terms. Code that reads or checks a call throws it, and the
// connection turns it into an exception frame.
class XmlBlasterError : public std::runtime_error {
 public:
  XmlBlasterError(std::string_view code, const std::string& message)
      : std::runtime_error{message}, code_{code} {}
  template <class First, class... More>
  XmlBlasterError(std::string_view code, fmt::format_string<First, More...> text, First&& first,
                  More&&... more)
      : std::runtime_error{fmt::format(text, std::forward<First>(first),
                                       std::forward<More>(more)...)},
        code_{code} {}
  explicit XmlBlasterError(const Error& error);

  std::string_view code() const { return code_; }

 private:
  std::string_view code_;  // One of `codes`.
};

// An xmlBlaster node's exception as the core carries it. An XmlBlasterError made from that has the
// same code again, if it is one of `codes`.
Error foreign_error(std::string_view node, std::string_view code, std::string_view text);

// A client's text within a message or log line: quoted, escaped and cut short.
std::string cite(std::string_view text);

}  // namespace blaster::xmlblaster
