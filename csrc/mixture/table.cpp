#include "mixture/table.h"

#include <algorithm>
#include <cmath>

namespace decursus {
namespace {

// The most that one event gives to one cell.
constexpr double kPeak = 0.75;

// As std::lower_bound, but with no branch for the processor to guess wrong.
int64_t first_at_least(const int64_t* cells, int64_t first, int64_t count, int64_t key) {
  for (; count > 1; count -= count / 2) first += cells[first + count / 2 - 1] < key ? count / 2 : 0;
  return first + (count && cells[first] < key);
}

}  // namespace

Table tabulate(std::span<const int64_t> offsets, const int32_t* codes, const double* places,
               std::span<const int64_t> cells, int32_t types) {
  std::vector<int64_t> starts(types + 1);
  for (int32_t code = 0; code <= types; ++code) {
    starts[code] = std::ranges::lower_bound(cells, code * kKnots) - cells.begin();
  }
  Table table;
  table.columns.resize(3 * offsets.back() + 1);
  table.amounts.resize(table.columns.size());
  std::vector<double> sums(cells.size());
  int64_t used = 0;
  for (size_t row = 0; row + 1 < offsets.size(); ++row) {
    for (int64_t event = offsets[row]; event < offsets[row + 1]; ++event) {
      const auto knot = static_cast<int64_t>(places[event] + (kKnots / 2 + 0.5));
      const double off = places[event] - static_cast<double>(knot - kKnots / 2);
      const double shares[] = {(0.5 - off) * (0.5 - off) / 2, kPeak - off * off,
                               (0.5 + off) * (0.5 + off) / 2};
      const int64_t lowest = codes[event] * kKnots + knot - 1;
      const int64_t begin = starts[codes[event]], end = starts[codes[event] + 1];
      int64_t at = first_at_least(cells.data(), begin, end - begin, lowest);
      for (; at < end && cells[at] <= lowest + 2; ++at) {
        const double share = shares[cells[at] - lowest];
        table.columns[used] = static_cast<int32_t>(at);
        used += (sums[at] == 0) & (share > 0);
        sums[at] += share;
      }
    }
    const double scale = 1 / std::sqrt(static_cast<double>(offsets[row + 1] - offsets[row]));
    for (int64_t at = table.offsets.back(); at < used; ++at) {
      double& sum = sums[table.columns[at]];
      // As in a many-to-one match, more events at one time add less and less.
      table.amounts[at] = (sum > kPeak ? std::sqrt(kPeak * sum) : sum) * scale;
      sum = 0;
    }
    table.offsets.push_back(used);
  }
  table.columns.resize(used);
  table.amounts.resize(used);
  return table;
}

}  // namespace decursus
