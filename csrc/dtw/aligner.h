// Runs the recurrence at the active instruction level: distances and alignments.
#pragma once

#include <span>
#include <stdexcept>
#include <vector>

#include "dtw/packed.h"

namespace decursus {

struct TooLongToAlign : std::length_error {
  using std::length_error::length_error;
};

struct Match {
  int32_t query_event, event;
};

// Of one query with several sequences. Sequence s has matches[spans[s].begin] onwards, in order.
struct Alignments {
  struct Span {
    int64_t begin, count;
  };
  std::vector<double> distances;
  std::vector<Span> spans;
  std::vector<Match> matches;

  std::span<const Match> of(size_t sequence) const {
    return std::span(matches).subspan(spans[sequence].begin, spans[sequence].count);
  }
};

class Aligner {
 public:
  Aligner(const Metric& metric, int32_t types);

  int lanes() const { return lanes_; }

  void pack(std::span<const SequenceView> sequences, Packed& packed) const {
    packed.fill(sequences, lanes_, metric_);
  }

  // Sets the pack that `distances` compares with, which must stay as it is meanwhile.
  void load(const Packed& packed);

  // One distance per lane, valid until the next call.
  const double* distances(const SequenceView& query) {
    sweep_.query = query;
    run_sweep_(sweep_);
    return distances_;
  }

  // A sequence at infinite distance has no matches.
  void align(const SequenceView& query, std::span<const SequenceView> sequences, Alignments& out);

 private:
  void backtrace(int lane, int64_t columns, std::vector<Match>& matches) const;

  const Metric metric_;
  const int lanes_;
  int64_t (*const find_windows_)(const Sweep&, Window*);
  void (*const run_sweep_)(const Sweep&);
  Sweep sweep_{};
  AlignedDoubles table_;
  std::vector<double> query_shares_;
  std::vector<Window> windows_;
  std::vector<Choices> choices_;
  std::vector<int64_t> order_;
  Packed packed_;
  double distances_[kMostLanes] = {};
};

}  // namespace decursus
