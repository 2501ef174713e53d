#include "eras/lines.h"

#include <algorithm>
#include <cmath>

namespace decursus {

LineFinder::LineFinder(int32_t drugs, double gap, double min_overlap, double shortest)
    : gap_(gap), min_overlap_(min_overlap), shortest_(shortest), latest_era_(drugs, -1) {}

// Leaves the eras by rising start and, at one start, by falling end.
void LineFinder::join_refills(const std::vector<Spell>& prescriptions) {
  eras_.clear();
  for (const Spell& fill : prescriptions) {
    int64_t& latest = latest_era_[fill.code];
    const double end = fill.end > fill.start ? fill.end : fill.start + shortest_;
    if (latest >= 0 && fill.start - eras_[latest].end <= gap_) {
      eras_[latest].end = std::max(eras_[latest].end, end);
    } else {
      latest = std::ssize(eras_);
      eras_.push_back({fill.start, end, fill.code});
    }
  }
  for (const Spell& era : eras_) latest_era_[era.code] = -1;
  std::sort(eras_.begin(), eras_.end(), [](const Spell& a, const Spell& b) {
    return a.start != b.start ? a.start < b.start : a.end > b.end;
  });
}

// An era inside a longer one is no new line if it is too short to make a combination.
void LineFinder::drop_short_courses() {
  Spell furthest{-HUGE_VAL, -HUGE_VAL, 0};
  size_t kept = 0;
  for (const Spell era : eras_) {
    if (era.end > furthest.end) furthest = era;
    const bool inside = furthest.start < era.start || furthest.end > era.end;
    if (!inside || era.end - era.start >= min_overlap_) eras_[kept++] = era;
  }
  eras_.resize(kept);
}

// An era ends where the next one starts, if their overlap is too short to make a combination.
void LineFinder::cut_at_switches() {
  for (auto era = eras_.begin(); era != eras_.end(); ++era) {
    // An era that starts later and overlaps so briefly also ends later, or it has been dropped.
    const auto next = std::partition_point(era + 1, eras_.end(), [&](const Spell& later) {
      return later.start == era->start || era->end - later.start >= min_overlap_;
    });
    if (next != eras_.end()) era->end = std::min(era->end, next->start);
  }
}

int32_t LineFinder::code_of_active() {
  drugs_.clear();
  for (const Spell& era : active_) drugs_.push_back(era.code);
  std::sort(drugs_.begin(), drugs_.end());
  const auto [found, added] = codes_.try_emplace(drugs_, static_cast<int32_t>(codes_.size()));
  if (added) combinations_.push_back(drugs_);
  return found->second;
}

// Supplies seldom start or run out on one day, so a brief part of a combination is no new line.
bool LineFinder::absorbs(const Spell& line, const Spell& beside) const {
  if (line.end != beside.start && beside.end != line.start) return false;
  return line.code == beside.code ||
         (beside.end - beside.start < min_overlap_ &&
          std::ranges::includes(combinations_[line.code], combinations_[beside.code]));
}

// Gives each line what it absorbs of those that come after it in `lines_`, and reverses them.
void LineFinder::absorb_remainders() {
  size_t kept = 0;
  for (const Spell line : lines_) {
    if (kept && absorbs(lines_[kept - 1], line)) {
      Spell& last = lines_[kept - 1];
      last = {std::min(last.start, line.start), std::max(last.end, line.end), last.code};
    } else {
      lines_[kept++] = line;
    }
  }
  lines_.resize(kept);
  std::ranges::reverse(lines_);
}

void LineFinder::append_lines(const std::vector<Spell>& prescriptions, std::vector<Spell>& lines) {
  join_refills(prescriptions);
  drop_short_courses();
  cut_at_switches();
  lines_.clear();
  double now = -HUGE_VAL;
  for (auto next = eras_.begin(); next != eras_.end() || !active_.empty();) {
    if (active_.empty()) now = next->start;
    for (; next != eras_.end() && next->start == now; ++next) active_.push_back(*next);
    double until = next == eras_.end() ? HUGE_VAL : next->start;
    for (const Spell& era : active_) until = std::min(until, era.end);
    lines_.push_back({now, until, code_of_active()});
    now = until;
    std::erase_if(active_, [&](const Spell& era) { return era.end <= now; });
  }
  absorb_remainders();  // After a combination,
  absorb_remainders();  // and before one.
  lines.insert(lines.end(), lines_.begin(), lines_.end());
}

}  // namespace decursus
