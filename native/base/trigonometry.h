#pragma once

// A system's sine or arctangent may differ in its last bit, and with it a token. These use only
// operations that IEEE 754 defines exactly.

#include <cmath>

namespace motionpiece {

constexpr double kPi = 3.141592653589793;

struct SineAndCosine {
  double sine, cosine;
};

inline SineAndCosine sine_and_cosine(double angle) {
  // The series converge quickly on a quarter of the angle, which is then doubled twice.
  const double x = (std::abs(angle) <= kPi ? angle : std::remainder(angle, 2 * kPi)) / 4;
  double sine = 1, cosine = 1;
#pragma GCC unroll 8
  for (int n = 16; n > 0; n -= 2) {
    sine = 1 - sine * x * x * (1.0 / (n * (n + 1)));
    cosine = 1 - cosine * x * x * (1.0 / (n * (n - 1)));
  }
  sine *= x;
  for (int doubling = 0; doubling < 2; ++doubling) {
    const double twice = 2 * sine * cosine;
    cosine = (cosine - sine) * (cosine + sine), sine = twice;
  }
  return {sine, cosine};
}

// As std::atan2, for numbers whose squares neither overflow nor matter if they underflow.
inline double angle_of(double y, double x) {
  if (x < 0) return (y < 0 ? -kPi : kPi) - angle_of(y, -x);
  const double length = std::sqrt(x * x + y * y);
  if (length == 0) return 0;
  double tangent = y / (length + x);  // of half the angle; then of a quarter and an eighth
  for (int halving = 0; halving < 2; ++halving) tangent /= 1 + std::sqrt(1 + tangent * tangent);
  double series = 0;
#pragma GCC unroll 12
  for (int n = 23; n > 0; n -= 2) series = 1.0 / n - series * tangent * tangent;
  return 8 * tangent * series;
}

}  // namespace motionpiece
