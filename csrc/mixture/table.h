// Tabulates how much each record has of each event type near each of some times.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace decursus {

// A cell is `code * kKnots + knot`, and knot `kKnots / 2` lies at place 0.
inline constexpr int64_t kKnots = int64_t{1} << 30;

// Compressed rows, whose columns are places among the cells, in no particular order.
struct Table {
  std::vector<int64_t> offsets{0};
  std::vector<int32_t> columns;
  std::vector<double> amounts;
};

// Shares each event among its three nearest knots by a B-spline, and scales rows like a cosine.
// `places` are times in knots, and `cells` rise.
Table tabulate(std::span<const int64_t> offsets, const int32_t* codes, const double* places,
               std::span<const int64_t> cells, int32_t types);

}  // namespace decursus
