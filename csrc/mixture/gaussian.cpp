#include "mixture/gaussian.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace decursus {
namespace {

constexpr int kFirstSteps = 4;
constexpr double kSettled = 5e-4, kEmpty = -100, kAlike = 0.9;

using Square = std::vector<double>;

// Inverts a positive definite matrix in place, and returns the logarithm of its determinant.
double invert(Square& matrix, int64_t size) {
  double log_determinant = 0;
  for (int64_t at = 0; at < size; ++at) {
    double* const row = &matrix[at * size];
    const double pivot = std::max(row[at], 1e-12);
    log_determinant += std::log(pivot);
    row[at] = 1;
    for (int64_t column = 0; column < size; ++column) row[column] /= pivot;
    for (int64_t other = 0; other < size; ++other) {
      if (other == at) continue;
      double* const changed = &matrix[other * size];
      const double factor = changed[at];
      changed[at] = 0;
      for (int64_t column = 0; column < size; ++column) changed[column] -= factor * row[column];
    }
  }
  return log_determinant;
}

// The product of each row of `a` with each of `b`, where that is symmetric.
Square products_of(const AlignedFloats& a, const AlignedFloats& b, int64_t width) {
  const int64_t size = std::ssize(a) / width;
  Square found(size * size);
  for (int64_t row = 0; row < size; ++row) {
    for (int64_t column = 0; column <= row; ++column) {
      float parts[kRun] = {};
      const float *x = &a[row * width], *y = &b[column * width];
      for (int64_t at = 0; at < width; at += kRun) {
        for (int64_t lane = 0; lane < kRun; ++lane) parts[lane] += x[at + lane] * y[at + lane];
      }
      found[row * size + column] = found[column * size + row] =
          std::accumulate(parts, parts + kRun, 0.0);
    }
  }
  return found;
}

void left_multiply(const Square& matrix, int64_t size, const AlignedFloats& rows,
                   AlignedFloats& out) {
  const std::vector<float> left(matrix.begin(), matrix.end());
  out.resize(rows.size());
  DECURSUS_DISPATCH(multiply)
  ({size, size, std::ssize(rows) / size, size, left.data(), rows.data(), out.data()});
}

// The M-step. Returns the part of the gain that depends on no point.
double maximise(const Moments& moments, int64_t width, MixtureFit& fit) {
  const auto& shares = moments.shares;
  const int64_t size = std::ssize(shares);
  std::vector<double> roots(size);
  std::ranges::transform(shares, roots.begin(), [](double share) { return std::sqrt(share); });
  Square inverse = products_of(moments.means, moments.means, width);
  for (int64_t a = 0; a < size; ++a) {
    for (int64_t b = 0; b < size; ++b) {
      inverse[a * size + b] = (a == b) - inverse[a * size + b] * roots[a] * roots[b];
    }
  }
  double gain = -0.5 * invert(inverse, size);
  for (int64_t a = 0; a < size; ++a) {
    gain -= 0.5 * (inverse[a * size + a] - 1);
    for (int64_t b = 0; b < size; ++b) inverse[a * size + b] *= roots[b] / roots[a];
  }
  left_multiply(inverse, size, moments.means, fit.slopes);
  fit.intercepts.resize(size);
  for (int64_t a = 0; a < size; ++a) {
    const float* const mean = &moments.means[a * width];
    const double own = std::inner_product(mean, mean + width, &fit.slopes[a * width], 0.f);
    fit.intercepts[a] = static_cast<float>(std::log(shares[a]) - 0.5 * own);
  }
  return gain;
}

// One start on its way.
struct Run {
  Moments moments;
  MixtureFit fit{{}, {}, {}, -HUGE_VAL, 0, 0};
  bool settled = false;
};

class Fitter {
 public:
  Fitter(const Points& points, std::span<const float> spreads, int64_t clusters)
      : points_(points),
        spreads_(spreads),
        clusters_(clusters),
        scores_(clusters * points.padded),
        highest_(points.padded) {}

