#pragma once

#include <vector>

#include "kinds/rotation_form.h"

namespace motionpiece {

// Columns that together hold a rotation, or for `delta` a turn on each frame.
//
// A basis sees three signals in their place: the rotation vector from `reference` to the rotation,
// or for turns the change of the vector of all turns so far. The signals are in degrees times the
// root of 3, so if each is within a tolerance, the rotation is within that many degrees.
class RotationGroup {
 public:
  static constexpr double kSignalPerRadian = 1.7320508075688772 * 180 / kPi;
  static constexpr int kAllValid = -1;

  // `world`: is a turn about the fixed axes, or else about the body's own?
  RotationGroup(RotationForm form, std::vector<int64_t> columns, bool delta, bool world,
                const std::array<double, 4>& reference);

  const std::vector<int64_t>& columns() const { return columns_; }

  // A chunk whose frames have `stride` values, of which those at `places` are the group's.
  struct View {
    double* values;
    int frames;
    size_t stride;
    const size_t* places;
  };

  // In place; the places after the third become 0. Returns the first frame that is no rotation.
  int to_signals(const View& chunk) const;
  void from_signals(const View& chunk) const;

  // Writes to each of `decoded`'s places its angle from `original`, in degrees; NaN for no
  // rotation.
  void to_errors(const View& original, const View& decoded) const;

 private:
  std::optional<Quaternion> read(const View& chunk, int frame) const;
  Quaternion turned(const Quaternion& pose, const Quaternion& turn) const {
    return world_ ? turn * pose : pose * turn;
  }

  RotationForm form_;
  std::vector<int64_t> columns_;
  bool delta_, world_;
  Quaternion reference_;
};

}  // namespace motionpiece
