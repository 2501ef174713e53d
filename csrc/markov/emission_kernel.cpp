// The log density of each row given the row before, for each pair of states. One row to a lane.
#include "markov/markov.h"
#include "simd/lanes.h"

namespace decursus::DECURSUS_LEVEL {
namespace {

// Some rows turned on their side: each field is a stack of lines of kStride numbers.
struct Tile {
  Tile(double* scratch, int64_t dimensions)
      : residuals(scratch),
        decays(residuals + 2 * dimensions * kStride),
        scales(decays + dimensions * kStride),
        points(scales + dimensions * kStride),
        innovations(points + dimensions * kStride),
        squares(innovations + dimensions * kStride),
        design(squares + 4 * kStride) {}

  double* residuals;  // by dimension and state; a line starts with the row before the tile
  double* decays;
  double* scales;
  double* points;
  double* innovations;
  double* squares;
  double* design;
};

void find_residuals(const Process& process, const Tile& tile) {
  const int64_t dimensions = process.dimensions, terms = process.terms;
  for (int64_t k = 0; k < dimensions; ++k) {
    for (int state = 0; state < 2; ++state) {
      double* line = tile.residuals + (2 * k + state) * kStride;
      const double* means = process.means + state * terms * dimensions + k;
      line[0] = line[kTile];
      for (int64_t i = 0; i < kTile; i += kLanes) {
        Lanes residual = load(tile.points + k * kStride + i);
        for (int64_t term = 0; term < terms; ++term) {
          residual -= load(tile.design + term * kStride + i) * means[term * dimensions];
        }
        store(line + 1 + i, residual);
      }
    }
  }
}

// The squared length of the whitened innovation, for the rows from `i` and all four pairs.
void find_squares(const Process& process, const Tile& tile, int64_t i) {
  Lanes squares[4] = {};
  for (int64_t k = 0; k < process.dimensions; ++k) {
    const double* residuals = tile.residuals + 2 * k * kStride + i;
    const Lanes decay = load(tile.decays + k * kStride + i);
    const Lanes scale = load(tile.scales + k * kStride + i);
    for (int pair = 0; pair < 4; ++pair) {
      const Lanes before = load(residuals + pair / 2 * kStride);
      const Lanes now = load(residuals + pair % 2 * kStride + 1);
      // A step without memory must not pick up a NaN from the patient before.
      const Lanes carried = decay == 0.0 ? Lanes{} : decay * before;
      store(tile.innovations + (4 * k + pair) * kLanes, (now - carried) * scale);
    }
    Lanes white[4] = {};
    for (int64_t l = 0; l <= k; ++l) {
      const double factor = process.whitener[k * process.dimensions + l];
      for (int pair = 0; pair < 4; ++pair) {
        white[pair] += load(tile.innovations + (4 * l + pair) * kLanes) * factor;
      }
    }
    for (int pair = 0; pair < 4; ++pair) squares[pair] += white[pair] * white[pair];
  }
  for (int pair = 0; pair < 4; ++pair) store(tile.squares + pair * kStride + i, squares[pair]);
}

}  // namespace

void ar_blocks(const Process& process, double* scratch, double* blocks) {
  const int64_t dimensions = process.dimensions, rows = process.offsets[process.patients];
  const Tile tile(scratch, dimensions);
  for (int64_t begin = 0, patient = 0; begin < rows; begin += kTile) {
    const int64_t count = rows - begin < kTile ? rows - begin : kTile;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = begin + i, step = process.steps[row] * dimensions;
      patient += row == process.offsets[patient + 1];
      for (int64_t k = 0; k < dimensions; ++k) {
        tile.points[k * kStride + i] = process.points[row * dimensions + k];
        tile.decays[k * kStride + i] = process.decays[step + k];
        tile.scales[k * kStride + i] =
            process.boosts[step + k] * process.precisions[patient * dimensions + k];
      }
      for (int64_t term = 0; term < process.terms; ++term) {
        tile.design[term * kStride + i] = process.design[row * process.terms + term];
      }
    }
    find_residuals(process, tile);
    for (int64_t i = 0; i < count; i += kLanes) find_squares(process, tile, i);
    for (int64_t i = 0; i < count; ++i) {
      for (int pair = 0; pair < 4; ++pair) {
        blocks[4 * (begin + i) + pair] =
            process.constants[begin + i] - 0.5 * tile.squares[pair * kStride + i];
      }
    }
  }
}

}  // namespace decursus::DECURSUS_LEVEL
