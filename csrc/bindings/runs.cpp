// Whole runs of flat columns: taking some, and numbering the distinct ones. NumPy would need an
// index for every row to do either.
#include <pybind11/stl.h>

#include <bit>
#include <functional>
#include <string_view>

#include "bindings/bindings.h"

namespace decursus {
namespace {

// Both functions hold the GIL, so that the arrays need no copy.
class Runs {
 public:
  Runs(const Array<int64_t>& offsets, const py::array& column)
      : offsets_(offsets.data()),
        count_(offsets.size() - 1),
        rows_(column.size()),
        width_(column.itemsize()),
        bytes_(static_cast<const char*>(column.data())) {
    require(offsets.ndim() == 1 && count_ >= 0, "offsets must be a non-empty vector");
    require(column.ndim() == 1, "expected a vector");
    require(std::string_view("bif").find(column.dtype().kind()) != std::string_view::npos,
            "expected numbers");
  }

  // Only this run's offsets are checked, since a few runs are often taken from millions.
  int64_t length(int64_t run) const {
    require(0 <= run && run < count_, "no such run");
    require(0 <= offsets_[run] && offsets_[run] <= offsets_[run + 1] && offsets_[run + 1] <= rows_,
            "an offset is out of range");
    return offsets_[run + 1] - offsets_[run];
  }

  std::string_view operator[](int64_t run) const {
    const auto size = static_cast<size_t>(length(run) * width_);
    return {bytes_ + offsets_[run] * width_, size};
  }

 private:
  const int64_t* offsets_;
  int64_t count_, rows_, width_;
  const char* bytes_;
};

// Replaces any strided column by a contiguous copy.
std::vector<Runs> runs_of(const Array<int64_t>& offsets, std::vector<py::array>& columns) {
  require(!columns.empty(), "there must be a column");
  std::vector<Runs> all;
  for (py::array& column : columns) {
    if (!(column.flags() & py::array::c_style)) column = column.attr("copy")();
    all.emplace_back(offsets, column);
  }
  return all;
}

py::tuple take(const Array<int64_t>& offsets, std::vector<py::array> columns,
               const Array<int64_t>& chosen) {
  require(chosen.ndim() == 1, "expected a vector");
  const std::vector<Runs> all = runs_of(offsets, columns);
  const int64_t count = chosen.size();
  const int64_t* const runs = chosen.data();
  Array<int64_t> cuts(count + 1);
  int64_t* const ends = cuts.mutable_data();
  ends[0] = 0;
  for (int64_t at = 0; at < count; ++at) ends[at + 1] = ends[at] + all[0].length(runs[at]);

  std::vector<py::array> taken;
  for (size_t column = 0; column < all.size(); ++column) {
    taken.emplace_back(columns[column].dtype(), std::vector<py::ssize_t>{ends[count]});
    char* to = static_cast<char*>(taken.back().mutable_data());
    for (int64_t at = 0; at < count; ++at) {
      const std::string_view run = all[column][runs[at]];
      to = std::copy(run.begin(), run.end(), to);
    }
  }
  return py::make_tuple(cuts, taken);
}

py::tuple distinct(const Array<int64_t>& offsets, std::vector<py::array> columns) {
  const std::vector<Runs> all = runs_of(offsets, columns);
  const int64_t count = offsets.size() - 1;
  std::vector<size_t> hashes(count);
  for (const Runs& column : all) {
    for (int64_t run = 0; run < count; ++run) {
      hashes[run] = 31 * hashes[run] + std::hash<std::string_view>()(column[run]);
    }
  }
  const auto same = [&](int64_t a, int64_t b) {
    return hashes[a] == hashes[b] &&
           std::ranges::all_of(all, [&](const Runs& column) { return column[a] == column[b]; });
  };

  // An open table of first runs, at most half full.
  std::vector<int64_t> table(std::bit_ceil(static_cast<size_t>(2 * count + 1)), -1), firsts;
  const size_t mask = table.size() - 1;
  Array<int64_t> which(count);
  int64_t* const numbers = which.mutable_data();
  for (int64_t run = 0; run < count; ++run) {
    size_t slot = hashes[run] & mask;
    while (table[slot] >= 0 && !same(table[slot], run)) slot = (slot + 1) & mask;
    if (table[slot] >= 0) {
      numbers[run] = numbers[table[slot]];
    } else {
      table[slot] = run;
      numbers[run] = std::ssize(firsts);
      firsts.push_back(run);
    }
  }
  return py::make_tuple(as_array(firsts), which);
}

}  // namespace

void bind_runs(py::module_ module) {
  module.def("take", &take);
  module.def("distinct", &distinct);
}

}  // namespace decursus
