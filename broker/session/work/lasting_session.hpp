#pragma once

#include "broker/base/loop.hpp"
#include "broker/base/names.hpp"
#include "client/wire/request.hpp"

namespace blaster {

// What a client has asked, in `hello`, to outlive its connection.
//
// The connection's leases and ephemeral ids stay for `linger` after its end. A later connection of
// the same user and name, at any node, claims them one by one. What it never heard of, such as a
// job whose reply was lost, is thus given back.
struct LastingSession {
  std::string name;
  Millis linger{0};
  Seq seq = 0;  // Counts its connections, so that a late claim of an earlier one takes nothing.

  // What the `hello` leaves out stays as it was.
  Fault update(const Request& hello) {
    constexpr std::int64_t kLongestLinger = std::int64_t{24} * 60 * 60 * 1000;
    if (auto fault = check_name("session", hello.session)) return fault;
    if (auto fault = check_range("linger", hello.linger, 0, kLongestLinger)) return fault;
    if (hello.linger > 0 && hello.session.empty() && name.empty()) {
      return Error{Code::bad_request, "`linger` needs a `session`; give it a random name"};
    }
    if (!hello.session.empty()) name = hello.session;
    if (hello.seq != 0) seq = hello.seq;
    if (hello.linger) linger = Millis{*hello.linger};
    return std::nullopt;
  }
};

}  // namespace blaster
