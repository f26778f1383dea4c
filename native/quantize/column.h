#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

namespace motionpiece {

// How a column's position on the grid moves from frame to frame.
enum class Scheme : int32_t {
  kHeld,      // it jumps to a new level
  kSteps,     // a change moves it
  kLines,     // a change alters its velocity
  kDiscrete,  // as held, with levels that are exact values and not grid points
};

// The grid is a little finer than half the tolerance. The margin absorbs all rounding, ours and a
// caller's, as long as the two limits below hold.
constexpr double kGridPerTolerance = 0.5 * (1 - 1.0 / 1024);
constexpr double kMaxGridSteps = 1073741824.0;         // 2^30, from the origin to any position
constexpr double kMaxMagnitudeSteps = 549755813888.0;  // 2^39, from zero to any value

constexpr int kPricedChanges = 24;  // each change up to this size has a price of its own

// A decoded value is its level plus grid steps: the sum of the changes so far, or for lines the
// sum of those sums. A change on frame 0 only corrects the level. A delta column has no level, and
// returns the differences of its position.
struct Column {
  Scheme scheme;
  double tolerance, origin;
  double lowest, highest;  // the reach
  bool delta;
  double period, wrap_from;           // of an angle, which decodes to [wrap_from, + period)
  std::vector<double> levels;         // increasing: grid points, or the values of a discrete column
  std::vector<int64_t> bases;         // odd; a change is written in these digits, lowest first
  std::vector<int32_t> level_prices;  // in eighths of a bit; only the encoder reads prices
  std::vector<int32_t> change_prices;

  double step() const { return tolerance * kGridPerTolerance; }

  // A constant column has one level, which needs no stating.
  bool states_level() const {
    return !delta && !(scheme == Scheme::kDiscrete && levels.size() == 1);
  }
  double level_value(size_t index) const {
    return scheme == Scheme::kDiscrete ? levels[index] : origin + levels[index] * step();
  }
  double wrapped(double value) const {
    return value - period * std::floor((value - wrap_from) / period);
  }
  size_t nearest_level(double position) const;

  // The largest change that a chunk within reach can need.
  int64_t largest_change(int horizon) const;

  // Throws unless every chunk within reach can be encoded within tolerance.
  void check(int horizon) const;

 private:
  double grid_extent(int horizon) const;
};

}  // namespace motionpiece