  void advance(Run& run, int steps) {
    if (run.settled) return;
    const Scores scores{clusters_, points_.padded, scores_.data()};
    MixtureFit& fit = run.fit;
    fit.labels.resize(points_.padded);
    for (int step = 0; step < steps && !run.settled; ++step) {
      double gain = maximise(run.moments, points_.width, fit);
      points_.project(fit.slopes, scores.values);
      DECURSUS_DISPATCH(find_highest)
      (scores, fit.intercepts.data(), highest_.data(), fit.labels.data());
      gain += DECURSUS_DISPATCH(soften)(scores, highest_.data(), points_.weights.data(),
                                        run.moments.shares.data());
      DECURSUS_DISPATCH(multiply)
      ({clusters_, points_.count, points_.width, points_.padded, scores.values,
        points_.by_row.data(), run.moments.means.data()});
      points_.divide(run.moments);
      run.settled = gain - fit.gain < kSettled;
      fit.gain = gain;
    }
    rate(fit);
  }

  // Whether each cluster of one fit is nearly a cluster of the other.
  bool have_met(const Labels& one, const Labels& other) const {
    Square shared(clusters_ * clusters_);
    std::vector<double> rows(clusters_), columns(clusters_);
    for (int64_t at = 0; at < points_.count; ++at) {
      shared[one[at] * clusters_ + other[at]] += points_.weights[at];
    }
    for (int64_t cell = 0; cell < std::ssize(shared); ++cell) {
      rows[cell / clusters_] += shared[cell], columns[cell % clusters_] += shared[cell];
    }
    for (int64_t row = 0; row < clusters_; ++row) {
      if (rows[row] == 0) continue;
      const double* const first = &shared[row * clusters_];
      const double* const most = std::max_element(first, first + clusters_);
      if (*most < kAlike * std::max(rows[row], columns[most - first])) return false;
    }
    return true;
  }

 private:
  // Likelihood alone would set apart the few who miss one event, or halve a wide cluster. The
  // entropy of the sizes and the variance explained count against the first, and the silhouette,
  // by distance to the centres in their span, against the second.
  void rate(MixtureFit& fit) {
    const int64_t width = points_.width, padded = points_.padded;
    Moments moments = points_.moments(fit.labels, clusters_);
    AlignedFloats& centres = moments.means;  // Before Clang 16, no lambda captures a binding.
    const auto unwhiten = [&] {
      for (int64_t cluster = 0; cluster < clusters_; ++cluster) {
        for (int64_t axis = 0; axis < points_.axes; ++axis) {
          centres[cluster * width + axis] *= spreads_[axis];
        }
      }
    };
    unwhiten();
    Square inverse = products_of(centres, centres, width);
    unwhiten();
    points_.project(centres, scores_.data());
    std::vector<float> norms(clusters_);
    fit.rating = fit.gain;
    for (int64_t cluster = 0; cluster < clusters_; ++cluster) {
      double& own = inverse[cluster * (clusters_ + 1)];
      const double share = moments.shares[cluster];
      fit.rating += share * (2 * own - std::log(share)) + kEmpty * (share <= 1e-30);
      norms[cluster] = static_cast<float>(own);
      own += 1e-4;
    }
    invert(inverse, clusters_);
    left_multiply(inverse, clusters_, scores_, solved_);
    fit.silhouette =
        DECURSUS_DISPATCH(mean_silhouette)({clusters_, padded, scores_.data()}, solved_.data(),
                                           norms.data(), fit.labels.data(), points_.weights.data());
    fit.rating += 4 * fit.silhouette;
  }

  const Points& points_;
  const std::span<const float> spreads_;
  const int64_t clusters_;
  AlignedFloats scores_, highest_, solved_;
};

void rank(std::vector<Run>& runs) {
  const auto rating = [](const Run& run) {
    return std::isnan(run.fit.rating) ? -HUGE_VAL : run.fit.rating;
  };
  std::ranges::stable_sort(runs, std::greater(), rating);
}

}  // namespace

