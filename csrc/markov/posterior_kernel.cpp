// Exact forward-backward. The forward pass works in logarithms, so no evidence is too strong, and
// leaves P(previous state | state, rows so far). The backward pass then needs only products.
#include "markov/log_sum.h"
#include "markov/markov.h"

namespace decursus::DECURSUS_LEVEL {
namespace {

// Each lane walks through one patient, and takes up the next in line when that one ends.
struct Walk {
  int64_t patient = -1, row = 0, end = 0;
};

double at_most_one(double x) { return x > 1 ? 1 : x; }

// Turns the forward pass's shares into posteriors, given those of the last state.
void smooth(const Posterior& out, int64_t begin, int64_t end, double off, double on) {
  for (int64_t row = end - 1; row >= begin; --row) {
    double* pair = out.pairs + 4 * row;
    // As a ratio, a state that is certain comes out as exactly 1.
    out.probability[row] = on / (off + on);
    pair[0] *= off, pair[1] *= on, pair[2] *= off, pair[3] *= on;
    off = pair[0] + pair[1], on = pair[2] + pair[3];
  }
  double cumulative = 0, episodes = 0;
  for (int64_t row = begin; row < end; ++row) {
    const double* pair = out.pairs + 4 * row;
    const double at_risk = pair[0] + pair[1];
    if (at_risk > 0) cumulative += (1 - cumulative) * (pair[1] / at_risk);
    if (cumulative < out.probability[row]) cumulative = out.probability[row];
    out.cumulative[row] = at_most_one(cumulative);
    out.episodes[row] = episodes += pair[1];
  }
}

}  // namespace

void forward_backward(const Chains& chains, const Posterior& out) {
  Walk walks[kLanes];
  double off[kLanes] = {}, on[kLanes] = {}, scale[kLanes] = {};
  double block[4][kLanes] = {}, share[4][kLanes];
  for (int64_t next = 0, done = 0; done < chains.patients;) {
    for (int lane = 0; lane < kLanes; ++lane) {
      Walk& walk = walks[lane];
      if (walk.row == walk.end) {
        if (next == chains.patients) continue;
        walk = {next, chains.offsets[next], chains.offsets[next + 1]};
        ++next;
        off[lane] = scale[lane] = 0, on[lane] = kImpossible;
      }
      const int label = chains.labels[walk.row];
      for (int i = 0; i < 4; ++i) {
        block[i][lane] = label == 1 - i % 2 ? kImpossible : chains.blocks[4 * walk.row + i];
      }
    }
    const LogSum to_off = log_sum(load(off) + load(block[0]), load(on) + load(block[2]));
    const LogSum to_on = log_sum(load(off) + load(block[1]), load(on) + load(block[3]));
    Lanes top = to_off.total < to_on.total ? to_on.total : to_off.total;
    top = top > kImpossible ? top : Lanes{};
    store(off, to_off.total - top), store(on, to_on.total - top), store(scale, load(scale) + top);
    store(share[0], to_off.first), store(share[1], to_on.first);
    store(share[2], to_off.second), store(share[3], to_on.second);

    bool summed = false;
    double total[kLanes], last_off[kLanes], last_on[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      Walk& walk = walks[lane];
      if (walk.row == walk.end) continue;
      for (int i = 0; i < 4; ++i) out.pairs[4 * walk.row + i] = share[i][lane];
      if (++walk.row < walk.end) continue;
      if (!summed) {
        const LogSum last = log_sum(load(off), load(on));
        store(total, last.total), store(last_off, last.first), store(last_on, last.second);
        summed = true;
      }
      out.log_likelihood[walk.patient] = scale[lane] + total[lane];
      smooth(out, chains.offsets[walk.patient], walk.end, last_off[lane], last_on[lane]);
      ++done;
    }
  }
}

}  // namespace decursus::DECURSUS_LEVEL
