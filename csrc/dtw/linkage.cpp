#include "dtw/linkage.h"

#include <cmath>
#include <numeric>

#include "dtw/matrix.h"

namespace decursus {

std::vector<Merge> weighted_linkage(double* distances, std::vector<double> weights, bool ward) {
  const int64_t count = std::ssize(weights);
  const auto between = [&](int64_t a, int64_t b) -> double& {
    return distances[condensed_index(count, a, b)];
  };
  for (int64_t a = 0; ward && a < count; ++a) {
    for (int64_t b = a + 1; b < count; ++b) {
      double& distance = between(a, b);
      distance *= distance * 2 * weights[a] * weights[b] / (weights[a] + weights[b]);
    }
  }
  std::vector<int64_t> alive(count), chain;
  std::iota(alive.begin(), alive.end(), 0);
  std::vector<Merge> merges;
  while (alive.size() > 1) {
    if (chain.empty()) chain.push_back(alive[0]);
    const int64_t a = chain.back();
    // Going back wins a tie, or the chain could run in a circle.
    const int64_t back = chain.size() > 1 ? chain.end()[-2] : -1;
    int64_t b = back >= 0 ? back : alive[alive[0] == a];
    double height = between(a, b);
    for (const int64_t other : alive) {
      if (other != a && between(a, other) < height) height = between(a, b = other);
    }
    if (b != back) {
      chain.push_back(b);
      continue;
    }
    chain.resize(chain.size() - 2);
    std::erase(alive, a);
    // Rounding can bring a merged cluster nearer than its parts, and so into a chain twice.
    const auto stale = [&](int64_t member) { return member == a || member == b; };
    chain.erase(std::ranges::find_if(chain, stale), chain.end());
    for (const int64_t other : alive) {
      if (other == b) continue;
      // The update of Lance and Williams.
      const double extra = ward ? weights[other] : 0;
      double& distance = between(b, other);
      distance = ((weights[a] + extra) * between(a, other) + (weights[b] + extra) * distance -
                  extra * height) /
                 (weights[a] + weights[b] + extra);
    }
    weights[b] += weights[a];
    merges.push_back({a, b, ward ? std::sqrt(std::max(height, 0.)) : height});
  }
  return merges;
}

}  // namespace decursus
