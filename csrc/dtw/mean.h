// The paper's averaging step (TSR): each event becomes the mean of the events matched to it.
#pragma once

#include <span>
#include <vector>

#include "dtw/aligner.h"

namespace decursus {

class Averager {
 public:
  Averager(const Metric& metric, int32_t types);

  // Refines `start` up to `steps` times. An event stays if some member matches it and those that
  // do hold at least `least_support` of the weight. Times that cross are pooled, never re-sorted.
  Sequences average(const SequenceView& start, std::span<const SequenceView> members,
                    std::span<const double> weights, int steps, double least_support);

 private:
  Sequences step(const SequenceView& current, std::span<const SequenceView> members,
                 std::span<const double> weights, double least_support);

  struct Matched {
    int32_t member, event;
  };
  const int32_t types_;
  Aligner aligner_;
  Alignments alignments_;
  std::vector<std::vector<Matched>> matched_;
  std::vector<double> type_weights_, time_weights_;
};

}  // namespace decursus
