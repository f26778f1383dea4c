#include "quantize/column.h"

#include <algorithm>

#include "base/error.h"
#include "codec/layout.h"

namespace motionpiece {

size_t Column::nearest_level(double position) const {
  size_t below = 0;
  for (size_t count = levels.size(); count > 1; count -= count / 2)
    below += levels[below + count / 2] <= position ? count / 2 : 0;
  const size_t above = std::min(below + 1, levels.size() - 1);
  return levels[above] - position < position - levels[below] ? above : below;
}

// How far from the origin a position can lie, in steps. Deltas and turns add up over a chunk.
double Column::grid_extent(int horizon) const {
  if (period > 0) return (std::abs(wrap_from - origin) + period * (1 + horizon / 2.0)) / step();
  return std::max(highest - origin, origin - lowest) * (delta ? horizon : 1) / step();
}

int64_t Column::largest_change(int horizon) const {
  const double span = (period > 0 ? period : highest - lowest) / step();
  double largest = span;
  if (scheme == Scheme::kLines && !delta && period == 0) largest = 2 * span;
  if (scheme == Scheme::kHeld) largest = 2 * (period > 0 ? 2 * grid_extent(horizon) : span);
  if (scheme == Scheme::kDiscrete) largest = 2 * span;
  if (!(largest >= 0 && largest <= 8 * kMaxGridSteps)) fail("the tolerance is too fine");
  return int64_t(largest) + 16;  // each position may lie two steps from its value
}

void Column::check(int horizon) const {
  if (scheme < Scheme::kHeld || scheme > Scheme::kDiscrete) fail("unknown scheme");
  for (const double number : {tolerance, origin, lowest, highest, period, wrap_from})
    if (!(std::abs(number) < 1e200)) fail("a column's numbers must be finite and below 1e200");
  if (!(tolerance > 1e-200) || period < 0) fail("a tolerance and a period must be above 0");
  if (period > 0 && period * 0x1p20 < tolerance) fail("a period is far below its tolerance");
  if (period == 0 && !(lowest <= origin && origin <= highest))
    fail("the origin must be within reach");
  if (period > 0 && (origin < wrap_from || origin > wrap_from + period))
    fail("the origin of an angle must be within its turn");
  if (grid_extent(horizon) > kMaxGridSteps ||
      std::max({-lowest, highest, std::abs(origin)}) > kMaxMagnitudeSteps * step())
    fail("the tolerance is too fine for the column's reach");
  const bool moves_by_changes = scheme == Scheme::kSteps || scheme == Scheme::kLines;
  if (delta && (!moves_by_changes || period > 0 || origin != 0))
    fail("a delta column is steps or lines from 0, and no angle");
  if (period > 0 && scheme == Scheme::kDiscrete) fail("an angle cannot be discrete");

  if (levels.empty() || level_prices.size() != levels.size() ||
      change_prices.size() != 2 * kPricedChanges + 1)
    fail("a column needs a level, and one price for each level and small change");
  const double first = period > 0 ? wrap_from : lowest;
  const double last = period > 0 ? wrap_from + period : highest;
  for (size_t i = 0; i < levels.size(); ++i) {
    const bool on_grid = scheme == Scheme::kDiscrete || levels[i] == std::floor(levels[i]);
    const double value = level_value(i);
    if (!on_grid || !(value >= first - tolerance && value <= last + tolerance) ||
        (i && levels[i] <= levels[i - 1]))
      fail("levels must increase, lie within reach and, unless discrete, be whole numbers");
  }
  for (const auto* prices : {&level_prices, &change_prices})
    for (const int32_t price : *prices)
      if (price < 0 || price > 1024) fail("a price must be from 0 to 1024");

  int64_t capacity = 1;
  for (const int64_t base : bases) {
    if (base < 3 || base >= kMaxVocabulary || base % 2 == 0) fail("bases must be odd and above 1");
    if ((capacity *= base) > int64_t{1} << 42) fail("a column has too many digits");
  }
  if (capacity / 2 < largest_change(horizon)) fail("a column has too few digits for its reach");
}

}  // namespace motionpiece
