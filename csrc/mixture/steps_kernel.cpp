#include <math.h>

#include "mixture/steps.h"
#include "simd/lanes.h"

namespace decursus::DECURSUS_LEVEL {
namespace {

#ifdef DECURSUS_GNU
using Singles = float __attribute__((vector_size(sizeof(Lanes))));
using Whole = int32_t __attribute__((vector_size(sizeof(Lanes))));
#else
using Singles = float;
using Whole = int32_t;
#endif
constexpr int kWidth = sizeof(Singles) / sizeof(float);
// As many running sums as the registers hold beside their operands.
constexpr int kTileRows = 6, kTileVectors = kWidth == 16 ? 4 : 2;

template <class To, class From>
To bits_of(const From* from) {
  To to;
  std::memcpy(&to, from, sizeof to);
  return to;
}

Singles read(const float* from) { return bits_of<Singles>(from); }
void write(float* to, Singles x) { std::memcpy(to, &x, sizeof x); }
Singles every(float x) { return x - Singles{}; }

// A sum in kRun parts, however wide the vectors are.
struct Sum {
  float parts[kRun] = {};
  void add(int64_t at, Singles x) { write(parts + at % kRun, read(parts + at % kRun) + x); }
  double total() const {
    double sum = 0;
    for (const float part : parts) sum += part;
    return sum;
  }
};

// exp(x) for x <= 0, with a floor that keeps slow subnormals out of later products.
Singles exp_of_negative(Singles x) {
  constexpr float kFloor = -30, kRounder = 0x1.8p23f + 127;
  x = x > kFloor ? x : every(kFloor);
  const Singles rounded = x * 1.44269504f + kRounder, r = x - (rounded - kRounder) * 0.693147181f;
  const Whole power = (bits_of<Whole>(&rounded) & 0xFF) << 23;
  const Singles tail = 1.f / 6 + r * (1.f / 24 + r * (1.f / 120));
  return (1.f + r * (1.f + r * (0.5f + r * tail))) * bits_of<Singles>(&power);
}

// log(x) for x >= 1: the exponent, and 2 atanh((m - 1) / (m + 1)) for the mantissa m.
Singles log_of(Singles x) {
  const Whole bits = bits_of<Whole>(&x);
  const Whole mantissa = (bits & 0x7FFFFF) | 0x3F800000, exponent = (bits >> 23) | 0x4B000000;
  const Singles m = bits_of<Singles>(&mantissa), r = (m - 1.f) / (m + 1.f), s = r * r;
  return (bits_of<Singles>(&exponent) - (0x1p23f + 127)) * 0.693147181f +
         r * (2.f + s * (2.f / 3 + s * (2.f / 5 + s * (2.f / 7 + s * (2.f / 9)))));
}

// The root of a squared distance, which rounding can make negative.
Singles root_of(Singles x) {
  float each[kWidth];
  write(each, x > 1e-12f ? x : every(1e-12f));
  for (float& one : each) one = sqrtf(one);
  return read(each);
}

template <int kRows, int kVectors>
void multiply_tile(const Product& p, int64_t row, int64_t column) {
  Singles sums[kRows][kVectors] = {};
  const float *left = p.left + row * p.stride, *right = p.right + column;
  for (int64_t at = 0; at < p.inner; ++at, right += p.columns) {
    for (int r = 0; r < kRows; ++r) {
      const Singles factor = every(left[r * p.stride + at]);
      for (int v = 0; v < kVectors; ++v) sums[r][v] += factor * read(right + v * kWidth);
    }
  }
  for (int r = 0; r < kRows; ++r) {
    for (int v = 0; v < kVectors; ++v) {
      write(p.out + (row + r) * p.columns + column + v * kWidth, sums[r][v]);
    }
  }
}

template <int kRows, int kVectors>
void multiply_columns(const Product& p, int64_t row, int64_t column) {
  for (; row + kRows <= p.rows; row += kRows) multiply_tile<kRows, kVectors>(p, row, column);
  if constexpr (kRows > 1) multiply_columns<kRows - 1, kVectors>(p, row, column);
}

template <int kVectors>
void multiply_from(const Product& p, int64_t column) {
  for (; column + kVectors * kWidth <= p.columns; column += kVectors * kWidth) {
    multiply_columns<kTileRows, kVectors>(p, 0, column);
  }
  if constexpr (kVectors > 1) multiply_from<kVectors - 1>(p, column);
}

}  // namespace

void multiply(const Product& product) { multiply_from<kTileVectors>(product, 0); }

void find_highest(const Scores& scores, const float* intercepts, float* highest, int32_t* labels) {
  for (int64_t at = 0; at < scores.points; at += kWidth) {
    Singles best = every(-1e30f);
    Whole label{};
    for (int32_t cluster = 0; cluster < scores.clusters; ++cluster) {
      float* const cell = scores.values + cluster * scores.points + at;
      const Singles score = read(cell) + intercepts[cluster];
      write(cell, score);
      label = score > best ? cluster - Whole{} : label;
      best = score > best ? score : best;
    }
    write(highest + at, best);
    std::memcpy(labels + at, &label, sizeof label);
  }
}

double soften(const Scores& scores, float* highest, const float* weights, double* shares) {
  Sum likelihood;
  for (int64_t at = 0; at < scores.points; at += kWidth) {
    const Singles top = read(highest + at), weight = read(weights + at);
    Singles total{};
    for (int64_t cluster = 0; cluster < scores.clusters; ++cluster) {
      float* const cell = scores.values + cluster * scores.points + at;
      const Singles odds = exp_of_negative(read(cell) - top);
      write(cell, odds);
      total += odds;
    }
    likelihood.add(at, weight * (log_of(total) + top));
    write(highest + at, weight / total);
  }
  for (int64_t cluster = 0; cluster < scores.clusters; ++cluster) {
    float* const row = scores.values + cluster * scores.points;
    Sum share;
    for (int64_t at = 0; at < scores.points; at += kWidth) {
      const Singles membership = read(row + at) * read(highest + at);
      write(row + at, membership);
      share.add(at, membership);
    }
    shares[cluster] = share.total();
  }
  return likelihood.total();
}

double mean_silhouette(const Scores& products, const float* solved, const float* norms,
                       const int32_t* labels, const float* weights) {
  Sum sum;
  for (int64_t at = 0; at < products.points; at += kWidth) {
    const Whole label = bits_of<Whole>(labels + at);
    Singles norm{}, own{}, other = every(1e18f);
    for (int32_t cluster = 0; cluster < products.clusters; ++cluster) {
      const int64_t cell = cluster * products.points + at;
      const Singles product = read(products.values + cell), square = norms[cluster] - 2.f * product;
      norm += product * read(solved + cell);
      own = label == cluster ? square : own;
      other = label == cluster ? other : square < other ? square : other;
    }
    own = root_of(own + norm), other = root_of(other + norm);
    sum.add(at, read(weights + at) * (other - own) / (own > other ? own : other));
  }
  return sum.total();
}

void add_rows(int64_t count, int64_t width, const float* rows, const float* weights,
              const int32_t* labels, float* sums) {
  for (int64_t row = 0; row < count; ++row, rows += width) {
    float* const sum = sums + labels[row] * width;
    const Singles weight = every(weights[row]);
    for (int64_t at = 0; at < width; at += kWidth) {
      write(sum + at, read(sum + at) + weight * read(rows + at));
    }
  }
}

double try_seed(int64_t points, float norm, const float* norms, const float* nearest,
                const float* weights, float* products) {
  Sum cost;
  for (int64_t at = 0; at < points; at += kWidth) {
    Singles square = read(norms + at) + norm - 2.f * read(products + at);
    square = square > 0.f ? square : Singles{};
    square = square < read(nearest + at) ? square : read(nearest + at);
    write(products + at, square);
    cost.add(at, square * read(weights + at));
  }
  return cost.total();
}

}  // namespace decursus::DECURSUS_LEVEL
