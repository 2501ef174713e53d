// The drop-DTW recurrence, for one cell in each lane:
//
//   M       = C[i][j] + min(D[i-1][j-1], R[i][j-1], K[i-1][j])    i matches j
//   R[i][j] = min(M, R[i][j-1] + drop)                            row i has a match
//   K[i][j] = min(M, K[i-1][j] + drop)                            column j has a match
//   D[i][j] = min(R[i][j], D[i-1][j] + drop)
//
// It is normally run "prepaid": every event is charged its drop in advance, and refunded when it
// is first matched. A cell where nothing can match then changes nothing, so skipping it gives the
// same bits whichever sequences share the lanes.
//
// Only *_kernel.cpp files include this.
#pragma once

#include <cfloat>
#include <cmath>

#include "dtw/sweep.h"
#include "simd/lanes.h"

namespace decursus::DECURSUS_LEVEL {

inline constexpr double kInfinity = HUGE_VAL;

// D and K of the last row that passed a column.
struct Column {
  Lanes best, kept;
};

// A row on its way from left to right.
template <bool kPrepaid>
struct Row {
  Lanes drop, diagonal, kept = splat(kInfinity);

  Lanes dropped(Lanes cost) const { return kPrepaid ? cost : cost + drop; }
  Lanes refunded(Lanes cost) const { return kPrepaid ? difference(cost, drop) : cost; }

  // The compiler leaves out the choices where the caller ignores them.
  Choices pass(Column& column, Lanes cost) {
    const Lanes opening = refunded(diagonal), left = kept;
    const Column above = column;
    const Lanes match = refunded(cost) + lesser(lesser(opening, above.kept), left);
    diagonal = above.best;
    kept = lesser(match, dropped(left));
    column = {lesser(kept, dropped(above.best)), lesser(match, dropped(above.kept))};
    return {at_most(opening, lesser(left, above.kept)), at_most(left, above.kept),
            at_most(match, dropped(left)), at_most(match, dropped(above.kept)),
            at_most(kept, dropped(above.best))};
  }
};

// The distance, from a prepaid D and the number of events in both sequences.
inline Lanes settled(Lanes best, Lanes events, double drop_cost) {
  const Lanes charged = events * drop_cost, distance = charged + best;
  // What is left when the refunds cancel the charge is rounding, not distance.
  return distance > charged * events * DBL_EPSILON ? distance : Lanes{};
}

// Moves a window on to the columns that the query's rows `first` to `last` can match.
inline void advance(Window& window, const Sweep& sweep, int64_t first, int64_t last) {
  const Pack& pack = sweep.pack;
  const double from = sweep.query.times[first], to = sweep.query.times[last];
  const double reach = sweep.metric.reach;
  const int64_t band = sweep.metric.band;
  while (window.begin < pack.columns &&
         (from - pack.latest[window.begin] > reach || first - window.begin > band)) {
    ++window.begin;
  }
  if (window.end < window.begin) window.end = window.begin;
  while (window.end < pack.columns && pack.earliest[window.end] - to <= reach &&
         window.end - last <= band) {
    ++window.end;
  }
}

}  // namespace decursus::DECURSUS_LEVEL
