#pragma once

namespace blaster::store {

// Asks for short time slices for the calling thread, which then gets a busy core soon after it
// wakes, though no larger share of it. Kernels before Linux 6.12 take no notice.
void prefer_short_slices();

}  // namespace blaster::store
