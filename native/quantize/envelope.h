#pragma once

#include <vector>

#include "quantize/quantizer.h"

namespace motionpiece {

// The values to which each column is held, as the basis sees them: a rotation's are signals, and an
// angle's are the arc that runs upwards from `low` to `high`.
//
// Clamping adds no error to a chunk that `contains` accepts. A position only moves towards the
// span, and so towards its original. A delta hands what was cut off to the next frame, so its sum
// stays between the decoded sum and one that the original moves would have reached.
class Envelope {
 public:
  struct Span {
    double low, high;
  };

  // How far normalized actions may go: three standard deviations, or three times the percentiles.
  static constexpr double kNormalized = 3;

  // `spans` has one for each of the quantizer's columns.
  Envelope(const Quantizer& quantizer, const std::vector<Span>& spans);

  // Formats 1 and 2 store no envelope, so this estimates the extremes of the training data from the
  // column's reach. `moves` says that the column is a delta or relative, whose tails are long.
  static Span estimate(const Column& column, bool moves, bool is_signal);

  // Would clamping keep the bound on this (frames, uses) chunk?
  template <typename Value>
  bool contains(const Value* chunk, int frames, const std::vector<ColumnUse>& uses) const {
    bool all = true;
    for (const ColumnUse& use : uses) {
      const Bound& bound = bounds_[use.column];
      const Value* values = chunk + use.input;
      const size_t stride = uses.size();
      const double low = bound.low - bound.slack, high = bound.high + bound.slack;
      for (int t = 0; t < frames; ++t) {
        const double value =
            bound.period ? bound.nearest_lap(values[t * stride]) : values[t * stride];
        all &= (value >= low) & (value <= high);
      }
    }
    return all;
  }

  // Clamps a (frames, uses) chunk in place. Returns whether a value was further out than rounding
  // can take one that is inside.
  bool clamp(double* chunk, int frames, const std::vector<ColumnUse>& uses) const;

 private:
  struct Bound : Span {
    // The same angle, within half a turn of the middle of the arc.
    double nearest_lap(double value) const {
      return value - period * std::nearbyint((value - (low + high) / 2) / period);
    }

    const Kind* kind;
    double period;  // 0 unless the span is an arc
    double tolerance;
    double
        slack;  // how far outside an original may lie, and still be within tolerance once clamped
  };

  std::vector<Bound> bounds_;  // [column]
};

}  // namespace motionpiece
