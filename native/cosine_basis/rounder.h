#pragma once

#include "cosine_basis/cosine_column.h"
#include "cosine_basis/shapes.h"

namespace motionpiece {

// Sets `path`, of `padded_frames` values, to the sum of the shapes with these coefficients.
void add_up(const Shapes& shapes, const int64_t* coefficients, double unit, double* path);

// Finds whole coefficients whose sum stays within the bound, or nearly so.
//
// Rounding each to the nearest would miss the bound on some frame of most lively chunks, and a
// correction is both a spike and several tokens. So while a frame is out, the one coefficient whose
// move by one does most for the worst frames is moved.
class Rounder {
 public:
  explicit Rounder(int horizon) : misses_(padded(horizon)), sum_(padded(horizon)) {}

  // `targets` has the shapes' number of frames. Afterwards `sum()` is what a decoder will add up.
  // Returns true if that is certain to be within the bound.
  bool round(const Shapes& shapes, const Rounding& rounding, bool from_zero, const double* targets,
             int64_t* coefficients);

  const double* sum() const { return sum_.data(); }

 private:
  std::vector<float> misses_;
  std::vector<double> sum_;
};

}  // namespace motionpiece
