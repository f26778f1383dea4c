#pragma once

#include <cmath>

#include "base/error.h"
#include "kinds/kind.h"

namespace motionpiece {

// Values that wrap around. The path takes the short way from each frame to the next, so crossing
// the seam is free. Values decode into [wrap_from, wrap_from + period).
class Angle final : public Kind {
 public:
  Angle(double period, double wrap_from) : period_(period), wrap_from_(wrap_from) {
    if (!(period > 0 && period < 1e200 && std::abs(wrap_from) < 1e200))
      fail("an angle's period must be above 0, and its numbers below 1e200");
  }

  void to_path(double* values, int frames, double origin, double scale) const override {
    values[0] = wrapped(values[0]);
    for (int t = 1; t < frames; ++t) {
      const double turn = values[t] - values[t - 1];
      if (std::abs(turn) > period_ / 2) values[t] -= period_ * std::floor(turn / period_ + 0.5);
    }
    Kind::to_path(values, frames, origin, scale);
  }

  void from_path(const double* anchors, const double* path, double step, int frames, double* values,
                 size_t stride) const override {
    for (int t = 0; t < frames; ++t) values[t * stride] = wrapped(anchors[t] + step * path[t]);
  }

  void to_error(double* differences, size_t frames, size_t stride) const override {
    for (size_t i = 0; i < frames * stride; i += stride)
      differences[i] -= period_ * std::nearbyint(differences[i] / period_);
  }

  double lap() const override { return period_; }
  double brought_near(double value) const override { return std::fmod(value, period_); }

  Extent extent(const Reach& reach, int horizon) const override {
    const double distance = std::abs(wrap_from_ - reach.origin) + period_ * (1 + horizon / 2.0);
    return {distance, 2 * distance, period_, period_};
  }

  Reach checked_starts(const Reach& reach, double tolerance) const override {
    if (period_ * 0x1p20 < tolerance) fail("a period is far below its tolerance");
    return {wrap_from_, wrap_from_ + period_, reach.origin};
  }

  double wrapped(double value) const override {
    return value - period_ * std::floor((value - wrap_from_) / period_);
  }

 private:
  double period_, wrap_from_;
};

}  // namespace motionpiece
