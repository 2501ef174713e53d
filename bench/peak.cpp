// Prints the seconds per number of a square root and of a minimum, with nothing else to wait for.
#include <cstdio>
#include <ctime>

#define DECURSUS_LEVEL native
#include "simd/lanes.h"

using namespace decursus::native;

template <class Operation>
void print_seconds(Operation operation) {
  constexpr int kRepeats = 50'000'000;
  Lanes a = splat(2.3), b = splat(5.7);
  const clock_t start = clock();
#pragma GCC unroll 8
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    // The empty statements keep the compiler from working the results out.
#ifdef __aarch64__
    asm volatile("" : "+w"(a), "+w"(b));
    asm volatile("" : : "w"(operation(a, b)));
#else
    asm volatile("" : "+v"(a), "+v"(b));
    asm volatile("" : : "v"(operation(a, b)));
#endif
  }
  std::printf("%g\n", static_cast<double>(clock() - start) / CLOCKS_PER_SEC / kRepeats / kLanes);
}

int main() {
  print_seconds([](Lanes a, Lanes) { return root(a); });
  print_seconds([](Lanes a, Lanes b) { return lesser(a, b); });
}
