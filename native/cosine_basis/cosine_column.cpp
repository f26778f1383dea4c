#include "cosine_basis/cosine_column.h"

#include <algorithm>

#include "base/error.h"

namespace motionpiece {

int64_t CosineColumn::largest_number(int horizon) const {
  const double width = kind->extent(reach, horizon).width / step + 4 * kBound;
  if (!(width >= 0 && width <= 8 * kMaxGridSteps)) fail("the tolerance is too fine");
  if (held) return std::max<int64_t>(int64_t(width) + 1, horizon);
  // The shapes are orthonormal. So no coefficient, less its level, exceeds the length of a path as
  // wide as this, and no correction exceeds half of that length plus the length of the rounding.
  const double root = std::sqrt(double(horizon));
  const double exact = 1.01 * root * width / std::min(rounding.unit, 2 * kBound);
  return int64_t(exact + (root + rounding.rounds + 1) * rounding.unit) + 1;
}

Reach CosineColumn::check_numbers(int horizon) const {
  const Reach starts = Column::check(horizon);
  if (!(kBound * step < tolerance)) fail("the grid must be finer than half the tolerance");
  if (!(rounding.unit >= 1 && rounding.unit <= 16 && rounding.dead_zone >= 0.5 &&
        rounding.dead_zone <= 1 && rounding.margin >= 0 && rounding.margin <= 1 &&
        rounding.new_atom >= 1 && rounding.new_atom <= 100 && rounding.rounds >= 0 &&
        rounding.rounds <= 256))
    fail("a column's rounding is out of range");
  if (held ? from_zero : discrete) fail("a discrete column is held, and a delta column is not");
  return starts;
}

void CosineColumn::check(int horizon) const {
  const Reach starts = check_numbers(horizon);
  if (silent() && !states_level) return;
  if (states_level == (from_zero || (discrete && levels.size() == 1) || (!held && !head.empty())))
    fail("only a delta column, a constant and shapes with a head go without a level");
  for (const double level : levels) {
    const double value = discrete ? level : reach.origin + level * level_unit(horizon);
    if (!(value >= starts.lowest - tolerance && value <= starts.highest + tolerance))
      fail("levels must lie within reach");
  }
  check_digits(largest_number(horizon));
}

}  // namespace motionpiece
