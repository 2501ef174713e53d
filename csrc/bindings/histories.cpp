// The flexible score for Python: its views' values and levels, and the sums that fit and apply it.
#include <pybind11/stl.h>

#include <string>

#include "bindings/bindings.h"
#include "histories/history.h"

namespace decursus {
namespace {

const Levels& level_of() {
  static const Levels levels;
  return levels;
}

bool is_matrix(const py::array& array, int64_t rows, int64_t columns) {
  return array.ndim() == 2 && array.shape(0) == rows && array.shape(1) == columns;
}

// A sparse table of periods, and views of it. Each view is a feature with a kind of summary.
class Views {
 public:
  Views(const Array<int64_t>& starts, const Array<int64_t>& columns, const Array<double>& values,
        const Array<int64_t>& offsets, const Array<double>& times, const Array<bool>& results,
        const Array<int64_t>& features, const std::vector<std::string>& kinds)
      : rows_(count_runs(starts, values.size())), times_(times) {
    count_runs(offsets, rows_);
    require(times.size() == rows_ && columns.size() == values.size(), "the lengths differ");
    require(features.size() == std::ssize(kinds), "each view needs a kind");
    offsets_.assign(offsets.data(), offsets.data() + offsets.size());
    const auto slot_in = [&](auto& slots, int64_t feature) -> int64_t& {
      require(0 <= feature && feature < results.size(), "a feature is out of range");
      return slots[feature];
    };
    std::vector<int64_t> slots(results.size(), -1);
    for (size_t view = 0; view < kinds.size(); ++view) {
      const auto kind = std::ranges::find(kSummaries, kinds[view]);
      require(kind != kSummaries.end(), "no such summary");
      int64_t& slot = slot_in(slots, features.data()[view]);
      if (slot < 0) {
        slot = std::ssize(empty_);
        empty_.push_back(results.data()[features.data()[view]] ? NAN : 0);
      }
      places_.push_back(slot * std::ssize(kSummaries) + (kind - kSummaries.begin()));
    }
    // A copy of the cells that the views read, so that none can change without the GIL.
    starts_.push_back(0);
    cells_.reserve(values.size());
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t at = starts.data()[row]; at < starts.data()[row + 1]; ++at) {
        const int64_t slot = slot_in(slots, columns.data()[at]);
        if (slot >= 0 && values.data()[at] != 0) cells_.push_back({slot, values.data()[at]});
      }
      starts_.push_back(std::ssize(cells_));
    }
  }

  Array<double> values() const {
    Array<double> found({rows_, std::ssize(places_)});
    double* out = found.mutable_data();
    walk([&](const double* summaries) {
      for (const int64_t place : places_) *out++ = summaries[place];
    });
    return found;
  }

  Array<double> score(const Array<double>& centers, const Array<double>& scales,
                      const Array<double>& curves) const {
    const int64_t views = std::ssize(places_);
    require(centers.size() == views && scales.size() == views && is_matrix(curves, views, kLevels),
            "each view needs a centre, a scale and a curve");
    std::vector<double> per_scale(scales.data(), scales.data() + views);
    for (double& each : per_scale) each = 1 / each;
    Array<double> found(rows_);
    double* out = found.mutable_data();
    const double *center = centers.data(), *curve = curves.data();
    const Levels& level = level_of();
    walk([&](const double* summaries) {
      double sum = 0;
      for (int64_t at = 0; at < views; ++at) {
        sum += curve[at * kLevels + level(summaries[places_[at]], center[at], per_scale[at])];
      }
      *out++ = sum;
    });
    return found;
  }

 private:
  // Visits each row in turn, with the summaries of every slot.
  template <class Visit>
  void walk(Visit visit) const {
    const double* const times = times_.data();
    py::gil_scoped_release released;
    std::vector<History> histories;
    std::vector<double> now, summaries(empty_.size() * kSummaries.size());
    for (size_t patient = 1; patient < offsets_.size(); ++patient) {
      histories.assign(empty_.size(), {});
      for (int64_t row = offsets_[patient - 1]; row < offsets_[patient]; ++row) {
        now = empty_;
        for (int64_t at = starts_[row]; at < starts_[row + 1]; ++at) {
          now[cells_[at].slot] = cells_[at].value;
        }
        for (size_t slot = 0; slot < now.size(); ++slot) {
          histories[slot].add(now[slot], times[row], &summaries[slot * kSummaries.size()]);
        }
        visit(summaries.data());
      }
    }
  }

  struct Cell {
    int64_t slot;
    double value;
  };
  int64_t rows_;
  Array<double> times_;
  std::vector<int64_t> offsets_, starts_;
  std::vector<Cell> cells_;
  std::vector<double> empty_;    // by slot, a feature that some view reads: an empty cell's value
  std::vector<int64_t> places_;  // by view: where it is among the summaries
};

Array<uint8_t> levels(const Array<double>& values, const Array<double>& centers,
                      const Array<double>& scales) {
  const int64_t views = centers.size();
  require(values.ndim() == 2 && values.shape(1) == views && scales.size() == views,
          "each view needs a centre and a scale");
  Array<uint8_t> found({values.shape(0), views});
  uint8_t* const out = found.mutable_data();
  const double *value = values.data(), *center = centers.data(), *scale = scales.data();
  const int64_t size = values.size();
  const Levels& level = level_of();
  {
    py::gil_scoped_release released;
    for (int64_t row = 0; row < size; row += views) {
      for (int64_t at = 0; at < views; ++at) {
        out[row + at] = static_cast<uint8_t>(level(value[row + at], center[at], 1 / scale[at]));
      }
    }
  }
  return found;
}

Array<double> level_sums(const Array<uint8_t>& levels, const Array<int64_t>& chosen,
                         const Array<double>& slopes, const Array<double>& curvatures) {
  require(levels.ndim() == 2 && chosen.ndim() == 2, "levels and chosen must be matrices");
  const int64_t rows = levels.shape(0), views = levels.shape(1);
  const int64_t folds = chosen.shape(0), count = chosen.shape(1);
  require(is_matrix(slopes, folds, rows) && is_matrix(curvatures, folds, rows),
          "the terms must be folds x rows");
  const std::vector<int64_t> columns(chosen.data(), chosen.data() + chosen.size());
  for (const int64_t view : columns) require(0 <= view && view < views, "no such view");
  Array<double> found({folds, count, int64_t{kLevels}, int64_t{2}});
  double* const sums = found.mutable_data();
  std::fill_n(sums, found.size(), 0);
  const uint8_t* const level = levels.data();
  const double *slope = slopes.data(), *curvature = curvatures.data();
  {
    py::gil_scoped_release released;
    for (int64_t fold = 0; fold < folds; ++fold) {
      for (int64_t row = 0; row < rows; ++row) {
        const double first = *slope++, second = *curvature++;
        for (int64_t at = fold * count; at < (fold + 1) * count; ++at) {
          double* const cell =
              sums + 2 * (at * kLevels + level[row * views + columns[at]] % kLevels);
          cell[0] += first, cell[1] += second;
        }
      }
    }
  }
  return found;
}

}  // namespace

void bind_histories(py::module_ module) {
  module.attr("LEVELS") = kLevels;
  py::class_<Views>(module, "Views")
      .def(py::init<const Array<int64_t>&, const Array<int64_t>&, const Array<double>&,
                    const Array<int64_t>&, const Array<double>&, const Array<bool>&,
                    const Array<int64_t>&, const std::vector<std::string>&>())
      .def("values", &Views::values)
      .def("score", &Views::score);
  module.def("levels", &levels);
  module.def("level_sums", &level_sums);
}

}  // namespace decursus
