#include "broker/store/scheduling.hpp"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace blaster::store {
namespace {

constexpr std::uint64_t kShortestSliceNanos = 100'000;
constexpr std::int32_t kBackgroundNiceness = 5;

// The kernel's sched_attr, which older C libraries do not declare.
struct Scheduling {
  std::uint32_t size = sizeof(Scheduling);
  std::uint32_t policy = 0;
  std::uint64_t flags = 0;
  std::int32_t nice = 0;
  std::uint32_t priority = 0;
  std::uint64_t runtime = 0;
  std::uint64_t deadline = 0;
  std::uint64_t period = 0;
};

void change_scheduling(auto change) {
  Scheduling own;
  if (syscall(SYS_sched_getattr, 0, &own, sizeof own, 0) != 0 || own.policy != SCHED_OTHER) return;
  change(own);
  syscall(SYS_sched_setattr, 0, &own, 0);
}

}  // namespace

void prefer_short_slices() {
  change_scheduling([](Scheduling& own) { own.runtime = kShortestSliceNanos; });
}

void run_in_background() {
  change_scheduling([](Scheduling& own) {
    own.policy = SCHED_BATCH;
    own.nice += kBackgroundNiceness;
  });
}

}  // namespace blaster::store
