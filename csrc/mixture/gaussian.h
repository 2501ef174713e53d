// A mixture of Gaussians that share one covariance, on whitened points.
//
// The points have mean 0, and their covariance plus a ridge is the identity. The covariance within
// clusters is then the identity less that between them, so a step inverts only a k by k matrix.
#pragma once

#include "mixture/points.h"

namespace decursus {

// A point's score for a cluster is its product with a row of `slopes`, plus an intercept.
struct MixtureFit {
  AlignedFloats slopes, intercepts;
  Labels labels;
  double gain;  // log-likelihood per unit of weight, over that of a single cluster
  double silhouette, rating;
};

// Runs EM from each start, and returns the `most` best fits that differ, by falling rating.
// `spreads` undo the whitening of each axis.
std::vector<MixtureFit> fit_mixtures(const Points& points, std::span<const float> spreads,
                                     std::span<const Labels> starts, int64_t clusters, int steps,
                                     size_t most);

// Joins pieces, each time the two that lose the least likelihood. With `even`, the entropy that
// the sizes lose is charged too. Returns each piece's cluster where 1, 2, ... clusters are left.
Labels merge_pieces(const Points& points, const Labels& pieces, int64_t count, bool even);

}  // namespace decursus
