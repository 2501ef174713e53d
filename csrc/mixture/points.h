// Weighted points, and k-means on them.
#pragma once

#include <span>
#include <vector>

#include "mixture/steps.h"
#include "simd/aligned.h"

namespace decursus {

using Labels = std::vector<int32_t>;

// Each cluster's share of the weight, and its mean as a row of `Points::width` numbers.
struct Moments {
  std::vector<double> shares;
  AlignedFloats means;
};

// The points lie once by row and once by axis, for the two products of a step. Padding is 0.
struct Points {
  // The weights add up to 1.
  Points(int64_t count, int64_t axes, const float* rows, const float* weights);

  // Writes the product of each of some rows of `width` numbers with each point.
  void project(std::span<const float> vectors, float* out) const;
  Moments moments(const Labels& labels, int64_t clusters) const;
  // Turns sums into means.
  void divide(Moments& moments) const;

  int64_t count, axes, padded, width;
  AlignedFloats by_row, by_axis, weights;
};

// Greedy k-means++. Each seed is the best of kTrials points, chosen by as many draws from 0 to 1.
inline constexpr int64_t kTrials = 3;
std::vector<int64_t> choose_seeds(const Points& points, std::span<const double> draws);

struct KMeans {
  Labels labels;
  double explained;  // the weighted sum of the centres' squared norms
};

// Lloyd's steps from some of the points, until nothing moves.
KMeans k_means(const Points& points, std::span<const int64_t> seeds, int steps);

}  // namespace decursus
