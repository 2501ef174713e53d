// The log density of each row given the row before, for each pair of states. One row to a lane.
#include "markov/markov.h"
#include "simd/lanes.h"

namespace decursus::DECURSUS_LEVEL {
namespace {

// Some rows turned on their side: each field is a stack of lines of kStride numbers.
struct Tile {
  Tile(double* scratch, int64_t dimensions)
      : residuals(scratch + kStride - kTile),
        decays(scratch + 2 * dimensions * kStride),
        scales(decays + dimensions * kStride),
        points(scales + dimensions * kStride),
        innovations(points + dimensions * kStride),
        squares(innovations + dimensions * kStride),
        design(squares + 4 * kStride) {}

  double* residuals;  // by dimension and state; just ahead of a line is the row before the tile
  double* decays;
  double* scales;
  double* points;
  double* innovations;
  double* squares;
  double* design;
};

// The entries of a matrix's column in these rows.
inline Lanes column(const double* top, int64_t width, const int64_t (&rows)[kLanes]) {
  double entries[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) entries[lane] = top[rows[lane] * width];
  return load(entries);
}

void find_residuals(const Process& process, const Tile& tile) {
  const int64_t dimensions = process.dimensions, terms = process.terms;
  for (int64_t k = 0; k < dimensions; ++k) {
    for (int state = 0; state < 2; ++state) {
      double* line = tile.residuals + (2 * k + state) * kStride;
      const double* means = process.means + state * terms * dimensions + k;
      line[-1] = line[kTile - 1];
      Lanes residuals[kTile / kLanes];
      const double* points = tile.points + k * kStride;
      for (int i = 0; i < kTile / kLanes; ++i) residuals[i] = load(points + i * kLanes);
      for (int64_t term = 0; term < terms; ++term) {
        const double mean = means[term * dimensions], *design = tile.design + term * kStride;
        for (int i = 0; i < kTile / kLanes; ++i) residuals[i] -= load(design + i * kLanes) * mean;
      }
      for (int i = 0; i < kTile / kLanes; ++i) store(line + i * kLanes, residuals[i]);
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
      const Lanes before = load(residuals + pair / 2 * kStride - 1);
      const Lanes now = load(residuals + pair % 2 * kStride);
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

void ar_blocks(const Process& given, double* scratch, double* blocks) {
  const Process process = given;  // A local copy, which no store can be feared to change.
  const int64_t dimensions = process.dimensions, rows = process.offsets[process.patients];
  const Tile tile(scratch, dimensions);
  for (int64_t begin = 0, patient = 0; begin < rows; begin += kTile) {
    const int64_t count = rows - begin < kTile ? rows - begin : kTile;
    for (int64_t i = 0; i < count; i += kLanes) {
      int64_t row[kLanes], step[kLanes], owner[kLanes];
      for (int lane = 0; lane < kLanes; ++lane) {
        // Lanes past the last row repeat it.
        row[lane] = begin + (i + lane < count ? i + lane : count - 1);
        patient += row[lane] == process.offsets[patient + 1];
        step[lane] = process.steps[row[lane]], owner[lane] = patient;
      }
      for (int64_t k = 0; k < dimensions; ++k) {
        store(tile.points + k * kStride + i, column(process.points + k, dimensions, row));
        store(tile.decays + k * kStride + i, column(process.decays + k, dimensions, step));
        store(tile.scales + k * kStride + i, column(process.boosts + k, dimensions, step) *
                                                 column(process.precisions + k, dimensions, owner));
      }
      for (int64_t term = 0; term < process.terms; ++term) {
        store(tile.design + term * kStride + i, column(process.design + term, process.terms, row));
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
