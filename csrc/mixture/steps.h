// The inner loops of k-means and EM, in single precision.
//
// Tables lie by rows, whose lengths are multiples of kRun. Every sum is taken in one order, so
// each instruction set gives the same bits.
#pragma once

#include <cstdint>

#include "simd/dispatch.h"

namespace decursus {

inline constexpr int64_t kRun = 16;

// `out` is `left`, which has a row every `stride` numbers, times `right`.
struct Product {
  int64_t rows, inner, columns, stride;
  const float *left, *right;
  float* out;
};

// A row for each cluster, and a column for each point.
struct Scores {
  int64_t clusters, points;
  float* values;
};

DECURSUS_PER_LEVEL(void multiply(const Product& product))

// Adds each cluster's intercept to its scores, and finds each point's highest and whose it is.
DECURSUS_PER_LEVEL(void find_highest(const Scores& scores, const float* intercepts, float* highest,
                                     int32_t* labels))

// Turns scores into weighted memberships, and sums them into `shares`. Returns the weighted sum of
// the points' log-likelihoods. `highest` is overwritten.
DECURSUS_PER_LEVEL(double soften(const Scores& scores, float* highest, const float* weights,
                                 double* shares))

// The weighted mean silhouette, by distance to the centres within their span. `products` are those
// of the points with the centres, and `solved` are those times the inverse of the centres' own.
DECURSUS_PER_LEVEL(double mean_silhouette(const Scores& products, const float* solved,
                                          const float* norms, const int32_t* labels,
                                          const float* weights))

// Adds each weighted row to the row of `sums` that its label names.
DECURSUS_PER_LEVEL(void add_rows(int64_t count, int64_t width, const float* rows,
                                 const float* weights, const int32_t* labels, float* sums))

// Turns the products of the points with a new seed into their squared distances to the nearest
// seed, and returns the weighted sum of those.
DECURSUS_PER_LEVEL(double try_seed(int64_t points, float norm, const float* norms,
                                   const float* nearest, const float* weights, float* products))

}  // namespace decursus
