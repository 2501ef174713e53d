// Drop-DTW for Python.
#include <pybind11/stl.h>

#include <cmath>
#include <mutex>
#include <optional>

#include "bindings/bindings.h"
#include "dtw/delays.h"
#include "dtw/hierarchy.h"
#include "dtw/linkage.h"
#include "dtw/matrix.h"
#include "dtw/mean.h"

namespace decursus {
namespace {

Metric checked_metric(double time_scale, double drop_cost, double max_gap, double type_weight,
                      std::optional<int64_t> given_band) {
  const int64_t band = given_band.value_or(kNoBand);
  require(time_scale >= 1 / kLargest && time_scale <= kLargest, "time_scale is out of range");
  require(type_weight >= 0 && type_weight <= kLargest, "type_weight is out of range");
  require(drop_cost >= 0 && max_gap >= 0 && band >= 0, "the metric's settings cannot be negative");
  return make_metric(time_scale, drop_cost, max_gap, type_weight, band);
}

using MetricState = std::tuple<double, double, double, double, int64_t>;

MetricState state_of(const Metric& metric) {
  return {metric.time_scale, metric.drop_cost, metric.max_gap, metric.type_weight, metric.band};
}

Metric metric_from(MetricState state) { return std::apply(checked_metric, state); }

Sequences make_sequences(int32_t types, const Array<int64_t>& offsets, const Array<double>& times,
                         const Array<int32_t>& codes, const std::optional<Array<int64_t>>& entries,
                         const std::optional<Array<double>>& shares,
                         const std::optional<Array<double>>& durations) {
  count_runs(offsets, times.size());
  Sequences made{types, copied(offsets), copied(times), copied(codes), {}, {}, {}, 0};
  require(types >= 0 && types <= 1 << 26, "the number of types is out of range");
  require(std::ranges::all_of(made.codes, [&](int32_t code) { return 0 <= code && code < types; }),
          "a code is out of range");
  require(std::ranges::all_of(made.times, [](double time) { return std::abs(time) <= kLargest; }),
          "times must be finite");
  require(entries.has_value() == shares.has_value(), "entries and shares go together");
  if (entries) {
    require(count_runs(*entries, codes.size()) == times.size() && shares->size() == codes.size(),
            "each event needs a run of codes and shares");
    made.entries = copied(*entries);
    made.shares = copied(*shares);
    require(std::ranges::all_of(made.shares, [](double share) { return 0 <= share && share <= 2; }),
            "shares must be probabilities");
    for (int64_t event = 0; event < times.size(); ++event) {
      const auto first = made.codes.begin() + made.entries[event];
      const auto last = made.codes.begin() + made.entries[event + 1];
      require(first < last && std::adjacent_find(first, last, std::greater_equal()) == last,
              "an event needs codes, and they must rise");
    }
  } else {
    require(codes.size() == times.size(), "each event needs a code");
  }
  if (durations) {
    require(durations->size() == times.size(), "each event needs a duration");
    made.durations = copied(*durations);
    for (const double duration : made.durations) {
      require(0 <= duration && duration <= 2 * kLargest, "a duration is out of range");
      made.longest = std::max(made.longest, duration);
    }
  }
  for (int64_t index = 0; index < made.size(); ++index) {
    const SequenceView sequence = made[index];
    require(sequence.length <= INT32_MAX, "a sequence is too long");
    require(std::is_sorted(sequence.times, sequence.times + sequence.length),
            "times must not fall");
  }
  return made;
}

Metric between(const Metric& metric, const Sequences& a, const Sequences& b) {
  return for_durations(metric, std::max(a.longest, b.longest));
}

std::vector<int64_t> chosen(const Array<int64_t>& indices, const Sequences& among) {
  std::vector<int64_t> checked = copied(indices);
  for (const int64_t index : checked)
    require(0 <= index && index < among.size(), "no such sequence");
  return checked;
}

std::vector<SequenceView> views(const Array<int64_t>& indices, const Sequences& among) {
  std::vector<SequenceView> sequences;
  for (const int64_t index : chosen(indices, among)) sequences.push_back(among[index]);
  return sequences;
}

std::vector<double> checked_weights(const Array<double>& weights, int64_t count) {
  std::vector<double> checked = copied(weights);
  require(weights.size() == count, "each sequence needs a weight");
  for (const double weight : checked)
    require(0 < weight && weight <= kLargest, "a weight is out of range");
  return checked;
}

double* condensed_for(Array<double>& out, int64_t count) {
  require(out.ndim() == 1 && out.size() == count * (count - 1) / 2,
          "the condensed matrix has the wrong size");
  return out.mutable_data();
}

void fill_rectangle(const Metric& metric, const Sequences& of_rows, const Array<int64_t>& rows,
                    const Sequences& of_columns, const Array<int64_t>& columns, Array<double> out) {
  const int64_t width = of_columns.size();
  require(out.ndim() == 2 && out.shape(0) == of_rows.size() && out.shape(1) == width,
          "the matrix has the wrong shape");
  const auto row_list = chosen(rows, of_rows), column_list = chosen(columns, of_columns);
  double* const cells = out.mutable_data();
  py::gil_scoped_release release;
  fill_tile(between(metric, of_rows, of_columns), of_rows, row_list, of_columns, column_list, false,
            [=](int64_t row, int64_t column) { return cells + row * width + column; });
}

void fill_condensed(const Metric& metric, const Sequences& sequences, const Array<int64_t>& rows,
                    const Array<int64_t>& columns, Array<double> out) {
  double* const cells = condensed_for(out, sequences.size());
  const auto row_list = chosen(rows, sequences), column_list = chosen(columns, sequences);
  const int64_t count = sequences.size();
  double unused = 0;
  py::gil_scoped_release release;
  fill_tile(for_durations(metric, sequences.longest), sequences, row_list, sequences, column_list,
            row_list == column_list, [&](int64_t row, int64_t column) {
              return row == column ? &unused : cells + condensed_index(count, row, column);
            });
}

double distance(const Metric& metric, const Sequences& pair) {
  require(pair.size() == 2, "there must be two sequences");
  py::gil_scoped_release release;
  const int64_t row[] = {1}, column[] = {0};
  double found = 0;
  fill_tile(for_durations(metric, pair.longest), pair, row, pair, column, false,
            [&](int64_t, int64_t) { return &found; });
  return found;
}

py::tuple align(const Metric& metric, const Sequences& query, const Sequences& sequences,
                const Array<int64_t>& members) {
  require(query.size() == 1, "there must be one query");
  const auto aligned = views(members, sequences);
  Alignments alignments;
  std::vector<int64_t> owners, steps, rows;
  {
    py::gil_scoped_release release;
    Aligner(between(metric, query, sequences), std::max(query.types, sequences.types))
        .align(query[0], aligned, alignments);
    for (auto* column : {&owners, &steps, &rows}) column->reserve(alignments.matches.size());
    for (size_t member = 0; member < aligned.size(); ++member) {
      for (const Match& match : alignments.of(member)) {
        owners.push_back(static_cast<int64_t>(member));
        steps.push_back(match.query_event);
        rows.push_back(aligned[member].times - sequences.times.data() + match.event);
      }
    }
  }
  return py::make_tuple(as_array(alignments.distances), as_array(owners), as_array(steps),
                        as_array(rows));
}

// In Python's own lists, which NumPy would take longer to make than a short pair takes to align.
py::tuple align_pair(const Metric& metric, const Sequences& a, const Sequences& b) {
  require(a.size() == 1 && b.size() == 1, "there must be one sequence on each side");
  const SequenceView sides[] = {a[0], b[0]};
  Alignments found;
  {
    py::gil_scoped_release release;
    Aligner(between(metric, a, b), std::max(a.types, b.types))
        .align(sides[0], {sides + 1, 1}, found);
  }
  py::list pairs, dropped[2];
  int64_t next[2] = {};
  const auto drop_up_to = [&](int side, int64_t event) {
    for (; next[side] < event; ++next[side]) dropped[side].append(next[side]);
    next[side] = event + 1;
  };
  for (const Match& match : found.matches) {
    drop_up_to(0, match.query_event), drop_up_to(1, match.event);
    pairs.append(py::make_tuple(match.query_event, match.event));
  }
  drop_up_to(0, sides[0].length), drop_up_to(1, sides[1].length);
  return py::make_tuple(found.distances[0], pairs, dropped[0], dropped[1]);
}

py::tuple delays(const Sequences& sequences, const Array<int64_t>& pairs, int64_t most) {
  const auto sides = chosen(pairs, sequences);
  require(sides.size() % 2 == 0 && sequences.entries.empty(), "expected pairs of plain sequences");
  Delays found;
  {
    py::gil_scoped_release release;
    found = delays_to_nearest(sequences, sides, most);
  }
  return py::make_tuple(as_array(found.delays), as_array(found.pairs));
}

py::list linkage(Array<double> distances, const Array<double>& weights, bool ward) {
  const int64_t count = weights.size();
  const auto weighted = checked_weights(weights, count);
  double* const cells = condensed_for(distances, count);
  std::vector<Merge> merges;
  {
    py::gil_scoped_release release;
    merges = weighted_linkage(cells, weighted, ward);
  }
  py::list rows;
  for (const auto& [first, second, height] : merges)
    rows.append(py::make_tuple(first, second, height));
  return rows;
}

py::tuple mean_sequences(const Metric& metric, const Sequences& starts, const Sequences& sequences,
                         const Array<int64_t>& groups, const Array<int64_t>& members,
                         const Array<double>& weights, int steps, double least_support) {
  require(count_runs(groups, members.size()) == starts.size(), "each group needs a start");
  const auto averaged = views(members, sequences);
  const auto cuts = copied(groups);
  const auto weighted = checked_weights(weights, members.size());
  Sequences all;
  all.entries.push_back(0);
  {
    py::gil_scoped_release release;
    Averager averager(between(metric, starts, sequences), std::max(starts.types, sequences.types));
    for (int64_t group = 0; group < starts.size(); ++group) {
      const size_t begin = cuts[group], count = cuts[group + 1] - begin;
      const Sequences mean =
          averager.average(starts[group], std::span(averaged).subspan(begin, count),
                           std::span(weighted).subspan(begin, count), steps, least_support);
      for (size_t event = 1; event < mean.entries.size(); ++event) {
        all.entries.push_back(std::ssize(all.codes) + mean.entries[event]);
      }
      all.times.insert(all.times.end(), mean.times.begin(), mean.times.end());
      all.codes.insert(all.codes.end(), mean.codes.begin(), mean.codes.end());
      all.shares.insert(all.shares.end(), mean.shares.begin(), mean.shares.end());
      all.durations.insert(all.durations.end(), mean.durations.begin(), mean.durations.end());
      all.offsets.push_back(std::ssize(all.times));
    }
  }
  const py::object durations =
      all.durations.empty() ? py::object(py::none()) : as_array(all.durations);
  return py::make_tuple(as_array(all.offsets), as_array(all.times), as_array(all.codes),
                        as_array(all.entries), as_array(all.shares), durations);
}

struct SharedHierarchy {
  Hierarchy hierarchy;
  std::mutex busy;
};

SharedHierarchy* make_hierarchy(const Metric& metric, const Sequences& sequences,
                                const Array<double>& weights, Array<double> distances, int steps) {
  return new SharedHierarchy{{for_durations(metric, sequences.longest), sequences,
                              checked_weights(weights, sequences.size()),
                              condensed_for(distances, sequences.size()), steps},
                             {}};
}

Array<double> merge(SharedHierarchy& shared, int64_t merges) {
  const std::unique_lock lock(shared.busy, std::try_to_lock);
  require(lock.owns_lock(), "another thread is merging");
  require(0 <= merges && merges < shared.hierarchy.remaining(), "too many merges");
  Array<double> linkage(std::vector<py::ssize_t>{merges, 4});
  double* const rows = linkage.mutable_data();
  {
    py::gil_scoped_release release;
    for (int64_t row = 0; row < merges; ++row) shared.hierarchy.merge(rows + 4 * row);
  }
  return linkage;
}

}  // namespace

void bind_dtw(py::module_ module) {
  using py::arg;
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const TooLongToAlign& error) {
      py::set_error(py::module_::import("decursus.errors").attr("InputError"), error.what());
    }
  });
  py::class_<Metric>(module, "Metric")
      .def(py::init(&checked_metric))
      .def(py::pickle(&state_of, &metric_from));
  py::class_<Sequences>(module, "Sequences").def(py::init(&make_sequences));
  module.def("fill_rectangle", &fill_rectangle, arg(), arg(), arg(), arg(), arg(),
             arg().noconvert());
  module.def("fill_condensed", &fill_condensed, arg(), arg(), arg(), arg(), arg().noconvert());
  module.def("distance", &distance);
  module.def("align", &align);
  module.def("align_pair", &align_pair);
  module.def("delays", &delays);
  module.def("linkage", &linkage, arg().noconvert(), arg(), arg());
  module.def("mean_sequences", &mean_sequences);
  py::class_<SharedHierarchy>(module, "Hierarchy")
      .def(py::init(&make_hierarchy), arg(), arg(), arg(), arg().noconvert(), arg(),
           py::keep_alive<1, 3>(), py::keep_alive<1, 5>())
      .def("merge", &merge);
}

}  // namespace decursus
