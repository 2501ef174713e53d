// The paper's HierAsTiSeq: merge the two closest sequences and replace them by their average.
#pragma once

#include <span>
#include <vector>

#include "dtw/mean.h"

namespace decursus {

class Hierarchy {
 public:
  // Works in place on the sequences' condensed distance matrix. Both must outlive it.
  Hierarchy(const Metric& metric, const Sequences& sequences, std::span<const double> weights,
            double* distances, int averaging_steps);

  int64_t remaining() const { return std::ssize(alive_); }

  // Merges once and writes a row of SciPy's linkage matrix.
  void merge(double* row);

 private:
  // A cluster stays in the slot of one of its members.
  struct Slot {
    SequenceView sequence;
    Sequences average;
    double weight;
    int64_t node, leaves;
    // Among the later slots. Where `nearest` is -1, `gap` is only a lower bound.
    int64_t nearest;
    double gap;
    int64_t group;
  };
  struct Group {
    Packed packed;
    std::vector<int64_t> slots;
  };

  double& between(int64_t a, int64_t b);
  void find_nearest(int64_t slot);
  int64_t closest_slot();
  void pack(Group& group);
  void regroup();
  void leave_group(int64_t slot);
  void measure_from(int64_t slot);

  double* const distances_;
  const int averaging_steps_;
  Aligner aligner_;
  Averager averager_;
  std::vector<Slot> slots_;
  std::vector<int64_t> alive_;
  std::vector<Group> groups_;
  int64_t grouped_at_ = 0;
};

}  // namespace decursus
