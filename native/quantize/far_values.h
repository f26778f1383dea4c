#pragma once

#include "quantize/column.h"

namespace motionpiece {

// How a column writes the values that are beyond its reach.
//
// Such a value is rounded to a power of two near the tolerance, which is exact at any magnitude,
// and becomes a 64-bit code. Each frame states its change of code in several layers, lowest first,
// each one number of the column's own digits: layer j of frame t is far tier j * horizon + t.
// Those tiers exist only in a row that holds the gate. So far values take no ids, and no single
// wrong token can say one.
class FarValues {
 public:
  static constexpr uint64_t kNone = 0;       // the code of a frame that the basis writes
  static constexpr double kLargest = 1e148;  // so that squares and sums of values stay finite

  FarValues(const Column& column, int horizon);

  int layers() const { return int(units_.size()); }
  uint64_t code(double value) const;

  // Calls state(layer, number) for each part of a change. Changes wrap around.
  template <typename State>
  void split(uint64_t change, State state) const {
    int64_t rest = int64_t(change);
    for (int layer = 0; rest; ++layer) {
      const int64_t number = rest % capacity_, carry = number / (capacity_ / 2 + 1);
      rest = rest / capacity_ + carry;
      state(layer, number - carry * capacity_);
    }
  }

  // What a number adds to a change.
  uint64_t part(int layer, int64_t number) const {
    return layer < layers() ? units_[layer] * uint64_t(number) : 0;
  }

  // Replaces the values of the frames that have a code.
  void restore(const uint64_t* changes, int frames, const Kind& kind, double* values,
               size_t stride) const;

 private:
  double quantum_;
  int64_t capacity_ = 1;
  std::vector<uint64_t> units_;  // [layer]
};

}  // namespace motionpiece
