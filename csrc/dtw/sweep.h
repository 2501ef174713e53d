// What the recurrence reads and writes. Plain data only: the per-level file includes this.
#pragma once

#include <cstdint>

#include "simd/dispatch.h"

namespace decursus {

inline constexpr int64_t kNoBand = INT64_MAX;

// Made by `make_metric`.
struct Metric {
  double time_scale, drop_cost, type_weight;
  int64_t band;
  double per_time;   // 1 / time_scale
  double mismatch;   // the squared cost of two different types; infinite if that never pays
  double reach;      // no longer delay is allowed, or cheaper than two drops
  bool gap_applies;  // a longer delay could pay, so it must be forbidden cell by cell
  bool prepaid;      // see recurrence.h
};

Metric make_metric(double time_scale, double drop_cost, double max_gap, double type_weight,
                   int64_t band);

// One timed sequence. Times never fall.
struct SequenceView {
  int64_t length;
  const double* times;
  const int32_t* codes;
  // Null where event e has the one type codes[e]. Otherwise it has type codes[k] with probability
  // shares[k], for entries[e] <= k < entries[e + 1], by rising code.
  const int64_t* entries;
  const double* shares;
};

// Up to one sequence per lane, interleaved: a column holds the next event of each, or a gap.
struct Pack {
  int64_t columns;
  const double* lengths;
  const double* times;     // infinite in a gap, where nothing can match
  const double* earliest;  // per column, over the lanes
  const double* latest;    // per column, over the lanes and the columns before
  const double* labels;    // codes as doubles, to compare in the same registers
  const int32_t* codes;
  // Null where every event has one type. Otherwise column j has a row of codes and of shares for
  // each of entries[j] <= k < entries[j + 1], and a row of sums of squared shares.
  const int64_t* entries;
  const double* shares;
  const double* norms;
};

// The choices made in one cell, a bit per lane.
struct Choices {
  uint8_t match_opens;      // the match is the first of both its events
  uint8_t match_keeps_row;  // if not, its row was matched before, rather than its column
  uint8_t row_matches;      // R = M
  uint8_t column_matches;   // K = M
  uint8_t row_is_used;      // D = R
};

// The columns `begin <= j < end` that a row can match, and where its choices start.
struct Window {
  int64_t begin, end, choices;
};

// What a match across types costs between a day and the pack's columns `begin <= j < end`.
struct Day {
  int64_t begin, end;
  double* costs;  // room for a vector per column
};

struct Sweep {
  Metric metric;
  SequenceView query;
  Pack pack;
  double* table;          // 2 * (columns + 1) vectors of scratch
  double* query_shares;   // one zero per type, left as found
  Choices* choices;       // null unless an alignment is wanted
  const Window* windows;  // one per row, read only with `choices`
  double* distances;      // one per lane
  Day* const* days;       // null, or one for each whole day from the first; never with `choices`
  double first_day;
};

DECURSUS_PER_LEVEL(int dtw_lanes())
DECURSUS_PER_LEVEL(int64_t find_windows(const Sweep& sweep, Window* windows))
DECURSUS_PER_LEVEL(void run_sweep(const Sweep& sweep))

// For a prepaid metric with no band, and events of one type. The scratch holds four arrays as long
// as `other`, with a margin at each end.
inline constexpr int64_t kWavefrontMargin = 16;
DECURSUS_PER_LEVEL(double run_wavefront(const Metric& metric, const SequenceView& query,
                                        const SequenceView& other, double* scratch))

}  // namespace decursus
