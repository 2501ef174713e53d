// The most likely path, by Viterbi's recurrence. Ties go to state 0.
#include <algorithm>
#include <cmath>

#include "markov/markov.h"

void decursus::most_likely_path(const Chains& chains, int8_t* path) {
  for (int64_t patient = 0; patient < chains.patients; ++patient) {
    const int64_t begin = chains.offsets[patient], end = chains.offsets[patient + 1];
    double best[2] = {0, -HUGE_VAL};
    for (int64_t row = begin; row < end; ++row) {
      const double* block = chains.blocks + 4 * row;
      const double off = best[0], on = best[1];
      int origins = 0;  // Bit s is the best state to have left for state s.
      for (int state = 0; state < 2; ++state) {
        const double from_off = off + block[state], from_on = on + block[2 + state];
        origins |= (from_on > from_off) << state;
        best[state] = chains.labels[row] == 1 - state ? -HUGE_VAL : std::max(from_off, from_on);
      }
      path[row] = static_cast<int8_t>(origins);
    }
    int state = best[1] > best[0];
    for (int64_t row = end - 1; row >= begin; --row) {
      const int origin = (path[row] >> state) & 1;
      path[row] = static_cast<int8_t>(state);
      state = origin;
    }
  }
}
