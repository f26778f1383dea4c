#pragma once

#include <optional>
#include <string>

#include "kinds/quaternion.h"

namespace motionpiece {

// One way to write a rotation as numbers.
class RotationForm {
 public:
  static constexpr int kMaxWidth = 9;

  // `kind` is wxyz, xyzw, rotvec, 6d, matrix, or euler- and three of SciPy's letters.
  RotationForm(const std::string& kind, bool in_degrees);

  int width() const;

  // A unit quaternion, or nothing if the numbers are not even roughly a rotation.
  std::optional<Quaternion> read(const double* numbers) const;
  void write(const Quaternion& rotation, double* numbers) const;

 private:
  enum class Type { kWxyz, kXyzw, kVector, kTwoRows, kMatrix, kEuler };

  Quaternion read_unchecked(const double* numbers) const;
  void write_euler(const Quaternion& rotation, double* numbers) const;

  Type type_;
  double unit_;                // in radians
  std::array<int, 3> axes_{};  // of Euler angles, as turns about fixed axes
  bool reversed_ = false;      // turns about moving axes are those, in the opposite order
};

}  // namespace motionpiece
