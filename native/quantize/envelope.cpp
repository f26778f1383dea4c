#include "quantize/envelope.h"

#include <limits>

namespace motionpiece {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A reach runs this many ranges beyond the extremes, where a range is from percentile 1 to 99.
constexpr double kRangesBeyond = 10 * (1 + 1.0 / 1024);

// A number that a user typed has few digits, and a share of a measured range has many.
bool is_round(double number) {
  while (number < 1e3) number *= 10;
  while (number >= 1e4) number /= 10;
  return std::abs(number - std::nearbyint(number)) < 1e-7;
}

}  // namespace

Envelope::Envelope(const Quantizer& quantizer, const std::vector<Span>& spans) {
  if (spans.size() != quantizer.column_count()) fail("the envelope needs a span for each column");
  for (size_t index = 0; index < spans.size(); ++index) {
    const Column& column = quantizer.column(index);
    const auto [low, high] = spans[index];
    const bool delta = column.kind->starts_at_zero();
    if (!(-1e200 < low && low <= high && high < 1e200) || (delta && (low > 0 || high < 0)))
      fail("the envelope of column ", index, " must run from low to high, and for a delta hold 0");
    const double period = column.kind->lap();
    Bound bound{spans[index], column.kind.get(), period, column.tolerance,
                delta ? 0 : 2 * column.step};
    // Across a narrower gap, a value could be clamped to the far end of the arc.
    if (column.silent() || (period && period - (high - low) < 4 * column.tolerance))
      bound.low = -kInfinity, bound.high = kInfinity, bound.period = 0;
    bounds_.push_back(bound);
  }
}

Envelope::Span Envelope::estimate(const Column& column, bool moves, bool is_signal) {
  const auto [lowest, highest, median] = column.reach;
  if (is_signal || column.kind->lap()) return {lowest, highest};
  if (column.discrete) return {column.levels.front(), column.levels.back()};

  if (median == 0 && highest == 1 + 2 * kRangesBeyond && lowest == -highest)
    return {-kNormalized, kNormalized};  // a pretrained tokenizer

  // The reach gives the middle of the extremes, and their distance plus twenty ranges. So a guess
  // is needed of how many ranges apart they are, unless a usual percentage gives the range away.
  const double width = highest - lowest, middle = (lowest + highest) / 2;
  const double widest_range = width / (2 * kRangesBeyond + 1), ranges_apart = moves ? 5 : 1.4;
  double half = width * ranges_apart / (2 * kRangesBeyond + ranges_apart) / 2;
  for (const double share : {0.005, 0.01, 0.02, 0.03, 0.04, 0.05}) {
    const double range = column.tolerance / share;
    if (range > widest_range * (1 + 1e-9)) continue;
    if (range > widest_range / 2 && !is_round(column.tolerance))
      half = std::max(half, width / 2 - kRangesBeyond * range);
    break;
  }
  half = std::max(half, std::abs(median - middle) + widest_range / 2);
  half += 2 * column.tolerance;
  if (moves) return {std::min(middle - half, 0.0), std::max(middle + half, 0.0)};
  return {middle - half, middle + half};
}

bool Envelope::clamp(double* chunk, int frames, const std::vector<ColumnUse>& uses) const {
  const size_t stride = uses.size();
  bool far_out = false;
  for (const ColumnUse& use : uses) {
    const Bound& bound = bounds_[use.column];
    const bool delta = bound.kind->starts_at_zero();
    double carried = 0;
    for (double *value = chunk + use.input, *end = value + frames * stride; value < end;
         value += stride) {
      const double wanted = bound.period ? bound.nearest_lap(*value) : *value + carried;
      if (wanted >= bound.low && wanted <= bound.high && !carried) continue;
      const double held = std::clamp(wanted, bound.low, bound.high);
      far_out |= std::abs(wanted - held) > 2 * bound.tolerance;
      carried = delta ? wanted - held : 0;
      *value = bound.kind->wrapped(held);
    }
  }
  return far_out;
}

}  // namespace motionpiece
