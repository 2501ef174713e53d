// The table of times, k-means and the tied Gaussian mixture for Python.
#include <pybind11/stl.h>

#include <cmath>

#include "bindings/bindings.h"
#include "mixture/gaussian.h"
#include "mixture/table.h"

namespace decursus {
namespace {

constexpr int64_t kMostClusters = 1000;

py::tuple table_of(const Array<int64_t>& given_offsets, const Array<int32_t>& given_codes,
                   const Array<double>& given_places, const Array<int64_t>& given_cells,
                   int32_t types) {
  count_runs(given_offsets, given_places.size());
  const auto offsets = copied(given_offsets), cells = copied(given_cells);
  const auto codes = copied(given_codes);
  const auto places = copied(given_places);
  require(codes.size() == places.size(), "each event needs a code");
  require(types >= 0 && types <= 1 << 26, "the number of types is out of range");
  require(std::ranges::all_of(codes, [&](int32_t code) { return 0 <= code && code < types; }),
          "a code is out of range");
  require(std::ranges::all_of(places, [](double at) { return std::abs(at) <= kKnots / 2 - 2; }),
          "a place is out of range");
  require(std::ssize(cells) <= INT32_MAX &&
              std::ranges::adjacent_find(cells, std::greater_equal()) == cells.end(),
          "the cells must rise");
  Table table;
  {
    py::gil_scoped_release release;
    table = tabulate(offsets, codes.data(), places.data(), cells, types);
  }
  return py::make_tuple(as_array(table.amounts), as_array(table.columns), as_array(table.offsets));
}

Points make_points(const Array<float>& rows, const Array<float>& weights) {
  require(rows.ndim() == 2 && rows.size() > 0, "the points must be a table");
  require(weights.ndim() == 1 && weights.size() == rows.shape(0), "each point needs a weight");
  return {rows.shape(0), rows.shape(1), rows.data(), weights.data()};
}

Labels checked_labels(const Array<int32_t>& labels, const Points& points, int64_t clusters) {
  require(0 < clusters && clusters <= kMostClusters, "the number of clusters is out of range");
  require(labels.ndim() == 1 && labels.size() == points.count, "each point needs a label");
  Labels checked(labels.data(), labels.data() + labels.size());
  const auto [least, most] = std::ranges::minmax(checked);
  require(0 <= least && most < clusters, "a label is out of range");
  return checked;
}

Array<int64_t> seeds_of(const Points& points, const Array<double>& draws) {
  require(draws.ndim() == 2 && draws.shape(1) == kTrials, "each seed needs three draws");
  std::vector<int64_t> seeds;
  {
    py::gil_scoped_release release;
    seeds = choose_seeds(points, {draws.data(), static_cast<size_t>(draws.size())});
  }
  return as_array(seeds);
}

py::tuple k_means_of(const Points& points, const Array<int64_t>& given, int steps) {
  const std::vector<int64_t> seeds(given.data(), given.data() + given.size());
  require(!seeds.empty() && given.size() <= kMostClusters && steps > 0, "nothing to do");
  const auto [least, most] = std::ranges::minmax(seeds);
  require(0 <= least && most < points.count, "no such point");
  KMeans found;
  {
    py::gil_scoped_release release;
    found = k_means(points, seeds, steps);
  }
  return py::make_tuple(as_array(found.labels), found.explained);
}

py::array merged(const Points& points, const Array<int32_t>& pieces, int64_t count, bool even) {
  Labels labels = checked_labels(pieces, points, count);
  {
    py::gil_scoped_release release;
    labels = merge_pieces(points, labels, count, even);
  }
  return as_array(labels).reshape({count, count});
}

py::list fits_of(const Points& points, const Array<float>& spreads,
                 const std::vector<Array<int32_t>>& given, int64_t clusters, int steps,
                 size_t most) {
  require(spreads.size() == points.axes, "each axis needs a spread");
  require(steps > 0, "there must be a step");
  std::vector<Labels> starts;
  for (const auto& labels : given) starts.push_back(checked_labels(labels, points, clusters));
  std::vector<MixtureFit> fits;
  {
    py::gil_scoped_release release;
    fits = fit_mixtures(points, {spreads.data(), static_cast<size_t>(points.axes)}, starts,
                        clusters, steps, most);
  }
  py::list found;
  for (const MixtureFit& fit : fits) {
    Array<double> slopes({points.axes, clusters}), intercepts(clusters);
    for (int64_t cluster = 0; cluster < clusters; ++cluster) {
      intercepts.mutable_data()[cluster] = fit.intercepts[cluster];
      for (int64_t axis = 0; axis < points.axes; ++axis) {
        slopes.mutable_data()[axis * clusters + cluster] =
            fit.slopes[cluster * points.width + axis];
      }
    }
    found.append(py::make_tuple(slopes, intercepts, fit.gain, fit.silhouette, fit.rating));
  }
  return found;
}

}  // namespace

void bind_mixture(py::module_ module) {
  module.attr("KNOTS") = kKnots;
  module.def("tabulate", &table_of);
  py::class_<Points>(module, "Points")
      .def(py::init(&make_points))
      .def("seeds", &seeds_of)
      .def("k_means", &k_means_of)
      .def("merged", &merged)
      .def("fits", &fits_of);
}

}  // namespace decursus
