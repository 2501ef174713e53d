// Interleaves a few sequences, one per lane.
#pragma once

#include <span>
#include <vector>

#include "dtw/sequences.h"
#include "simd/aligned.h"

namespace decursus {

inline constexpr int kMostLanes = 8;

class Packed {
 public:
  // Lanes beyond the sequences given are left empty.
  void fill(std::span<const SequenceView> sequences, int lanes, const Metric& metric);
  Pack view() const;
  std::span<const SequenceView> sequences() const { return sequences_; }
  int32_t event_at(int64_t column, size_t lane) const { return events_[column * lanes_ + lane]; }

 private:
  static constexpr int32_t kGap = -1;

  void stagger(std::span<const SequenceView> sequences, double reach);
  void fill_mixtures(std::span<const SequenceView> sequences);
  void fill_masses(std::span<const SequenceView> sequences, const Metric& metric);

  int lanes_ = 1;
  double lengths_[kMostLanes] = {}, total_masses_[kMostLanes] = {};
  std::vector<SequenceView> sequences_;
  std::vector<int32_t> events_;
  AlignedDoubles times_, labels_, shares_, norms_, masses_;
  std::vector<double> earliest_, latest_;
  std::vector<int32_t> codes_;
  std::vector<int64_t> entries_;
};

}  // namespace decursus
