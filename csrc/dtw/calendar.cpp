#include "dtw/calendar.h"

#include <algorithm>
#include <cmath>

namespace decursus {
namespace {
constexpr size_t kFewestEventsPerDay = 4, kMostDatesPerEvent = 8;
constexpr size_t kMostCosts = 1 << 20;  // beyond the caches, a root is faster than a load
}  // namespace

void Calendar::mark(std::span<const SequenceView> queries) {
  marked_.clear();
  first_ = HUGE_VAL;
  double last = -HUGE_VAL;
  size_t events = 0;
  for (const SequenceView& query : queries) {
    for (const double time : std::span(query.times, query.length)) {
      if (time != std::floor(time)) return;
      first_ = std::min(first_, time), last = std::max(last, time);
    }
    events += query.length;
  }
  if (events == 0 || last - first_ > static_cast<double>(events * kMostDatesPerEvent)) return;

  marked_.reserve(events / kFewestEventsPerDay);
  by_date_.assign(static_cast<size_t>(last - first_) + 1, nullptr);
  for (const SequenceView& query : queries) {
    for (const double time : std::span(query.times, query.length)) {
      Day*& day = by_date_[static_cast<size_t>(time - first_)];
      if (day) continue;
      if (marked_.size() == events / kFewestEventsPerDay) return marked_.clear();
      day = &marked_.emplace_back();
    }
  }
}

void Calendar::lend(Sweep& sweep, int lanes) {
  const size_t per_day = sweep.pack.columns * lanes, needed = marked_.size() * per_day;
  sweep.days = nullptr;
  if (needed == 0 || needed > kMostCosts) return;
  if (costs_.size() < needed) costs_.resize(needed);
  for (size_t day = 0; day < marked_.size(); ++day) marked_[day] = {0, 0, &costs_[day * per_day]};
  sweep.days = by_date_.data();
  sweep.first_day = first_;
}

}  // namespace decursus
