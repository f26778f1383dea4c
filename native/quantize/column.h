#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <vector>

#include "kinds/kind.h"

namespace motionpiece {

// A basis keeps a margin of 1/1024 of the tolerance. It absorbs all rounding, ours and a caller's,
// as long as these two limits hold.
constexpr double kMaxGridSteps = 1073741824.0;         // 2^30, from the origin to any position
constexpr double kMaxMagnitudeSteps = 549755813888.0;  // 2^39, from zero to any value

// What every basis knows about a column. Its atoms are a level, picked from a short list, and the
// digits of a whole number. The basis decides what they stand for.
struct Column {
  std::shared_ptr<const Kind> kind;
  double tolerance;
  double step;  // of the grid on which the path is measured
  Reach reach;
  bool discrete;               // the levels are then values that come back exactly
  bool states_level;           // false where there is nothing to choose from
  std::vector<double> levels;  // increasing; whole numbers unless the column is discrete
  std::vector<int64_t> bases;  // of the digits, lowest first; odd, so that digits can be negative
  std::vector<int32_t> head = {};  // the stride of each of its places in a row's head: see head.h
  int32_t head_reach = 0;          // of that alphabet; 0 if rows have no head

  // A rotation has three coordinates. Any other columns of its group have no slots.
  bool silent() const { return bases.empty(); }

  size_t nearest_level(double position) const;

  // Throws unless the numbers are sound. Returns where a path can begin.
  Reach check(int horizon) const;

  // Throws unless the digits can write every number up to ±`largest`.
  void check_digits(int64_t largest) const;
};

// The columns that a caller's frames have, in the quantizer's order. A column's path depends on
// those before it, so this order keeps the tokens the same however the caller arranges them.
struct ColumnUse {
  size_t column, input;
};

// `Column::nearest_level` for whole positions, from a table unless the levels lie far apart.
class LevelFinder {
 public:
  explicit LevelFinder(const Column& column);

  size_t operator()(const Column& column, double position) const {
    if (nearest_.empty()) return column.nearest_level(position);
    return nearest_[int(std::min(std::max(position, lowest_), highest_) - lowest_)];
  }

 private:
  double lowest_, highest_;
  std::vector<uint16_t> nearest_;  // [position - lowest_]
};

// As std::llround below 2^52, without a call.
inline int64_t rounded(double value) {
  const int64_t whole = int64_t(value);
  return whole + int64_t(2 * (value - double(whole)));
}

// Follows the values of a discrete column with a level and an offset in grid steps for each frame.
// A known value is its level and nothing more. Any other keeps the last value while that is within
// `slack` steps.
void follow_discrete(const Column& column, const double* values, int frames, double slack,
                     int32_t* levels, int64_t* offsets);

}  // namespace motionpiece
