#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>

namespace blaster {

// The protocol's error codes. The numbers are stored and sent: append only.
enum class Code : std::uint8_t {
  bad_request,
  unauthenticated,
  forbidden,
  not_found,
  conflict,
  too_large,
  full,
  stale_lease,
  unavailable,  // Certainly not done.
  timeout,      // Perhaps done.
};

// Programs read the code; people read the message, which names cause and remedy.
struct Error {
  Code code{};
  std::string message;

  static void fields(auto& self, auto&& visit) {
    visit(1, "code", self.code);
    visit(2, "message", self.message);
  }
};

// The outcome of a check: empty when all is well.
using Fault = std::optional<Error>;

// A value, or the reason why there is none.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_{std::move(value)} {}
  Result(Error error) : state_{std::move(error)} {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Error& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, Error> state_;
};

}  // namespace blaster
