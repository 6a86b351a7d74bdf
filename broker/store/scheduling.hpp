#pragma once

// What a thread asks of the kernel for itself. Where the operator has chosen another scheduling
// policy, or the kernel refuses, nothing changes.

namespace blaster::store {

// It then gets a busy core soon after it wakes, though no larger share of it. Kernels before Linux
// 6.12 take no notice.
void prefer_short_slices();
// It then interrupts no other thread when it wakes, and gets a quarter of a core that it shares.
void run_in_background();

}  // namespace blaster::store
