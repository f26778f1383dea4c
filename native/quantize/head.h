#pragma once

#include <array>
#include <vector>

#include "codec/placer.h"
#include "quantize/column.h"

namespace motionpiece {

// The dense start of a row: a token for each of the slowest coefficients of each column, shape by
// shape. All places share one alphabet, whose ids stand for -reach to reach, in order.
//
// A place says its coefficient in whole strides, and the codec says what is left. A held column has
// one place, which says its first level. Where the strides are 1, something is left only beyond the
// alphabet. Those tiers then go last in the codec, so that no token is spent on passing them.
class Head {
 public:
  static constexpr int kShapes = 3, kMostReach = 1 << 12;

  struct Place {
    size_t column;
    int shape;
  };

  // What the head has of one column.
  struct Part {
    int places = 0;
    int shift = 0;  // so many of its first tiers go last
    bool says_level = false;
    int32_t middle = 0;               // the level that 0 stands for
    int32_t lowest = 0, highest = 0;  // that a place may say
    std::array<int64_t, kShapes> strides{};
  };

  Head(const std::vector<Column>& columns, int horizon);

  int ids() const { return reach_ ? 2 * reach_ + 1 : 0; }
  const Part& part(size_t column) const { return parts_[column]; }
  std::vector<Place> places(const std::vector<ColumnUse>& uses) const;

  int32_t token(int32_t value) const { return kMarkers + reach_ + value; }
  int32_t value(int32_t token) const { return token - kMarkers - reach_; }
  IdRange tokens(Place place) const {
    return {token(parts_[place.column].lowest), token(parts_[place.column].highest)};
  }

  // The value that says most of `number`, which is left with the rest.
  static int32_t take(const Part& part, int shape, int64_t& number) {
    const int64_t stride = part.strides[shape];
    const int64_t whole = stride == 1 ? number : rounded(double(number) / double(stride));
    const int32_t value = int32_t(std::clamp<int64_t>(whole, part.lowest, part.highest));
    number -= value * stride;
    return value;
  }

  // How many of a column's first tiers a row has told, given its head and its closed tiers.
  int known_tiers(size_t column, const int32_t* values, int closed) const;

 private:
  int32_t reach_;
  std::vector<Part> parts_;  // [column]
};

}  // namespace motionpiece
