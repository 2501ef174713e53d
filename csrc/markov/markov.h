// Two-state chains, batched over patients.
//
// Each row has a block of four log weights, at `2 * previous state + state`. Before a patient's
// first row the state is 0, so that row uses only its first two.
#pragma once

#include <cstdint>
#include <string_view>

#include "simd/dispatch.h"

namespace decursus {

struct Chains {
  const double* blocks;    // rows x 4
  const int8_t* labels;    // rows: 0 or 1 fixes the state, and anything else leaves it free
  const int64_t* offsets;  // patients + 1, rising strictly
  int64_t patients;
};

struct Posterior {
  double* pairs;           // rows x 4
  double* probability;     // rows
  double* cumulative;      // rows
  double* episodes;        // rows
  double* log_likelihood;  // patients
};

// Gaussian vectors whose mean depends on the state and whose residuals are AR(1).
struct Process {
  const double* points;      // rows x dimensions
  const double* design;      // rows x terms
  const double* means;       // 2 x terms x dimensions
  const double* precisions;  // patients x dimensions: 1 / standard deviation
  const double* whitener;    // dimensions x dimensions: the correlation's inverse Cholesky factor
  const double* decays;      // steps x dimensions: the AR coefficient over each kind of step
  const double* boosts;      // steps x dimensions: 1 / sqrt(1 - decay^2)
  const double* constants;   // rows: the log of the density's normalising factor
  const int64_t* steps;      // rows: the kind of step that leads to the row
  const int64_t* offsets;    // patients + 1, rising strictly
  int64_t patients, dimensions, terms;
};

// Chains that share their blocks, and differ by a tilt on the log weight of state 1.
struct Mixture {
  const double* shares;   // chains
  const double* tilts;    // chains
  const double* weights;  // patients
  int64_t chains;
};
inline constexpr int kMostChains = 4, kScratchPerRow = 6 * kMostChains;

// Rows handled at a time: a multiple of every lane count, and small enough for the first cache.
inline constexpr int64_t kTile = 32;
inline constexpr int64_t kStride = kTile + 8;

// `scratch` holds `kStride * (6 * dimensions + terms + 4)` zeros.
DECURSUS_PER_LEVEL(void ar_blocks(const Process& process, double* scratch, double* blocks))
DECURSUS_PER_LEVEL(void forward_backward(const Chains& chains, const Posterior& out))
// Here the blocks are weights, and not their logarithms. Writes each patient's log P(labels), and
// the slope of their weighted sum in each log weight. `scratch` has room for the longest patient.
DECURSUS_PER_LEVEL(void conditional(const Chains& chains, const Mixture& mixture, double* scratch,
                                    double* log_likelihood, double* slopes))

void most_likely_path(const Chains& chains, int8_t* path);

// Writes the "sum" or "max" of a patient's values up to each row, leaving NaN aside. Returns false
// for any other summary.
bool run_through(std::string_view summary, const double* values, const int64_t* offsets,
                 int64_t patients, double* out);

}  // namespace decursus
