#include "bindings/bindings.h"

void decursus::bind_dtw(py::module_) {}
