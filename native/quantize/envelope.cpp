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

Envelope::OfChunks::OfChunks(const Envelope& envelope, int frames,
                             const std::vector<ColumnUse>& uses)
    : bounds_(uses.size()), lows_(frames * uses.size()), highs_(lows_.size()) {
  for (const ColumnUse& use : uses) {
    const Bound& bound = *(bounds_[use.input] = &envelope.bounds_[use.column]);
    for (size_t i = use.input; i < lows_.size(); i += uses.size())
      lows_[i] = bound.low, highs_[i] = bound.high;
  }
}

template <typename Value>
bool Envelope::OfChunks::plainly_inside(const Value* chunk) const {
  const double *lows = lows_.data(), *highs = highs_.data();
  return vectorized([=, size = lows_.size()](auto bytes) MOTIONPIECE_KERNEL {
    using Doubles = Vector<double, bytes>;
    constexpr size_t kLanes = kLanesOf<Doubles>;
    Flags<Doubles> inside = ~Flags<Doubles>{};
    size_t i = 0;
    for (; i + kLanes <= size; i += kLanes) {
      const auto values =
          __builtin_convertvector(load<Vector<Value, kLanes * sizeof(Value)>>(chunk + i), Doubles);
      inside &= (values >= load<Doubles>(lows + i)) & (values <= load<Doubles>(highs + i));
    }
    bool all = bits_of(~inside) == 0;
    for (; i < size; ++i) all &= (chunk[i] >= lows[i]) & (chunk[i] <= highs[i]);
    return all;
  });
}

template <typename Value>
bool Envelope::OfChunks::contains(const Value* chunk) const {
  if (plainly_inside(chunk)) return true;
  for (size_t place = 0; place < bounds_.size(); ++place) {
    const Bound& bound = *bounds_[place];
    for (size_t i = place; i < lows_.size(); i += bounds_.size()) {
      const double value = bound.nearest_lap(chunk[i]);
      if (!(value >= bound.low - bound.slack && value <= bound.high + bound.slack)) return false;
    }
  }
  return true;
}

template bool Envelope::OfChunks::contains(const float*) const;
template bool Envelope::OfChunks::contains(const double*) const;

bool Envelope::OfChunks::clamp(double* chunk) const {
  if (plainly_inside(chunk)) return false;
  bool far_out = false;
  for (size_t place = 0; place < bounds_.size(); ++place) {
    const Bound bound = *bounds_[place];
    const bool delta = bound.kind->starts_at_zero();
    double carried = 0;
    for (size_t i = place; i < lows_.size(); i += bounds_.size()) {
      const double wanted = bound.nearest_lap(chunk[i]) + carried;
      if (wanted >= bound.low && wanted <= bound.high && carried == 0) continue;
      const double held = std::clamp(wanted, bound.low, bound.high);
      far_out |= std::abs(wanted - held) > 2 * bound.tolerance;
      if (delta) carried = wanted - held;
      chunk[i] = bound.period ? bound.kind->wrapped(held) : held;
    }
  }
  return far_out;
}

}  // namespace motionpiece
