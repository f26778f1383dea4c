#pragma once

#include <vector>

#include "base/vectors.h"

namespace motionpiece {

constexpr int kMostShapes = 128;  // a longer chunk leaves its fastest motion to the corrections

// The orthonormal curves that a path is made of, slowest first: a constant, a ramp, and then half a
// sine wave, a whole one and so on. Those are the paths whose velocities are cosines. Cosines of
// the position would all be flat at both ends, and a robot is rarely at rest there.
//
// A path that starts at zero has no constant, and its curves all start at zero just before frame 0.
struct Shapes {
  Shapes(int frames, bool from_zero);

  int frames, count;
  int padded_frames, padded_count;  // rounded up to whole vectors; the padding is zero
  Aligned<double> by_shape;         // [shape][padded frame]
  Aligned<double> by_frame;         // [frame][padded shape]
  Aligned<float> rough_by_shape, rough_by_frame;  // for the search, which needs no precision
  Aligned<float> peaks;  // [padded frame]: the largest size of any rough shape
};

}  // namespace motionpiece
