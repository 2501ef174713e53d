#include "mixture/points.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace decursus {
namespace {

int64_t in_runs(int64_t count) { return (count + kRun - 1) / kRun * kRun; }

float squared_norm(const float* row, int64_t axes) {
  return std::inner_product(row, row + axes, row, 0.f);
}

}  // namespace

Points::Points(int64_t n_points, int64_t n_axes, const float* rows, const float* of_rows)
    : count(n_points),
      axes(n_axes),
      padded(in_runs(count)),
      width(in_runs(axes)),
      by_row(count * width),
      by_axis(axes * padded),
      weights(padded) {
  std::copy_n(of_rows, count, weights.begin());
  for (int64_t first = 0; first < count; first += kRun) {
    const int64_t end = std::min(first + kRun, count);
    for (int64_t at = first; at < end; ++at)
      std::copy_n(rows + at * axes, axes, &by_row[at * width]);
    for (int64_t axis = 0; axis < axes; ++axis) {
      for (int64_t at = first; at < end; ++at) by_axis[axis * padded + at] = rows[at * axes + axis];
    }
  }
}

void Points::project(std::span<const float> vectors, float* out) const {
  DECURSUS_DISPATCH(multiply)
  ({std::ssize(vectors) / width, axes, padded, width, vectors.data(), by_axis.data(), out});
}

Moments Points::moments(const Labels& labels, int64_t clusters) const {
  Moments found{std::vector<double>(clusters), AlignedFloats(clusters * width)};
  for (int64_t at = 0; at < count; ++at) found.shares[labels[at]] += weights[at];
  DECURSUS_DISPATCH(add_rows)
  (count, width, by_row.data(), weights.data(), labels.data(), found.means.data());
  divide(found);
  return found;
}

void Points::divide(Moments& moments) const {
  float* row = moments.means.data();
  for (double& share : moments.shares) {
    const auto factor = static_cast<float>(1 / (share += 1e-30));
    for (const float* const end = row + width; row < end; ++row) *row *= factor;
  }
}

std::vector<int64_t> choose_seeds(const Points& points, std::span<const double> draws) {
  const int64_t padded = points.padded, width = points.width;
  AlignedFloats norms(padded), nearest(padded, 1e6f), tried(kTrials * width);
  AlignedFloats squares(kTrials * padded);
  for (int64_t axis = 0; axis < points.axes; ++axis) {
    const float* const along = &points.by_axis[axis * padded];
    for (int64_t at = 0; at < padded; ++at) norms[at] += along[at] * along[at];
  }
  std::vector<float> below(points.count);
  std::vector<int64_t> seeds;
  for (size_t first = 0; first < draws.size(); first += kTrials) {
    float total = 0;
    for (int64_t at = 0; at < points.count; ++at) {
      below[at] = total += nearest[at] * points.weights[at];
    }
    int64_t trials[kTrials];
    for (int64_t trial = 0; trial < kTrials; ++trial) {
      const auto drawn = static_cast<float>(draws[first + trial] * total);
      trials[trial] = std::lower_bound(below.begin(), below.end() - 1, drawn) - below.begin();
      std::copy_n(&points.by_row[trials[trial] * width], width, &tried[trial * width]);
    }
    points.project(tried, squares.data());
    double costs[kTrials];
    for (int64_t trial = 0; trial < kTrials; ++trial) {
      costs[trial] =
          DECURSUS_DISPATCH(try_seed)(padded, norms[trials[trial]], norms.data(), nearest.data(),
                                      points.weights.data(), &squares[trial * padded]);
    }
    const int64_t best = std::min_element(costs, costs + kTrials) - costs;
    std::copy_n(&squares[best * padded], padded, nearest.begin());
    seeds.push_back(trials[best]);
  }
  return seeds;
}

KMeans k_means(const Points& points, std::span<const int64_t> seeds, int steps) {
  const int64_t clusters = std::ssize(seeds), width = points.width;
  Moments centres{std::vector<double>(clusters), AlignedFloats(clusters * width)};
  for (int64_t cluster = 0; cluster < clusters; ++cluster) {
    std::copy_n(&points.by_row[seeds[cluster] * width], width, &centres.means[cluster * width]);
  }
  AlignedFloats scores(clusters * points.padded), highest(points.padded), intercepts(clusters);
  Labels labels(points.padded, -1), before(points.padded);
  double explained = 0;
  for (int step = 0;; ++step) {
    explained = 0;
    for (int64_t cluster = 0; cluster < clusters; ++cluster) {
      intercepts[cluster] = -0.5f * squared_norm(&centres.means[cluster * width], points.axes);
      explained -= 2 * centres.shares[cluster] * intercepts[cluster];
    }
    if (step == steps || labels == before) break;
    labels.swap(before);
    points.project(centres.means, scores.data());
    DECURSUS_DISPATCH(find_highest)
    ({clusters, points.padded, scores.data()}, intercepts.data(), highest.data(), labels.data());
    centres = points.moments(labels, clusters);
  }
  labels.resize(points.count);
  return {labels, explained};
}

}  // namespace decursus