std::vector<MixtureFit> fit_mixtures(const Points& points, std::span<const float> spreads,
                                     std::span<const Labels> starts, int64_t clusters, int steps,
                                     size_t most) {
  Fitter fitter(points, spreads, clusters);
  std::vector<Run> runs, finalists;
  for (const Labels& start : starts) {
    fitter.advance(runs.emplace_back(Run{points.moments(start, clusters)}),
                   starts.size() > most ? kFirstSteps : steps);
  }
  rank(runs);
  for (Run& run : runs) {
    const auto met = [&](const Run& kept) {
      return fitter.have_met(kept.fit.labels, run.fit.labels);
    };
    if (finalists.size() < most && std::ranges::none_of(finalists, met)) {
      finalists.push_back(std::move(run));
    }
  }
  if (starts.size() > most) {
    for (Run& run : finalists) fitter.advance(run, steps);
  }
  rank(finalists);
  std::vector<MixtureFit> fits;
  for (Run& run : finalists) fits.push_back(std::move(run.fit));
  return fits;
}

Labels merge_pieces(const Points& points, const Labels& pieces, int64_t count, bool even) {
  Moments moments = points.moments(pieces, count);
  MixtureFit fit{};
  maximise(moments, points.width, fit);
  // The products of the means, in the metric of the covariance within pieces.
  Square inner = products_of(fit.slopes, moments.means, points.width);
  // For each pair, the odds that its sizes gain by being joined, squared.
  Square mixing(count * count, 1);
  auto& shares = moments.shares;
  const auto remix = [&](int64_t a, int64_t b) {
    const double joint = shares[a] + shares[b];
    mixing[a * count + b] = mixing[b * count + a] = std::exp(
        2 * (shares[a] * std::log(shares[a] / joint) + shares[b] * std::log(shares[b] / joint)));
  };
  for (int64_t a = 0; a < count && !even; ++a) {
    for (int64_t b = 0; b < a; ++b) remix(a, b);
  }
  const auto pull = [&](int64_t a, int64_t b) {
    return shares[a] * shares[b] / (shares[a] + shares[b]);
  };
  const auto widening = [&](int64_t a, int64_t b) {
    const double apart = inner[a * count + a] + inner[b * count + b] - 2 * inner[a * count + b];
    return 1 + std::max(apart, 0.0) * pull(a, b);
  };

  Labels levels(count * count), clusters(count), left(count);
  std::iota(clusters.begin(), clusters.end(), 0);
  left = clusters;
  std::vector<double> change(count);
  for (int32_t size = static_cast<int32_t>(count);; --size) {
    std::ranges::copy(clusters, levels.begin() + (size - 1) * count);
    if (size == 1) return levels;
    int32_t first = 0, second = 1;
    double least = HUGE_VAL;
    for (int32_t i = 0; i < size; ++i) {
      for (int32_t j = i + 1; j < size; ++j) {
        const double loss = widening(left[i], left[j]) * mixing[left[i] * count + left[j]];
        if (loss < least) least = loss, first = i, second = j;
      }
    }
    // The merged spread joins the covariance (Sherman-Morrison), and then the means are pooled.
    const int64_t a = left[first], b = left[second];
    const double factor = pull(a, b) / widening(a, b), part = shares[a] / (shares[a] + shares[b]);
    for (int64_t c = 0; c < count; ++c) change[c] = inner[a * count + c] - inner[b * count + c];
    for (const int64_t c : left) {
      for (int64_t d = 0; d < count; ++d) inner[c * count + d] -= factor * change[c] * change[d];
    }
    for (const int64_t c : left) {
      inner[a * count + c] = part * inner[a * count + c] + (1 - part) * inner[b * count + c];
    }
    for (const int64_t c : left) {
      inner[c * count + a] = part * inner[c * count + a] + (1 - part) * inner[c * count + b];
    }
    shares[a] += shares[b];
    left.erase(left.begin() + second);
    for (size_t at = 0; at < left.size() && !even; ++at) remix(a, left[at]);
    for (int32_t& cluster : clusters)
      cluster = cluster == second ? first : cluster - (cluster > second);
  }
}

}  // namespace decursus
