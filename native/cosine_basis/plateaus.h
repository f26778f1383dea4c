#pragma once

#include <algorithm>

namespace motionpiece {

struct Plateau {
  int end;  // the frame after its last
  double lowest, highest;
};

// The longest stretch of a path that stays within `width`. Taking one after another gives the
// fewest.
inline Plateau plateau_from(int first, const double* path, int frames, double width) {
  Plateau plateau{first + 1, path[first], path[first]};
  for (; plateau.end < frames; ++plateau.end) {
    const double low = std::min(plateau.lowest, path[plateau.end]),
                 high = std::max(plateau.highest, path[plateau.end]);
    if (high - low > width) break;
    plateau.lowest = low, plateau.highest = high;
  }
  return plateau;
}

}  // namespace motionpiece
