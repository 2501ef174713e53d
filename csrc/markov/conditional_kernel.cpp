// The likelihood of known labels under a mixture of chains, and its gradient, for fitting.
//
// A fit evaluates these hundreds of times, so the weights are multiplied and rescaled, without
// logarithms. Each chain runs twice in neighbouring lanes: free, and held to the labels.
#include <cmath>

#include "markov/markov.h"
#include "simd/lanes.h"

namespace decursus::DECURSUS_LEVEL {
namespace {

constexpr int kWalks = 2 * kMostChains;
// No state falls further behind than this, so that it can come back and no sum is 0.
constexpr double kFloor = 1e-200;

struct Step {
  double off[kWalks], on[kWalks];  // the shares of the previous row's states
  double scale[kWalks];
};
static_assert(sizeof(Step) == kScratchPerRow * sizeof(double));

// By label (free, 0, 1): each walk's factor on state 0 and on state 1.
struct Factors {
  double off[3][kWalks], on[3][kWalks];
};

int kind_of(int label) { return label == 0 || label == 1 ? label + 1 : 0; }

// Keeps slow subnormals away, and infinity from a state that the labels rule out.
Lanes bounded(Lanes x) { return lesser(x + 1e-50, splat(1 / kFloor)); }

void forward(const double* odds, const int8_t* labels, int64_t rows, const Factors& factors,
             Step* steps, double* logs) {
  double off[kWalks], on[kWalks], product[kWalks];
  for (int k = 0; k < kWalks; ++k) off[k] = product[k] = 1, on[k] = logs[k] = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const double* w = odds + 4 * row;
    const int kind = kind_of(labels[row]);
    for (int k = 0; k < kWalks; k += kLanes) {
      const Lanes was_off = load(off + k), was_on = load(on + k);
      const Lanes to_off = (was_off * w[0] + was_on * w[2]) * load(factors.off[kind] + k) + kFloor;
      const Lanes to_on = (was_off * w[1] + was_on * w[3]) * load(factors.on[kind] + k);
      const Lanes scale = 1.0 / (to_off + to_on);
      store(steps[row].off + k, was_off), store(steps[row].on + k, was_on);
      store(steps[row].scale + k, scale), store(product + k, load(product + k) * (to_off + to_on));
      store(off + k, to_off * scale), store(on + k, to_on * scale);
    }
    int large = 0;
    for (int k = 0; k < kWalks; k += kLanes) {
      large |= at_most(splat(1e100), load(product + k)) | at_most(load(product + k), splat(1e-100));
    }
    if (!large && row + 1 < rows) continue;
    for (int k = 0; k < kWalks; ++k) logs[k] += log(product[k]), product[k] = 1;
  }
}

// Writes the sum of the walks' pair posteriors, each times its `share`.
void backward(const double* odds, const int8_t* labels, int64_t rows, const Factors& factors,
              const Step* steps, const double* share, double* sums) {
  double off[kWalks], on[kWalks], pairs[4][kWalks];
  for (int k = 0; k < kWalks; ++k) off[k] = on[k] = 1;
  for (int64_t row = rows - 1; row >= 0; --row) {
    const double* w = odds + 4 * row;
    const int kind = kind_of(labels[row]);
    for (int k = 0; k < kWalks; k += kLanes) {
      const Lanes scale = load(steps[row].scale + k);
      const Lanes to_off = load(off + k) * (scale * load(factors.off[kind] + k));
      const Lanes to_on = load(on + k) * (scale * load(factors.on[kind] + k));
      const Lanes was_off = load(steps[row].off + k) * load(share + k);
      const Lanes was_on = load(steps[row].on + k) * load(share + k);
      store(pairs[0] + k, was_off * w[0] * to_off), store(pairs[1] + k, was_off * w[1] * to_on);
      store(pairs[2] + k, was_on * w[2] * to_off), store(pairs[3] + k, was_on * w[3] * to_on);
      store(off + k, bounded(w[0] * to_off + w[1] * to_on));
      store(on + k, bounded(w[2] * to_off + w[3] * to_on));
    }
    for (int i = 0; i < 4; ++i) {
      const double* p = pairs[i];
      sums[4 * row + i] = ((p[0] + p[1]) + (p[2] + p[3])) + ((p[4] + p[5]) + (p[6] + p[7]));
    }
  }
}

}  // namespace

void conditional(const Chains& chains, const Mixture& mixture, double* scratch,
                 double* log_likelihood, double* slopes) {
  Factors factors;
  for (int kind = 0; kind < 3; ++kind) {
    for (int k = 0; k < kWalks; ++k) {
      const bool held = k % 2;
      const double tilt = k / 2 < mixture.chains ? mixture.tilts[k / 2] : 0;
      factors.off[kind][k] = held && kind == 2 ? 0 : 1;
      factors.on[kind][k] = held && kind == 1 ? 0 : exp(tilt);
    }
  }
  Step* steps = reinterpret_cast<Step*>(scratch);
  for (int64_t patient = 0; patient < chains.patients; ++patient) {
    const int64_t begin = chains.offsets[patient], rows = chains.offsets[patient + 1] - begin;
    const double* odds = chains.blocks + 4 * begin;
    double logs[kWalks], share[kWalks] = {}, top = -HUGE_VAL, total = 0;
    forward(odds, chains.labels + begin, rows, factors, steps, logs);
    for (int k = 1; k < 2 * mixture.chains; k += 2) {
      logs[k] -= logs[k - 1];
      top = logs[k] > top ? logs[k] : top;
    }
    for (int k = 1; k < 2 * mixture.chains; k += 2) {
      total += share[k] = mixture.shares[k / 2] * exp(logs[k] - top);
    }
    log_likelihood[patient] = top + log(total);
    for (int k = 1; k < 2 * mixture.chains; k += 2) {
      share[k] *= mixture.weights[patient] / total;
      share[k - 1] = -share[k];
    }
    backward(odds, chains.labels + begin, rows, factors, steps, share, slopes + 4 * begin);
  }
}

}  // namespace decursus::DECURSUS_LEVEL
