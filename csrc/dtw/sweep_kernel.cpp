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
#include <cfloat>
#include <cmath>

#include "dtw/sweep.h"
#include "simd/lanes.h"

namespace decursus::DECURSUS_LEVEL {
namespace {

constexpr double kInfinity = HUGE_VAL;

// Moves a window on from the row before.
inline void advance(Window& window, const Sweep& sweep, int64_t row) {
  const Pack& pack = sweep.pack;
  const double time = sweep.query.times[row], reach = sweep.metric.reach;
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

// The same, where a match across types never pays: no square root.
struct SameTypeCost : OneTypeCost {
  using OneTypeCost::OneTypeCost;
  Lanes operator()(int64_t column, Lanes delay) const {
    return load(labels + column * kLanes) == label ? magnitude(delay) : splat(kInfinity);
  }
};

// Either event is a distribution. A match looks up, for each type of the pack's event, its share
// in the query's: in registers where that has up to two types, and otherwise in `query_shares`.
template <bool kMixedPack>
struct MixtureCost {
  const Pack pack;
  double* const query_shares;
  const int32_t *first, *last;
  Lanes norm, weight, first_label, first_share, last_label, last_share;
  MixtureCost(const Sweep& sweep, int64_t row)
      : pack(sweep.pack),
        query_shares(sweep.query_shares),
        weight(splat(sweep.metric.type_weight)) {
    const SequenceView& query = sweep.query;
    first = query.codes + (query.entries ? query.entries[row] : row);
    last = query.codes + (query.entries ? query.entries[row + 1] : row + 1) - 1;
    double squares = 0;
    for (const int32_t* code = first; code <= last; ++code) {
      const double share = query.entries ? query.shares[code - query.codes] : 1;
      query_shares[*code] = share;
      squares += share * share;
    }
    norm = splat(squares);
    first_label = splat(*first), first_share = splat(query_shares[*first]);
    last_label = splat(*last), last_share = splat(query_shares[*last]);
  }
  ~MixtureCost() {
    for (const int32_t* code = first; code <= last; ++code) query_shares[*code] = 0;
  }
  Lanes share_of(int64_t entry) const {
    if (last - first > 1) return gather(query_shares, pack.codes + entry * kLanes);
    const Lanes labels = load(pack.labels + entry * kLanes);
    return labels == first_label ? first_share : labels == last_label ? last_share : Lanes{};
  }
  Lanes operator()(int64_t column, Lanes delay) const {
    Lanes overlap{}, other = splat(1);
    if constexpr (kMixedPack) {
      for (int64_t entry = pack.entries[column]; entry < pack.entries[column + 1]; ++entry) {
        overlap += share_of(entry) * load(pack.shares + entry * kLanes);
      }
      other = load(pack.norms + column * kLanes);
    } else {
      overlap = share_of(column);
    }
    return root(delay * delay + weight * magnitude((norm + other) - (overlap + overlap)));
  }
};

template <class Cost, bool kPrepaid, bool kGap, bool kTraced>
void recur(const Sweep& sweep) {
  const Pack pack = sweep.pack;
  const int64_t rows = sweep.query.length;
  const double drop_cost = sweep.metric.drop_cost;
  const Lanes drop = splat(drop_cost), never = splat(kInfinity),
              reaches = splat(sweep.metric.reach);
  const Lanes per_time = splat(sweep.metric.per_time);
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
      advance(window, sweep, row);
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
      const Lanes delay = time - load(pack.times + column * kLanes);
      Lanes cost = inside ? cost_at(column, delay * per_time) : never;
      if constexpr (kGap) cost = magnitude(delay) <= reaches ? cost : never;
      cost = refunded(cost);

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

  if constexpr (kPrepaid) {
    const Lanes events = load(pack.lengths) + static_cast<double>(rows), charged = events * drop;
    const Lanes distances = charged + load(best_at(ready - 1));
    // What is left when the refunds cancel the charge is rounding, not distance.
    store(sweep.distances, distances > charged * events * DBL_EPSILON ? distances : Lanes{});
  } else {
    for (int lane = 0; lane < kLanes; ++lane) {
      const int64_t last = static_cast<int64_t>(pack.lengths[lane]) - 1;
      sweep.distances[lane] = begin - 1 <= last && last < ready ? best_at(last)[lane] : kInfinity;
    }
  }
}

template <class Cost, bool kTraced>
void recur_as(const Sweep& sweep) {
  if (!sweep.metric.prepaid) return recur<Cost, false, true, kTraced>(sweep);
  if (sweep.metric.gap_applies) return recur<Cost, true, true, kTraced>(sweep);
  recur<Cost, true, false, kTraced>(sweep);
}

template <class Cost>
void recur_with(const Sweep& sweep) {
  sweep.choices ? recur_as<Cost, true>(sweep) : recur_as<Cost, false>(sweep);
}

}  // namespace

int dtw_lanes() { return kLanes; }

int64_t find_windows(const Sweep& sweep, Window* windows) {
  Window window{};
  for (int64_t row = 0; row < sweep.query.length; ++row) {
    advance(window, sweep, row);
    windows[row] = window;
    window.choices += window.end - window.begin;
  }
  return window.choices;
}

void run_sweep(const Sweep& sweep) {
  const double weight = sweep.metric.type_weight, drop = sweep.metric.drop_cost;
  if (sweep.pack.entries) {
    recur_with<MixtureCost<true>>(sweep);
  } else if (sweep.query.entries) {
    recur_with<MixtureCost<false>>(sweep);
  } else if (weight >= 2 * drop * drop) {
    recur_with<SameTypeCost>(sweep);
  } else {
    recur_with<OneTypeCost>(sweep);
  }
}

}  // namespace decursus::DECURSUS_LEVEL
