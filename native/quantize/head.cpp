#include "quantize/head.h"

namespace motionpiece {

Head::Head(const std::vector<Column>& columns, int horizon)
    : reach_(columns.empty() ? 0 : columns[0].head_reach) {
  if (reach_ < 0 || reach_ > kMostReach) fail("the head's reach must be from 0 to ", kMostReach);
  for (const Column& column : columns) {
    if (column.head_reach != reach_) fail("all columns share one alphabet in the head");
    Part& part = parts_.emplace_back();
    if (column.head.empty()) continue;
    part.says_level = column.discrete || column.states_level;
    const size_t most = !reach_ || column.silent() ? 0
                        : part.says_level          ? 1
                                                   : std::min(kShapes, horizon);
    if (column.head.size() > most) fail("a column has too many places in the head");
    part.places = part.shift = int(column.head.size());
    part.lowest = -reach_, part.highest = reach_;
    for (int shape = 0; shape < part.places; ++shape) {
      const int64_t stride = part.strides[shape] = column.head[shape];
      if (stride < 1 || (part.says_level && stride > 1))
        fail("a stride of the head is out of range");
      if (stride > 1) part.shift = 0;
    }
    if (!part.says_level) continue;
    if (!column.discrete) part.shift = 0;  // the first value seldom lies right on its level
    part.middle = int32_t(column.nearest_level(column.discrete ? column.reach.origin : 0));
    part.lowest = -part.middle, part.highest = int32_t(column.levels.size()) - 1 - part.middle;
    if (std::max(-part.lowest, part.highest) > reach_) fail("the head has too few ids for a level");
  }
}

std::vector<Head::Place> Head::places(const std::vector<ColumnUse>& uses) const {
  std::vector<Place> found;
  found.reserve(reach_ ? kShapes * uses.size() : 0);
  for (int shape = 0; shape < kShapes; ++shape)
    for (const ColumnUse& use : uses)
      if (shape < parts_[use.column].places) found.push_back({use.column, shape});
  return found;
}

int Head::known_tiers(size_t column, const int32_t* values, int closed) const {
  const Part& part = parts_[column];
  if (part.says_level) return kMaxFrames;  // without its jumps it holds still, which is safe
  // At the end of the alphabet, the rest may be large.
  for (int shape = 0; shape < part.places; ++shape)
    if (std::abs(values[shape]) == reach_) return part.shift ? shape : std::max(shape, closed);
  return std::max(part.places, part.shift + closed);
}

}  // namespace motionpiece
