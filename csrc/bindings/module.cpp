// The compiled module, and the choice of instruction set.
#include <pybind11/stl.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "bindings/bindings.h"
#include "simd/dispatch.h"

namespace decursus {
namespace {

const char* const kLevelNames[] = {"baseline", "avx2", "avx512"};

std::vector<std::string> simd_levels() {
  return {kLevelNames, kLevelNames + static_cast<int>(best_level()) + 1};
}

void set_simd_level(const std::string& name) {
  const auto levels = simd_levels();
  const auto found = std::find(levels.begin(), levels.end(), name);
  if (found == levels.end()) {
    throw std::invalid_argument("This machine has no instruction level '" + name +
                                "'. Unset DECURSUS_SIMD, or set it to at most " + levels.back());
  }
  set_active_level(static_cast<Level>(found - levels.begin()));
}

}  // namespace
}  // namespace decursus

PYBIND11_MODULE(_core, module) {
  using namespace decursus;
  module.def("simd_levels", &simd_levels);
  module.def("simd_level", [] { return kLevelNames[static_cast<int>(active_level())]; });
  module.def("set_simd_level", &set_simd_level);
  if (const char* forced = std::getenv("DECURSUS_SIMD"); forced && *forced) set_simd_level(forced);
  const py::module_ dtw = module.def_submodule("dtw");
  bind_dtw(dtw);
  bind_lists(dtw);
  bind_eras(module.def_submodule("eras"));
  bind_histories(module.def_submodule("histories"));
  bind_markov(module.def_submodule("markov"));
  bind_mixture(module.def_submodule("mixture"));
  bind_runs(module.def_submodule("runs"));
}
