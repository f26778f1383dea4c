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
  class OfChunks;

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

 private:
  struct Bound : Span {
    // The same angle, within half a turn of the middle of the arc; any other value as it is.
    double nearest_lap(double value) const {
      return period ? value - period * std::nearbyint((value - (low + high) / 2) / period) : value;
    }

    const Kind* kind;
    double period;  // 0 unless the span is an arc
    double tolerance;
    double slack;  // an original this far outside is still within tolerance once clamped
  };

  std::vector<Bound> bounds_;  // [column]
};

// The envelope of (frames, uses) chunks.
class Envelope::OfChunks {
 public:
  OfChunks(const Envelope& envelope, int frames, const std::vector<ColumnUse>& uses);

  // Would clamping keep the bound on this chunk?
  template <typename Value>
  bool contains(const Value* chunk) const;

  // Clamps in place. Returns whether a value was further out than rounding takes one from inside.
  bool clamp(double* chunk) const;

 private:
  // The quick test, which nearly all chunks pass.
  template <typename Value>
  bool plainly_inside(const Value* chunk) const;

  std::vector<const Bound*> bounds_;  // [place in a frame]
  std::vector<double> lows_, highs_;  // [value of a chunk]
};

}  // namespace motionpiece
