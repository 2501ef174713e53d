// Ward's and the average linkage of weighted members, by chains of nearest neighbours.
#pragma once

#include <cstdint>
#include <vector>

namespace decursus {

struct Merge {
  int64_t first, second;  // any member of each cluster
  double height;
};

// Overwrites the condensed distances. The merges are in the order in which they were found.
std::vector<Merge> weighted_linkage(double* distances, std::vector<double> weights, bool ward);

}  // namespace decursus
