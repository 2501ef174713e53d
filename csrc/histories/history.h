// What the flexible score reads: summaries of a feature's values so far, and their levels.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>

namespace decursus {

inline constexpr std::array<std::string_view, 10> kSummaries = {
    "now", "carried", "measured", "mean", "lowest", "highest", "change", "rise", "fall", "recency"};

// One feature of one patient. A summary is NaN until a value is known.
class History {
 public:
  // Writes each of `kSummaries`. NaN is a blank. Recency is 1 over the periods since the value
  // was last above 0, counting that one.
  void add(double now, double time, double* summaries) {
    const bool known = !std::isnan(now);
    if (known) {
      if (count_ == 0) first_ = lowest_ = highest_ = now;
      last_ = now, sum_ += now, count_ += 1, mean_ = sum_ / count_;
      lowest_ = std::min(lowest_, now), highest_ = std::max(highest_, now);
      if (now > 0) occurred_ = time;
    }
    summaries[0] = now;
    summaries[1] = last_;
    summaries[2] = known;
    summaries[3] = mean_;
    summaries[4] = lowest_;
    summaries[5] = highest_;
    summaries[6] = last_ - first_;
    summaries[7] = last_ - lowest_;
    summaries[8] = highest_ - last_;
    summaries[9] = 1 / (1 + time - occurred_);
  }

 private:
  double first_ = NAN, last_ = NAN, lowest_ = NAN, highest_ = NAN, mean_ = NAN;
  double sum_ = 0, count_ = 0, occurred_ = -HUGE_VAL;
};

inline constexpr int kLevels = 128;

// The level of a standardised value z is `kLevels / 2 + kLevelsPerUnit * asinh(z)`, rounded down,
// so levels lie closest at the centre, which is also a blank's. It is found in a table of even
// cells, each too narrow to hold two thresholds.
class Levels {
 public:
  Levels() {
    int level = 0;
    for (int cell = 0; cell < kCells; ++cell) {
      while (threshold(level + 1) <= cell / kCellsPerUnit - kReach) ++level;
      cells_[cell] = {threshold(level + 1), level};
    }
  }

  int operator()(double value, double center, double per_scale) const {
    const double standard = (value - center) * per_scale;
    const double z = std::min(std::max(std::isnan(standard) ? 0 : standard, -kReach), kReach);
    const Cell& cell = cells_[static_cast<int>((z + kReach) * kCellsPerUnit)];
    return cell.level + (z >= cell.next);
  }

 private:
  static constexpr double kLevelsPerUnit = 24, kReach = 8, kCellsPerUnit = 32;
  static constexpr int kCells = static_cast<int>(2 * kReach * kCellsPerUnit) + 1;

  // The least z of a level. A value that differs from the centre only by rounding is at it.
  static double threshold(int level) {
    return level < kLevels ? std::sinh((level - kLevels / 2 - 1e-6) / kLevelsPerUnit) : HUGE_VAL;
  }

  struct Cell {
    double next;
    int level;
  };
  std::array<Cell, kCells> cells_;
};

}  // namespace decursus
