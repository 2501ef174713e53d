// The drop-DTW recurrence, for one query against a pack of sequences:
//
//   M       = C[i][j] + min(D[i-1][j-1], R[i][j-1], K[i-1][j])    i matches j
//   R[i][j] = min(M, R[i][j-1] + drop)                            row i has a match
//   K[i][j] = min(M, K[i-1][j] + drop)                            column j has a match
//   D[i][j] = min(R[i][j], D[i-1][j] + drop)
//
// It is normally run "prepaid": every event is charged its drop in advance, and refunded when it
// is first matched. A cell where nothing can match then changes nothing, so skipping it gives the
// same bits whichever sequences share the pack.
#include "dtw/sweep.h"

#include <cfloat>
#include <cmath>

#include "simd/lanes.h"

namespace decursus::DECURSUS_LEVEL {
namespace {

constexpr double kInfinity = HUGE_VAL;
// Above this, refunds would swamp the digits of the match costs.
constexpr double kLargestPrepaidDrop = 1e3;

// The longest delay at which a match is allowed and can be cheaper than two drops.
double reach_of(const Metric& metric) {
  const double paying = 2 * metric.drop_cost * metric.time_scale;
  return metric.max_gap < paying ? metric.max_gap : paying;
}

// Moves a window on from the row before.
inline void advance(Window& window, const Sweep& sweep, int64_t row, double reach) {
  const Pack& pack = sweep.pack;
  const double time = sweep.query.times[row];
  const int64_t band = sweep.metric.band;
  while (window.begin < pack.columns &&
         (time - pack.latest[window.begin] > reach || row - window.begin > band)) {
    ++window.begin;
  }
  if (window.end < window.begin) window.end = window.begin;
  while (window.end < pack.columns && pack.earliest[window.end] - time <= reach &&
         window.end - row <= band) {
    ++window.end;
  }
}

// The three ways to price a match of the query's current event, given the scaled delay.

// Both events have one type.
struct OneTypeCost {
  const double* labels;
  Lanes label, mismatch;
  OneTypeCost(const Sweep& sweep, int64_t row)
      : labels(sweep.pack.labels),
        label(splat(sweep.query.codes[row])),
        mismatch(splat(2 * sweep.metric.type_weight)) {}
  Lanes operator()(int64_t column, Lanes delay) const {
    return root(delay * delay + (load(labels + column * kLanes) == label ? Lanes{} : mismatch));
  }
};

// The same, where a match across types costs nothing extra or never pays: no square root.
struct DelayCost : OneTypeCost {
  DelayCost(const Sweep& sweep, int64_t row) : OneTypeCost(sweep, row) {
    mismatch = splat(sweep.metric.type_weight == 0 ? 0 : kInfinity);
  }
  Lanes operator()(int64_t column, Lanes delay) const {
    return load(labels + column * kLanes) == label ? delay : delay + mismatch;
  }
};

// Either event is a distribution. The query's is spread over `query_shares` for its row, so
// a match looks up one number per type of the other event.
struct MixtureCost {
  const Pack pack;
  double* const query_shares;
  const int32_t *first, *last;
  Lanes norm, weight;
  MixtureCost(const Sweep& sweep, int64_t row)
      : pack(sweep.pack), query_shares(sweep.query_shares), weight(splat(sweep.metric.type_weight)) {
    const SequenceView& query = sweep.query;
    first = query.codes + (query.entries ? query.entries[row] : row);
    last = query.codes + (query.entries ? query.entries[row + 1] : row + 1);
    double squares = 0;
    for (const int32_t* code = first; code < last; ++code) {
      const double share = query.entries ? query.shares[code - query.codes] : 1;
      query_shares[*code] = share;
      squares += share * share;
    }
    norm = splat(squares);
  }
  ~MixtureCost() {
    for (const int32_t* code = first; code < last; ++code) query_shares[*code] = 0;
  }
  Lanes operator()(int64_t column, Lanes delay) const {
    Lanes overlap{}, other = splat(1);
    if (pack.entries) {
      for (int64_t k = pack.entries[column]; k < pack.entries[column + 1]; ++k) {
        overlap += gather(query_shares, pack.codes + k * kLanes) * load(pack.shares + k * kLanes);
      }
      other = load(pack.norms + column * kLanes);
    } else {
      overlap = gather(query_shares, pack.codes + column * kLanes);
    }
    return root(delay * delay + weight * magnitude((norm + other) - (overlap + overlap)));
  }
};

template <class Cost, bool kPrepaid, bool kTraced>
void recur(const Sweep& sweep) {
  const Pack pack = sweep.pack;
  const int64_t rows = sweep.query.length;
  const double drop_cost = sweep.metric.drop_cost, reach = reach_of(sweep.metric);
  const Lanes drop = splat(drop_cost), never = splat(kInfinity), reaches = splat(reach);
  const Lanes per_time = splat(1 / sweep.metric.time_scale);
  const auto dropped = [drop](Lanes cost) { return kPrepaid ? cost : cost + drop; };
  const auto refunded = [drop](Lanes cost) { return kPrepaid ? cost - drop : cost; };
  // One row of D and of K, interleaved. Column -1 is the empty prefix.
  double* const table = sweep.table + 2 * kLanes;
  const auto best_at = [table](int64_t column) { return table + 2 * column * kLanes; };
  const auto kept_at = [table](int64_t column) { return table + (2 * column + 1) * kLanes; };
  // Drops that are finite and not prepaid accumulate outside the window too.
  const bool every_cell = !kPrepaid && drop_cost < kInfinity;

  int64_t ready = 0;
  const auto prepare_up_to = [&](int64_t end) {
    for (; ready < end; ++ready) {
      store(best_at(ready), dropped(load(best_at(ready - 1))));
      store(kept_at(ready), never);
    }
  };
  store(best_at(-1), Lanes{});
  if (rows == 0) prepare_up_to(pack.columns);

  Window window{};
  int64_t begin = 0;
  for (int64_t row = 0; row < rows; ++row) {
    if constexpr (kTraced) {
      window = sweep.windows[row];
    } else {
      advance(window, sweep, row, reach);
    }
    begin = every_cell ? 0 : window.begin;
    const int64_t end = every_cell ? pack.columns : window.end;
    prepare_up_to(end);
    const Cost cost_at(sweep, row);
    const Lanes time = splat(sweep.query.times[row]);
    Choices* const choices = sweep.choices;
    Lanes diagonal = load(best_at(begin - 1)), row_kept = never;
    if constexpr (!kPrepaid) store(best_at(begin - 1), dropped(diagonal));

    for (int64_t column = begin; column < end; ++column) {
      const bool inside = kPrepaid || (window.begin <= column && column < window.end);
      const Lanes delay = magnitude(time - load(pack.times + column * kLanes));
      Lanes cost = inside ? cost_at(column, delay * per_time) : never;
      cost = refunded(delay <= reaches ? cost : never);

      const Lanes above = load(best_at(column)), column_kept = load(kept_at(column));
      const Lanes opening = refunded(diagonal);
      // Grouped so that each cell waits for only two operations of the cell before.
      const Lanes from_above = cost + lesser(opening, column_kept), from_left = cost + row_kept;
      const Lanes match = lesser(from_above, from_left);
      const Lanes next_row_kept = lesser(lesser(from_above, dropped(row_kept)), from_left);
      store(kept_at(column), lesser(match, dropped(column_kept)));
      store(best_at(column), lesser(next_row_kept, dropped(above)));
      if constexpr (kTraced) {
        if (inside) {
          choices[window.choices + column - window.begin] = {
              at_most(opening, lesser(row_kept, column_kept)), at_most(row_kept, column_kept),
              at_most(match, dropped(row_kept)), at_most(match, dropped(column_kept)),
              at_most(next_row_kept, dropped(above))};
        }
      }
      row_kept = next_row_kept;
      diagonal = above;
    }
  }

  for (int lane = 0; lane < kLanes; ++lane) {
    const int64_t last = pack.lengths[lane] - 1;
    if constexpr (kPrepaid) {
      const double events = static_cast<double>(rows + last + 1), charged = events * drop_cost;
      const double distance = charged + best_at(ready - 1)[lane];
      // What is left when the refunds cancel the charge is rounding, not distance.
      sweep.distances[lane] = distance > charged * events * DBL_EPSILON ? distance : 0;
    } else {
      sweep.distances[lane] = begin - 1 <= last && last < ready ? best_at(last)[lane] : kInfinity;
    }
  }
}

template <class Cost>
void recur_with(const Sweep& sweep) {
  if (sweep.metric.drop_cost <= kLargestPrepaidDrop) {
    sweep.choices ? recur<Cost, true, true>(sweep) : recur<Cost, true, false>(sweep);
  } else {
    sweep.choices ? recur<Cost, false, true>(sweep) : recur<Cost, false, false>(sweep);
  }
}

}  // namespace

int dtw_lanes() { return kLanes; }

int64_t find_windows(const Sweep& sweep, Window* windows) {
  const double reach = reach_of(sweep.metric);
  Window window{};
  for (int64_t row = 0; row < sweep.query.length; ++row) {
    advance(window, sweep, row, reach);
    windows[row] = window;
    window.choices += window.end - window.begin;
  }
  return window.choices;
}

void run_sweep(const Sweep& sweep) {
  const double weight = sweep.metric.type_weight, drop = sweep.metric.drop_cost;
  if (sweep.query.entries || sweep.pack.entries) {
    recur_with<MixtureCost>(sweep);
  } else if (weight == 0 || weight >= 2 * drop * drop) {
    recur_with<DelayCost>(sweep);
  } else {
    recur_with<OneTypeCost>(sweep);
  }
}

}  // namespace decursus::DECURSUS_LEVEL
