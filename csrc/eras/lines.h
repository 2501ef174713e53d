// Turns one patient's prescriptions into lines of treatment: spans with one set of drugs.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace decursus {

// A drug, or a set of drugs, from `start` up to but not including `end`, which may be infinite.
struct Spell {
  double start, end;
  int32_t code;
};

class LineFinder {
 public:
  // An era that has no length is given the length `shortest`.
  LineFinder(int32_t drugs, double gap, double min_overlap, double shortest);

  // The prescriptions come by rising start. A line's code is its place in `combinations`.
  void append_lines(const std::vector<Spell>& prescriptions, std::vector<Spell>& lines);

  // Every set of drugs found so far, each by rising code.
  const std::vector<std::vector<int32_t>>& combinations() const { return combinations_; }

 private:
  void join_refills(const std::vector<Spell>& prescriptions);
  void drop_short_courses();
  void cut_at_switches();
  int32_t code_of_active();
  bool absorbs(const Spell& line, const Spell& beside) const;
  void absorb_remainders();

  const double gap_, min_overlap_, shortest_;
  std::vector<int64_t> latest_era_;  // by drug; -1 between patients
  std::vector<Spell> eras_, active_, lines_;
  std::vector<int32_t> drugs_;
  std::map<std::vector<int32_t>, int32_t> codes_;
  std::vector<std::vector<int32_t>> combinations_;
};

}  // namespace decursus
