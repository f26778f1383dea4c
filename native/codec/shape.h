#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/bits.h"
#include "codec/layout.h"

namespace motionpiece {

// Joins `right`, rooted `offset` frames after `left`.
struct Merge {
  int32_t left, right, offset;

  // Ordered as (left, right, offset).
  uint64_t key() const { return uint64_t(left) << 24 | uint64_t(right) << 8 | uint64_t(offset); }
  static Merge from_key(uint64_t key) {
    return {int32_t(key >> 24 & 0xffff), int32_t(key >> 8 & 0xffff), int32_t(key & 0xff)};
  }
};

// All that encoding and training need to know of a token. Bit k of a mask is frame offset k.
//
// Validity comes down to little. Every frame before an E has an E, and whoever holds the E of a
// root frame sorts first among the instances with E there, yet must come last. So an instance
// with any E holds the E of its own root: call it that frame's *closer*. It follows that a match
// is always valid unless it takes a closer at an offset above 0. Such a match is a *link*. A link
// is valid when its left is a closer too, and no other instance rooted after its left touches a
// frame that its right closes.
struct Shape {
  uint32_t touches;
  uint32_t closes;  // the frames where it holds E
  uint16_t lead;
  uint16_t span;

  Shape joined(const Shape& right, int offset) const {
    return {touches | right.touches << offset, closes | right.closes << offset,
            offset ? lead : std::min(lead, right.lead),
            static_cast<uint16_t>(std::max<int>(span, offset + right.span))};
  }
};

inline bool is_link(const Shape& right, int offset) { return right.closes && offset > 0; }

inline std::vector<Shape> atom_shapes(const Layout& layout) {
  std::vector<Shape> shapes;
  for (int index = 0; index < layout.slot_count(); ++index) {
    const auto& slot = layout.slot(index);
    shapes.insert(shapes.end(), slot.bins - (slot.zero >= 0), {1, 0, uint16_t(index), 1});
  }
  shapes.push_back({1, 1, uint16_t(layout.slot_count()), 1});
  return shapes;
}

}  // namespace motionpiece
