// Running summaries of each patient's known values.
#include <algorithm>
#include <cmath>

#include "markov/markov.h"

namespace decursus {
namespace {

template <class Combine>
void scan(const double* values, const int64_t* offsets, int64_t patients, double* out,
          Combine combine) {
  for (int64_t patient = 0; patient < patients; ++patient) {
    double so_far = NAN;
    for (int64_t row = offsets[patient]; row < offsets[patient + 1]; ++row) {
      const double value = values[row];
      if (!std::isnan(value)) so_far = std::isnan(so_far) ? value : combine(so_far, value);
      out[row] = so_far;
    }
  }
}

}  // namespace

bool run_through(std::string_view summary, const double* values, const int64_t* offsets,
                 int64_t patients, double* out) {
  const auto by = [&](auto combine) { return scan(values, offsets, patients, out, combine), true; };
  if (summary == "sum") return by([](double a, double b) { return a + b; });
  return summary == "max" && by([](double a, double b) { return std::max(a, b); });
}

}  // namespace decursus
