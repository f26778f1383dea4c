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

LevelFinder::LevelFinder(const Column& column)
    : lowest_(column.levels.front()), highest_(column.levels.back()) {
  if (column.discrete || !(highest_ - lowest_ < 4096)) return;
  for (int i = 0; i <= int(highest_ - lowest_); ++i)
    nearest_.push_back(uint16_t(column.nearest_level(lowest_ + i)));
}

Reach Column::check(int horizon) const {
  for (const double number : {tolerance, reach.origin, reach.lowest, reach.highest})
    if (!(std::abs(number) < 1e200)) fail("a column's numbers must be finite and below 1e200");
  if (!(tolerance > 1e-200)) fail("a tolerance must be above 0");
  if (reach.lowest > reach.highest) fail("a reach runs from its lowest value to its highest");
  const Reach starts = kind->checked_starts(reach, tolerance);
  if (!(starts.lowest <= reach.origin && reach.origin <= starts.highest))
    fail("the origin must be within reach");
  if (!(kind->extent(reach, horizon).distance / step <= kMaxGridSteps) ||
      std::max({-reach.lowest, reach.highest, std::abs(reach.origin)}) > kMaxMagnitudeSteps * step)
    fail("the tolerance is too fine for the column's reach");

  if (levels.empty()) fail("a column needs a level");
  for (size_t i = 0; i < levels.size(); ++i) {
    if (!(discrete || levels[i] == std::floor(levels[i])) || (i && !(levels[i] > levels[i - 1])))
      fail("levels must increase and, unless discrete, be whole numbers");
    if (discrete &&
        !(levels[i] >= reach.lowest - tolerance && levels[i] <= reach.highest + tolerance))
      fail("levels must lie within reach");
  }
  return starts;
}

void Column::check_digits(int64_t largest) const {
  int64_t capacity = 1;
  for (const int64_t base : bases) {
    if (base < 3 || base >= kMaxVocabulary || base % 2 == 0) fail("bases must be odd and above 1");
    if ((capacity *= base) > int64_t{1} << 42) fail("a column has too many digits");
  }
  if (capacity / 2 < largest) fail("a column has too few digits for its reach");
}

void follow_discrete(const Column& column, const double* values, int frames, double slack,
                     int32_t* levels, int64_t* offsets) {
  for (int t = 0; t < frames; ++t) {
    if (t && values[t] == values[t - 1]) {
      levels[t] = levels[t - 1], offsets[t] = offsets[t - 1];
      continue;
    }
    const auto steps_from = [&](size_t level) {
      return (values[t] - column.levels[level]) / column.step;
    };
    const size_t level = column.nearest_level(values[t]);
    if (values[t] != column.levels[level] && t &&
        std::abs(steps_from(levels[t - 1]) - double(offsets[t - 1])) <= slack)
      levels[t] = levels[t - 1], offsets[t] = offsets[t - 1];
    else
      levels[t] = int32_t(level), offsets[t] = std::llround(steps_from(level));
  }
}

}  // namespace motionpiece
