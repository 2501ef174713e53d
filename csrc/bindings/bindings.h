// What the binding files share. They alone know pybind11: they check arrays and release the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <vector>

namespace decursus {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

// Far beyond any clock, and small enough that no sum of squares overflows.
inline constexpr double kLargest = 1e100;

template <class T>
Array<T> as_array(const std::vector<T>& values) {
  Array<T> array(std::ssize(values));
  std::ranges::copy(values, array.mutable_data());
  return array;
}

inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

// Copies, so that what was checked cannot change while the GIL is released.
template <class T>
std::vector<T> copied(const Array<T>& array) {
  require(array.ndim() == 1, "expected a vector");
  return {array.data(), array.data() + array.size()};
}

// Checks that the offsets cut `rows` rows into runs, and returns the number of runs.
inline int64_t count_runs(const Array<int64_t>& offsets, int64_t rows) {
  require(offsets.ndim() == 1 && offsets.size() >= 1, "offsets must be a non-empty vector");
  const int64_t* at = offsets.data();
  const int64_t runs = offsets.size() - 1;
  require(at[0] == 0 && at[runs] == rows, "offsets must run from 0 to the number of rows");
  for (int64_t run = 0; run < runs; ++run) require(at[run] <= at[run + 1], "offsets must not fall");
  return runs;
}

void bind_dtw(py::module_ module);
void bind_eras(py::module_ module);
void bind_histories(py::module_ module);
void bind_lists(py::module_ module);
void bind_markov(py::module_ module);
void bind_mixture(py::module_ module);
void bind_runs(py::module_ module);

}  // namespace decursus
