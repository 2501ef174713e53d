#include "bindings/bindings.h"

void decursus::bind_markov(py::module_) {}
