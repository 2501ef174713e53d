#include "dtw/delays.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace decursus {
namespace {

struct Event {
  int32_t code;
  double time;
};

// Returns each sequence's events by type and then time, after a counting sort of them all by type.
std::vector<Event> by_type(const Sequences& sequences) {
  struct Row {
    int64_t owner, event;
  };
  std::vector<int64_t> next(sequences.types + 1);
  for (const int32_t code : sequences.codes) ++next[code + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<Row> rows(sequences.times.size());
  for (int64_t owner = 0; owner < sequences.size(); ++owner) {
    for (int64_t event = sequences.offsets[owner]; event < sequences.offsets[owner + 1]; ++event) {
      rows[next[sequences.codes[event]]++] = {owner, event};
    }
  }
  next = sequences.offsets;
  std::vector<Event> events(rows.size());
  for (const auto [owner, event] : rows) {
    events[next[owner]++] = {sequences.codes[event], sequences.times[event]};
  }
  return events;
}

}  // namespace

Delays delays_to_nearest(const Sequences& sequences, std::span<const int64_t> pairs, int64_t most) {
  const std::vector<Event> events = by_type(sequences);
  const auto events_of = [&](size_t side) {
    const int64_t* const cut = &sequences.offsets[pairs[side]];
    return std::span(events).subspan(cut[0], cut[1] - cut[0]);
  };
  Delays found;
  for (size_t side = 0; side < pairs.size(); ++side) {
    const std::span<const Event> own = events_of(side), other = events_of(side ^ 1);
    const int64_t length = std::ssize(own), asked = std::min(length, most);
    size_t after = 0;
    for (int64_t at = 0; at < asked; ++at) {
      const Event event = own[at * length / asked];
      const auto is_before = [&](const Event& each) {
        return each.code < event.code || (each.code == event.code && each.time < event.time);
      };
      while (after < other.size() && is_before(other[after])) ++after;
      double delay = HUGE_VAL;
      for (const size_t beside : {after - 1, after}) {
        if (beside < other.size() && other[beside].code == event.code) {
          delay = std::min(delay, std::abs(other[beside].time - event.time));
        }
      }
      // Delays at the level of rounding are zero: 0.1 + 0.2 against 0.3.
      if (delay < HUGE_VAL && delay > 1e-13 * std::abs(event.time)) {
        found.delays.push_back(delay);
        found.pairs.push_back(static_cast<int64_t>(side / 2));
      }
    }
  }
  return found;
}

}  // namespace decursus
