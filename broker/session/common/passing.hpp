#pragma once

#include "client/wire/error.hpp"

namespace blaster {

// The master was out of reach, or did not answer, so the same request may succeed at another try.
inline bool is_passing(const Fault& fault) {
  return fault && (fault->code == Code::unavailable || fault->code == Code::timeout);
}

}  // namespace blaster
