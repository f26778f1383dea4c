#include "quantize/far_values.h"

#include <algorithm>
#include <cstring>

namespace motionpiece {
namespace {

// Codes count quanta up to here. From here on every double is a whole number of them, and codes
// count the doubles.
constexpr uint64_t kCounted = uint64_t{1} << 52;

template <typename To, typename From>
To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

}  // namespace

FarValues::FarValues(const Column& column, int horizon) {
  // The errors of a delta column add up.
  const double allowed = column.tolerance / (column.kind->starts_at_zero() ? horizon : 1);
  quantum_ = std::ldexp(1.0, std::ilogb(1.99 * allowed));
  for (const int64_t base : column.bases) capacity_ *= base;
  uint64_t unit = 1;
  for (double reached = 1; reached < 0x1p65 && capacity_ > 1; reached *= double(capacity_))
    units_.push_back(unit), unit *= uint64_t(capacity_);
}

uint64_t FarValues::code(double value) const {
  const double size = std::abs(value), edge = quantum_ * double(kCounted);
  const uint64_t count = size < edge
                             ? uint64_t(std::llround(size / quantum_))
                             : kCounted + same_bits<uint64_t>(size) - same_bits<uint64_t>(edge);
  return value < 0 && count ? -count : count + 1;
}

void FarValues::restore(const uint64_t* changes, int frames, const Kind& kind, double* values,
                        size_t stride) const {
  const uint64_t edge = same_bits<uint64_t>(quantum_ * double(kCounted));
  const uint64_t most = std::max(same_bits<uint64_t>(kLargest), edge) - edge;
  uint64_t code = kNone;
  for (int t = 0; t < frames; ++t) {
    if ((code += changes[t]) == kNone) continue;
    const bool negative = code >> 63;
    const uint64_t count = negative ? -code : code - 1;
    const double size = count < kCounted
                            ? double(count) * quantum_
                            : same_bits<double>(edge + std::min(count - kCounted, most));
    values[t * stride] = kind.brought_near(negative ? -size : size);
  }
}

}  // namespace motionpiece
