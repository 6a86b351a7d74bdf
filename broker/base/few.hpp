#pragma once

#include <absl/container/inlined_vector.h>

namespace blaster {

// A list that mostly has one item or two, and then needs no memory of its own.
template <class T>
using Few = absl::InlinedVector<T, 2>;

}  // namespace blaster
