#include "cosine_basis/shapes.h"

#include <algorithm>
#include <cmath>

namespace motionpiece {
namespace {

// sin(pi * numerator / denominator). A system's own sine may differ in its last bit, and this one,
// which only adds, multiplies and divides, cannot.
double sine_of_fraction(int numerator, int denominator) {
  const double sign = numerator / denominator % 2 ? -1 : 1;
  const int rest = numerator % denominator;
  const double angle = 3.141592653589793 * std::min(rest, denominator - rest) / denominator;
  double series = 1;
  for (int n = 24; n > 0; n -= 2) series = 1 - series * angle * angle / (n * (n + 1));
  return sign * angle * series;
}

double inner(const double* a, const double* b, int size) {
  double sum = 0;
  for (int i = 0; i < size; ++i) sum += a[i] * b[i];
  return sum;
}

}  // namespace

Shapes::Shapes(int frames_, bool from_zero)
    : frames(frames_),
      count(std::min(frames, kMostShapes)),
      padded_frames(padded(frames)),
      padded_count(padded(count)),
      by_shape(count * padded_frames),
      by_frame(frames * padded_count),
      peaks(padded_frames) {
  const int last = frames - 1 + from_zero;
  for (int k = 0; k < count; ++k) {
    double* shape = &by_shape[k * padded_frames];
    const int half_waves = k - 1 + from_zero;
    for (int t = 0; t < frames; ++t) {
      const int time = t + from_zero;
      shape[t] = half_waves < 0 ? 1 : half_waves ? sine_of_fraction(half_waves * time, last) : time;
    }
    // Gram-Schmidt: a shape keeps only what the slower ones cannot say.
    for (int earlier = 0; earlier < k; ++earlier) {
      const double* other = &by_shape[earlier * padded_frames];
      const double overlap = inner(shape, other, frames);
      for (int t = 0; t < frames; ++t) shape[t] -= overlap * other[t];
    }
    const double length = std::sqrt(inner(shape, shape, frames));
    for (int t = 0; t < frames; ++t) by_frame[t * padded_count + k] = shape[t] /= length;
  }
  rough_by_shape.assign(by_shape.begin(), by_shape.end());
  rough_by_frame.assign(by_frame.begin(), by_frame.end());
  for (int k = 0; k < count; ++k)
    for (int t = 0; t < frames; ++t)
      peaks[t] = std::max(peaks[t], std::abs(rough_by_shape[k * padded_frames + t]));
}

}  // namespace motionpiece
