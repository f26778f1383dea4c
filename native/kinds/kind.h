#pragma once

#include <cstddef>

#include "base/vectors.h"

namespace motionpiece {

// The values that a column can encode, and the value from which its path is measured.
struct Reach {
  double lowest, highest, origin;
};

// Bounds on a column's path within one chunk, in the column's unit.
struct Extent {
  double distance;  // from the origin
  double width;     // between any two frames
  double move;      // from one frame to the next
  double turn;      // from one move to the next
};

// What a column's values mean. A kind turns them into a path, which is what a basis approximates
// to within the tolerance, and it turns the approximation back. This class is the plain position.
class Kind {
 public:
  virtual ~Kind() = default;

  // Values to their path in grid steps, in place. `scale` is the number of steps in one unit.
  virtual void to_path(double* values, int frames, double origin, double scale) const {
    vectorized([=](auto) MOTIONPIECE_KERNEL {
      for (int t = 0; t < frames; ++t) values[t] = (values[t] - origin) * scale;
    });
  }

  // The way back. On frame t the path lies `path[t]` steps from the value `anchors[t]`.
  virtual void from_path(const double* anchors, const double* path, double step, int frames,
                         double* values, size_t stride) const {
#pragma GCC unroll 4
    for (int t = 0; t < frames; ++t) values[t * stride] = anchors[t] + step * path[t];
  }

  // Turns decoded minus original values into the signed error that the tolerance bounds, in place.
  virtual void to_error(double* /*differences*/, size_t /*frames*/, size_t /*stride*/) const {}

  // How far a path can be moved as a whole without changing its values; 0 if not at all.
  virtual double lap() const { return 0; }

  // A value that means the same, and is within any reach if there is such a one.
  virtual double brought_near(double value) const { return value; }

  // The value that means the same within the range that the column decodes to.
  virtual double wrapped(double value) const { return value; }

  // Is the path known to stand at 0 just before the chunk?
  virtual bool starts_at_zero() const { return false; }

  virtual Extent extent(const Reach& reach, int /*horizon*/) const {
    const double width = reach.highest - reach.lowest;
    return {farthest(reach), width, width, 2 * width};
  }

  // Where a path can begin. Throws if the kind does not go with this reach and tolerance.
  virtual Reach checked_starts(const Reach& reach, double /*tolerance*/) const { return reach; }

 protected:
  static double farthest(const Reach& reach) {
    const double above = reach.highest - reach.origin, below = reach.origin - reach.lowest;
    return above > below ? above : below;
  }
};

}  // namespace motionpiece
