// Room to remember match costs by day, for queries whose events keep falling on the same days.
#pragma once

#include <span>
#include <vector>

#include "dtw/packed.h"

namespace decursus {

class Calendar {
 public:
  // Stays empty unless every time is a whole number and they repeat often enough to pay.
  void mark(std::span<const SequenceView> queries);

  // Lends the sweep blank days for its pack, if there are any and they fit in the cache.
  void lend(Sweep& sweep, int lanes);

 private:
  double first_ = 0;
  std::vector<Day> marked_;
  std::vector<Day*> by_date_;
  AlignedDoubles costs_;
};

}  // namespace decursus
