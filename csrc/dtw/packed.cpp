#include "dtw/packed.h"

#include <algorithm>
#include <cmath>

namespace decursus {

void Packed::fill(std::span<const SequenceView> sequences, int lanes) {
  std::fill_n(lengths_, kMostLanes, 0);
  bool mixed = false;
  for (size_t lane = 0; lane < sequences.size(); ++lane) {
    lengths_[lane] = sequences[lane].length;
    mixed |= sequences[lane].entries != nullptr;
  }
  const int64_t columns = *std::max_element(lengths_, lengths_ + kMostLanes);
  times_.assign(columns * lanes, HUGE_VAL);
  earliest_.assign(columns, HUGE_VAL);
  latest_.assign(columns, -HUGE_VAL);
  for (size_t lane = 0; lane < sequences.size(); ++lane) {
    for (int64_t column = 0; column < lengths_[lane]; ++column) {
      const double time = times_[column * lanes + lane] = sequences[lane].times[column];
      earliest_[column] = std::min(earliest_[column], time);
      latest_[column] = std::max(latest_[column], time);
    }
  }
  for (int64_t column = 1; column < columns; ++column) {
    latest_[column] = std::max(latest_[column], latest_[column - 1]);
  }

  if (mixed) return fill_mixtures(sequences, lanes);
  entries_.clear();
  codes_.assign(columns * lanes, 0);
  for (size_t lane = 0; lane < sequences.size(); ++lane) {
    for (int64_t column = 0; column < lengths_[lane]; ++column) {
      codes_[column * lanes + lane] = sequences[lane].codes[column];
    }
  }
  labels_.assign(codes_.begin(), codes_.end());
}

void Packed::fill_mixtures(std::span<const SequenceView> sequences, int lanes) {
  const size_t columns = earliest_.size();
  entries_.assign(columns + 1, 0);
  for (size_t column = 0; column < columns; ++column) {
    int64_t widest = 1;
    for (const SequenceView& sequence : sequences) {
      if (sequence.entries && static_cast<int64_t>(column) < sequence.length) {
        widest = std::max(widest, sequence.entries[column + 1] - sequence.entries[column]);
      }
    }
    entries_[column + 1] = entries_[column] + widest;
  }
  codes_.assign(entries_.back() * lanes, 0);
  shares_.assign(entries_.back() * lanes, 0);
  norms_.assign(columns * lanes, 0);
  for (size_t lane = 0; lane < sequences.size(); ++lane) {
    for (int64_t column = 0; column < lengths_[lane]; ++column) {
      int64_t at = entries_[column] * lanes + lane;
      for_each_type(sequences[lane], column, [&](int32_t code, double share) {
        codes_[at] = code;
        shares_[at] = share;
        norms_[column * lanes + lane] += share * share;
        at += lanes;
      });
    }
  }
}

Pack Packed::view() const {
  return {static_cast<int64_t>(earliest_.size()),
          lengths_,
          times_.data(),
          earliest_.data(),
          latest_.data(),
          labels_.data(),
          codes_.data(),
          entries_.empty() ? nullptr : entries_.data(),
          shares_.data(),
          norms_.data()};
}

}  // namespace decursus
