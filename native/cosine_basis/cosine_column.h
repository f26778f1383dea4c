#pragma once

#include "quantize/column.h"

namespace motionpiece {

constexpr double kBound = 2;  // in grid steps: a path may lie this far from its values

// How a column's coefficients are rounded. Only `unit` matters to the decoder.
struct Rounding {
  double unit;       // of a coefficient, in grid steps
  double dead_zone;  // a sine's coefficient below this many units starts out as 0
  double margin;     // the search works on errors above this share of the bound
  double new_atom;   // how many times as much a move must gain if it adds an atom
  int rounds;        // the most moves that the search makes
};

// A column of format 2. It is either a sum of shapes, or held: a value, and the frames on which
// that jumps to another. `cosine_quantizer.h` says what each tier holds.
struct CosineColumn : Column {
  CosineColumn(Column column, bool held_, const Rounding& rounding_)
      : Column(std::move(column)),
        held(held_),
        from_zero(kind->starts_at_zero()),
        rounding(rounding_) {}

  bool held, from_zero;
  Rounding rounding;

  // What one more in a level adds to the column's value.
  double level_unit(int horizon) const {
    return held ? step : step * rounding.unit / std::sqrt(double(horizon));
  }

  // The largest number that a chunk within reach can need.
  int64_t largest_number(int horizon) const;

  // Throws unless every chunk within reach can be encoded within tolerance.
  void check(int horizon) const;

  // The part of `check` that does not depend on the atoms. Returns where a path can begin.
  Reach check_numbers(int horizon) const;
};

}  // namespace motionpiece
