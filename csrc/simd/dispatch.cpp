#include "simd/dispatch.h"

#include <atomic>

namespace decursus {

Level best_level() {
#ifdef DECURSUS_X86_LEVELS
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    return Level::avx512;
  }
  if (__builtin_cpu_supports("avx2")) return Level::avx2;
#endif
  return Level::baseline;
}

namespace {
std::atomic<Level> active{best_level()};
}

Level active_level() { return active.load(std::memory_order_relaxed); }

void set_active_level(Level level) { active.store(level, std::memory_order_relaxed); }

}  // namespace decursus
