#pragma once

#include <array>

#include "base/trigonometry.h"

namespace motionpiece {

using Vector3 = std::array<double, 3>;

inline double dot(const Vector3& a, const Vector3& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

inline Vector3 cross(const Vector3& a, const Vector3& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

inline Vector3 scaled(const Vector3& a, double factor) {
  return {a[0] * factor, a[1] * factor, a[2] * factor};
}

struct Quaternion {
  double w = 1;
  Vector3 v = {0, 0, 0};

  // The turn about a vector by its length in radians. No two results lie further apart, as
  // rotations, than their vectors do.
  static Quaternion about(const Vector3& vector) {
    const double angle = std::sqrt(dot(vector, vector));
    const auto [sine, cosine] = sine_and_cosine(angle / 2);
    return {cosine, scaled(vector, angle > 0 ? sine / angle : 0)};
  }

  // The inverse of `about`. A negative w gives the long way round, of up to a whole turn.
  Vector3 vector() const {
    const double sine = std::sqrt(dot(v, v)), angle = 2 * angle_of(sine, w);
    return sine > 1e-100 ? scaled(v, angle / sine) : Vector3{angle, 0, 0};
  }

  double along(const Quaternion& other) const { return w * other.w + dot(v, other.v); }
  double length() const { return std::sqrt(along(*this)); }
  Quaternion times(double factor) const { return {w * factor, scaled(v, factor)}; }
  Quaternion inverse() const { return {w, scaled(v, -1)}; }
  Quaternion nearest_to(const Quaternion& other) const {
    return along(other) < 0 ? times(-1) : *this;
  }

  // The same for q and -q: its first number that is not 0 is positive.
  Quaternion canonical() const {
    const double first = w != 0 ? w : v[0] != 0 ? v[0] : v[1] != 0 ? v[1] : v[2];
    return times(first < 0 ? -1 : 1);
  }

  Quaternion operator*(const Quaternion& b) const {
    Quaternion product{w * b.w - dot(v, b.v), cross(v, b.v)};
    for (int i = 0; i < 3; ++i) product.v[i] += w * b.v[i] + b.w * v[i];
    return product;
  }

  double degrees_to(const Quaternion& other) const {
    const Quaternion between = inverse() * other;
    return angle_of(std::sqrt(dot(between.v, between.v)), std::abs(between.w)) * (360 / kPi);
  }
};

}  // namespace motionpiece
