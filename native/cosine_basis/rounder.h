#pragma once

#include "base/bits.h"
#include "cosine_basis/cosine_column.h"
#include "cosine_basis/shapes.h"
#include "quantize/quantizer.h"

namespace motionpiece {

// A whole number for each shape. Most are 0, and only those in `used` are read.
struct Coefficients {
  static_assert(kMostShapes == 2 * 64);

  void set(int shape, double value) {
    values[shape] = value;
    value != 0 ? set_bit(used, shape) : clear_bit(used, shape);
  }
  double operator[](int shape) const { return test_bit(used, shape) ? values[shape] : 0; }
  int last() const { return used[1] ? 64 + highest_bit(used[1]) : highest_bit(used[0] | 1); }

  // Calls visit(shape) for each that is not 0, in order, from shape 0 or 1 on.
  template <typename Visit>
  MOTIONPIECE_INLINE void for_each(Visit visit, int first = 0) const {
    for (uint64_t rest = used[0] >> first << first; rest; rest &= rest - 1) visit(lowest_bit(rest));
    for (uint64_t rest = used[1]; rest; rest &= rest - 1) visit(64 + lowest_bit(rest));
  }

  alignas(32) double values[kMostShapes];
  uint64_t used[kMostShapes / 64] = {};
};

// Sets `path`, of `padded_frames` values, to the sum of the shapes and corrections that are stated.
// `level` adds to the first coefficient.
void add_up(const Shapes& shapes, const Quantizer::Stated& stated, int64_t level, double unit,
            double* path);

// Finds whole coefficients whose sum stays within the bound, or nearly so.
//
// Rounding each to the nearest would miss the bound on some frame of most lively chunks, and a
// correction is both a spike and several tokens. So while a frame is out, the one coefficient whose
// move by one does most for the worst frames is moved.
class Rounder {
 public:
  explicit Rounder(int horizon) : misses_(padded(horizon)) {}

  // `targets` has the shapes' number of frames, padded with zeros. Returns true if the sum that a
  // decoder will add up is within the bound.
  bool round(const Shapes& shapes, const Rounding& rounding, bool from_zero, const double* targets);

  const Coefficients& coefficients() const { return coefficients_; }
  double* misses() { return misses_.data(); }  // [frame]: the target less that sum
  const double* misses() const { return misses_.data(); }

 private:
  Coefficients coefficients_;
  Aligned<double> misses_;
};

// Brings each miss within the bound, and calls state(frame, correction) for those that were not.
template <typename State>
void correct(double* misses, int frames, State state) {
  for (int t = 0; t < frames; ++t) {
    if (std::abs(misses[t]) <= kBound) continue;
    const int64_t correction = int64_t(misses[t] / kBound);  // towards zero, for the smallest spike
    misses[t] -= double(correction) * kBound;
    state(t, correction);
  }
}

}  // namespace motionpiece
