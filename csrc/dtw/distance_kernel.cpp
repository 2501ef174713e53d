#include "simd/lanes.h"
