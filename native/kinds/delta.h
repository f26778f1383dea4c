#pragma once

#include "base/error.h"
#include "kinds/kind.h"

namespace motionpiece {

// Each value is a move. The path is their running sum, so the robot does not drift.
class Delta final : public Kind {
 public:
  void to_path(double* values, int frames, double origin, double scale) const override {
    Kind::to_path(values, frames, origin, scale);
    for (int t = 1; t < frames; ++t) values[t] += values[t - 1];
  }

  void from_path(const double*, const double* path, double step, int frames, double* values,
                 size_t stride) const override {
    for (int t = 0; t < frames; ++t) values[t * stride] = step * (path[t] - (t ? path[t - 1] : 0));
  }

  void to_error(double* differences, size_t frames, size_t stride) const override {
    for (size_t t = 1; t < frames; ++t) differences[t * stride] += differences[(t - 1) * stride];
  }

  bool starts_at_zero() const override { return true; }

  Extent extent(const Reach& reach, int horizon) const override {
    const double distance = farthest(reach) * horizon, move = reach.highest - reach.lowest;
    return {distance, 2 * distance, move, move};
  }

  Reach checked_starts(const Reach& reach, double) const override {
    if (reach.origin != 0) fail("a delta column counts from 0");
    return reach;
  }
};

}  // namespace motionpiece
