// Two-state chains: block likelihoods, posteriors and the most likely path.
#include "markov/markov.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <string>
#include <vector>

#include "bindings/bindings.h"

namespace decursus {
namespace {

using Doubles = Array<double>;

// Aligned, because vectors that straddle two cache lines load at half the speed.
struct alignas(64) ScratchLine {
  double numbers[kStride];
};

bool has_shape(const py::array& array, std::initializer_list<int64_t> shape) {
  return std::equal(shape.begin(), shape.end(), array.shape(), array.shape() + array.ndim());
}

int64_t count_patients(const Array<int64_t>& offsets, int64_t rows) {
  const int64_t patients = count_runs(offsets, rows);
  const int64_t* end = offsets.data() + offsets.size();
  require(std::adjacent_find(offsets.data(), end) == end, "every patient must have a row");
  return patients;
}

Chains chains_of(const Doubles& blocks, const Array<int64_t>& offsets,
                 const Array<int8_t>& labels) {
  require(labels.ndim() == 1, "labels must be a vector");
  require(has_shape(blocks, {labels.size(), 2, 2}), "blocks must be 2 x 2 for each label");
  return {blocks.data(), labels.data(), offsets.data(), count_patients(offsets, labels.size())};
}

py::tuple posterior(const Doubles& blocks, const Array<int64_t>& offsets,
                    const Array<int8_t>& labels) {
  const Chains chains = chains_of(blocks, offsets, labels);
  const py::ssize_t rows = labels.size();
  Doubles pairs({rows, py::ssize_t{2}, py::ssize_t{2}});
  Doubles probability(rows), cumulative(rows), episodes(rows), log_likelihood(chains.patients);
  const Posterior out{pairs.mutable_data(), probability.mutable_data(), cumulative.mutable_data(),
                      episodes.mutable_data(), log_likelihood.mutable_data()};
  {
    py::gil_scoped_release released;
    DECURSUS_DISPATCH(forward_backward)(chains, out);
  }
  return py::make_tuple(pairs, probability, cumulative, episodes, log_likelihood);
}

py::tuple label_likelihood(const Doubles& odds, const Array<int64_t>& offsets,
                           const Array<int8_t>& labels, const Doubles& weights,
                           const Doubles& shares, const Doubles& tilts) {
  const Chains chains = chains_of(odds, offsets, labels);
  const int64_t count = shares.size();
  require(has_shape(weights, {chains.patients}), "weights must have an entry for each patient");
  require(has_shape(shares, {count}) && has_shape(tilts, {count}), "each share must have a tilt");
  require(0 < count && count <= kMostChains, "there must be from 1 to 4 chains");
  Doubles log_likelihood(chains.patients), slopes({labels.size(), py::ssize_t{2}, py::ssize_t{2}});
  double *logs = log_likelihood.mutable_data(), *slope = slopes.mutable_data();
  const Mixture mixture{shares.data(), tilts.data(), weights.data(), count};
  {
    py::gil_scoped_release released;
    int64_t longest = 0;
    for (int64_t patient = 0; patient < chains.patients; ++patient) {
      longest = std::max(longest, chains.offsets[patient + 1] - chains.offsets[patient]);
    }
    std::vector<double> scratch(longest * kScratchPerRow);
    DECURSUS_DISPATCH(conditional)(chains, mixture, scratch.data(), logs, slope);
  }
  return py::make_tuple(log_likelihood, slopes);
}

Array<int8_t> best_path(const Doubles& blocks, const Array<int64_t>& offsets,
                        const Array<int8_t>& labels) {
  const Chains chains = chains_of(blocks, offsets, labels);
  Array<int8_t> path(labels.size());
  int8_t* states = path.mutable_data();
  {
    py::gil_scoped_release released;
    most_likely_path(chains, states);
  }
  return path;
}

Doubles running(const std::string& summary, const Doubles& values, const Array<int64_t>& offsets) {
  require(values.ndim() == 2, "values must be columns x rows");
  const py::ssize_t columns = values.shape(0), rows = values.shape(1);
  const int64_t patients = count_patients(offsets, rows);
  Doubles found({columns, rows});
  double* out = found.mutable_data();
  bool known = true;
  {
    py::gil_scoped_release released;
    for (int64_t at = 0; at < columns * rows; at += rows) {
      known = run_through(summary, values.data() + at, offsets.data(), patients, out + at);
    }
  }
  require(known, "the summary must be sum or max");
  return found;
}

Doubles block_likelihoods(const Doubles& points, const Array<int64_t>& offsets,
                          const Doubles& design, const Doubles& means, const Doubles& log_scales,
                          const Doubles& whitener, const Doubles& decays,
                          const Array<int64_t>& steps) {
  require(points.ndim() == 2 && design.ndim() == 2 && decays.ndim() == 2,
          "points, design and decays must be matrices");
  const py::ssize_t rows = points.shape(0), dimensions = points.shape(1);
  const int64_t terms = design.shape(1), kinds = decays.shape(0);
  const int64_t patients = count_patients(offsets, rows);
  require(dimensions > 0, "points must have a dimension");
  require(has_shape(design, {rows, terms}), "design must have a row for each point");
  require(has_shape(means, {2, terms, dimensions}), "means must be 2 x terms x dimensions");
  require(has_shape(log_scales, {patients, dimensions}), "log_scales must have a row a patient");
  require(has_shape(whitener, {dimensions, dimensions}), "whitener must be square");
  require(has_shape(decays, {kinds, dimensions}), "decays must have a column for each dimension");
  require(has_shape(steps, {rows}), "steps must have an entry for each point");
  require(std::all_of(steps.data(), steps.data() + rows,
                      [&](int64_t step) { return 0 <= step && step < kinds; }),
          "each step must be a row of decays");
  require(std::all_of(decays.data(), decays.data() + decays.size(),
                      [](double decay) { return std::abs(decay) < 1; }),
          "decays must lie between -1 and 1");

  Doubles blocks({rows, py::ssize_t{2}, py::ssize_t{2}});
  double* out = blocks.mutable_data();
  const int64_t *at = offsets.data(), *step = steps.data();
  const double *decay = decays.data(), *log_scale = log_scales.data(), *white = whitener.data();
  {
    py::gil_scoped_release released;
    double shared = 0;
    for (int64_t k = 0; k < dimensions; ++k) {
      shared += std::log(white[k * dimensions + k]) - 0.9189385332046727;  // log sqrt(2 pi)
    }
    std::vector<double> boosts(kinds * dimensions), by_step(kinds, shared);
    for (int64_t i = 0; i < kinds * dimensions; ++i) {
      boosts[i] = 1 / std::sqrt(1 - decay[i] * decay[i]);
      by_step[i / dimensions] += std::log(boosts[i]);
    }
    std::vector<double> precisions(patients * dimensions), constants(rows);
    for (int64_t patient = 0; patient < patients; ++patient) {
      double own = 0;
      for (int64_t i = patient * dimensions; i < (patient + 1) * dimensions; ++i) {
        precisions[i] = std::exp(-log_scale[i]);
        own -= log_scale[i];
      }
      for (int64_t row = at[patient]; row < at[patient + 1]; ++row) {
        constants[row] = own + by_step[step[row]];
      }
    }
    std::vector<ScratchLine> scratch(6 * dimensions + terms + 4);
    const Process process{.points = points.data(),
                          .design = design.data(),
                          .means = means.data(),
                          .precisions = precisions.data(),
                          .whitener = white,
                          .decays = decay,
                          .boosts = boosts.data(),
                          .constants = constants.data(),
                          .steps = step,
                          .offsets = at,
                          .patients = patients,
                          .dimensions = dimensions,
                          .terms = terms};
    DECURSUS_DISPATCH(ar_blocks)(process, reinterpret_cast<double*>(scratch.data()), out);
  }
  return blocks;
}

}  // namespace

void bind_markov(py::module_ module) {
  module.def("block_likelihoods", &block_likelihoods);
  module.def("posterior", &posterior);
  module.def("label_likelihood", &label_likelihood);
  module.def("running", &running);
  module.def("best_path", &best_path);
}

}  // namespace decursus
