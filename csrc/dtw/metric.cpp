#include <cmath>

#include "dtw/sweep.h"

namespace decursus {

Metric make_metric(double time_scale, double drop_cost, double max_gap, double type_weight,
                   int64_t band) {
  // The margin keeps rounding from letting a match beyond the reach tie with two drops.
  const double paying = 2 * drop_cost * time_scale * (1 + 1e-6);
  const bool gap_applies = max_gap < paying;
  // Larger refunds would swamp the digits of the match costs.
  const bool prepaid = drop_cost <= 1e3;
  const double reach = max_gap < paying ? max_gap : paying;
  const double mismatch = type_weight < 2 * drop_cost * drop_cost ? 2 * type_weight : HUGE_VAL;
  return {time_scale, drop_cost, type_weight, band,   1 / time_scale,
          mismatch,   reach,     gap_applies, prepaid};
}

}  // namespace decursus
