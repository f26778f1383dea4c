#include "time_basis/time_column.h"

#include "base/error.h"

namespace motionpiece {

int64_t TimeColumn::largest_change(int horizon) const {
  const Extent extent = kind->extent(reach, horizon);
  const double largest = (scheme == Scheme::kSteps   ? extent.move
                          : scheme == Scheme::kLines ? extent.turn
                                                     : 2 * extent.width) /
                         step;
  if (!(largest >= 0 && largest <= 8 * kMaxGridSteps)) fail("the tolerance is too fine");
  return int64_t(largest) + 16;  // each position may lie two steps from its value
}

void TimeColumn::check(int horizon) const {
  if (scheme < Scheme::kHeld || scheme > Scheme::kDiscrete) fail("unknown scheme");
  const Reach starts = Column::check(horizon);
  if (!(2 * step < tolerance)) fail("the grid must be finer than half the tolerance");
  if (from_zero && scheme != Scheme::kSteps && scheme != Scheme::kLines)
    fail("a delta column is steps or lines");
  if (level_prices.size() != levels.size() || change_prices.size() != 2 * kPricedChanges + 1)
    fail("a column needs one price for each level and small change");
  for (size_t i = 0; i < levels.size(); ++i) {
    const double value = level_value(i);
    if (!(value >= starts.lowest - tolerance && value <= starts.highest + tolerance))
      fail("levels must lie within reach");
  }
  for (const auto* prices : {&level_prices, &change_prices})
    for (const int32_t price : *prices)
      if (price < 0 || price > 1024) fail("a price must be from 0 to 1024");
  check_digits(largest_change(horizon));
}

}  // namespace motionpiece
