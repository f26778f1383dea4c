#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace motionpiece {

// How one column's values change in a varied copy of a chunk. fit/copies.py says why.
struct Variation {
  // `values` has `frames` numbers, `stride` apart. Their motion grows by `gain`, and moves by
  // `shift`.
  void apply(double* values, size_t frames, size_t stride, double gain, double shift) const {
    const double centre = from_zero ? 0 : values[frames / 2 * stride];
    for (; frames--; values += stride) {
      double motion = *values - centre;
      if (period) motion -= period * std::nearbyint(motion / period);
      bool rests = false;
      for (const double value : resting) rests |= *values == value;
      const double changed[] = {motion * gain + shift, 0};
      *values = std::min(std::max(changed[rests] + *values, lowest), highest);
    }
  }

  bool from_zero;
  double period, lowest, highest;
  std::vector<double> resting;
};

}  // namespace motionpiece
