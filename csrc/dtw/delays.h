// The delays from which the default time scale is taken.
#pragma once

#include <span>
#include <vector>

#include "dtw/sequences.h"

namespace decursus {

struct Delays {
  std::vector<double> delays;
  std::vector<int64_t> pairs;  // of each delay
};

// For each pair of sequences and both ways, the delays other than 0 from an event to the other's
// nearest of its type. A sequence of over `most` events is looked up by evenly spaced ones.
Delays delays_to_nearest(const Sequences& sequences, std::span<const int64_t> pairs, int64_t most);

}  // namespace decursus
