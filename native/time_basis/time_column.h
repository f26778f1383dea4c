#pragma once

#include "quantize/column.h"

namespace motionpiece {

// How a column's position on the grid moves from frame to frame.
enum class Scheme : int32_t {
  kHeld,      // it jumps to a new level
  kSteps,     // a change moves it
  kLines,     // a change alters its velocity
  kDiscrete,  // as held, with levels that are exact values and not grid points
};

constexpr int kPricedChanges = 24;  // each change up to this size has a price of its own

// A column in time order. A decoded value is its level plus grid steps: the sum of the changes so
// far, or for lines the sum of those sums. A change on frame 0 only corrects the level.
struct TimeColumn : Column {
  TimeColumn(Column column, Scheme scheme_, std::vector<int32_t> level_prices_,
             std::vector<int32_t> change_prices_)
      : Column(std::move(column)),
        scheme(scheme_),
        from_zero(kind->starts_at_zero()),
        level_prices(std::move(level_prices_)),
        change_prices(std::move(change_prices_)) {}

  Scheme scheme;
  bool from_zero;                     // the path then has no level
  std::vector<int32_t> level_prices;  // in eighths of a bit; only the encoder reads prices
  std::vector<int32_t> change_prices;

  double level_value(size_t index) const {
    return discrete ? levels[index] : reach.origin + levels[index] * step;
  }

  // The largest change that a chunk within reach can need.
  int64_t largest_change(int horizon) const;

  // Throws unless every chunk within reach can be encoded within tolerance.
  void check(int horizon) const;
};

}  // namespace motionpiece
