#pragma once

#include <algorithm>

namespace motionpiece {

// Cuts a path into the fewest stretches that each stay within `width`, and calls
// visit(first frame, end frame, lowest, highest) for each.
template <typename Visit>
void for_each_plateau(const double* path, int frames, double width, Visit visit) {
  for (int first = 0, end; first < frames; first = end) {
    double lowest = path[first], highest = lowest;
    for (end = first + 1; end < frames; ++end) {
      const double low = std::min(lowest, path[end]), high = std::max(highest, path[end]);
      if (high - low > width) break;
      lowest = low, highest = high;
    }
    visit(first, end, lowest, highest);
  }
}

}  // namespace motionpiece
