// Runs the recurrence at the active instruction level: distances and alignments.
#pragma once

#include <span>
#include <stdexcept>
#include <vector>

#include "dtw/calendar.h"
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
  Aligner(const Aligner&) = delete;  // the sweep points into it

  int lanes() const { return lanes_; }

  void pack(std::span<const SequenceView> sequences, Packed& packed) const {
    packed.fill(sequences, lanes_, metric_);
  }

  // Names the only queries that `distances` will get, so that they can share work.
  void expect(std::span<const SequenceView> queries);

  // Sets the pack that `distances` compares with, which must stay as it is meanwhile.
  void load(const Packed& packed);

  // One distance per lane from `first` on, valid until the next call.
  const double* distances(const SequenceView& query, size_t first = 0) {
    // Where most lanes would idle, it is faster to spread each pair over all of them.
    const auto rows = static_cast<double>(query.length);
    if (wavefront_steps_ * (rows + lanes_) <
            rows * static_cast<double>(sweep_.pack.columns * lanes_) &&
        !query.entries) {
      return by_wavefront(query, first);
    }
    sweep_.query = query;
    run_sweep_(sweep_);
    return distances_;
  }

  // A sequence at infinite distance has no matches.
  void align(const SequenceView& query, std::span<const SequenceView> sequences, Alignments& out);

 private:
  const double* by_wavefront(const SequenceView& query, size_t first);
  void backtrace(int lane, int64_t columns, std::vector<Match>& matches) const;

  const Metric metric_;
  const int lanes_;
  int64_t (*const find_windows_)(const Sweep&, Window*);
  void (*const run_sweep_)(const Sweep&);
  Sweep sweep_{};
  std::span<const SequenceView> loaded_;
  double wavefront_steps_ = 0;  // for as many rows as there are lanes
  Calendar calendar_;
  AlignedDoubles table_;
  std::vector<double> query_shares_, diagonal_;
  std::vector<Window> windows_;
  std::vector<Choices> choices_;
  std::vector<int64_t> order_;
  Packed packed_;
  double distances_[kMostLanes] = {};
};

}  // namespace decursus
