#include "cosine_basis/cosine_quantizer.h"

#include "cosine_basis/plateaus.h"

namespace motionpiece {
namespace {

// Follows a path with as few jumps as the bound allows: a level and a rest for each frame.
void hold(const Column& column, const double* targets, int frames, int32_t* levels,
          int64_t* rests) {
  for (int first = 0; first < frames;) {
    // This width leaves room for the nearest grid point to the middle, half a step away.
    const auto [end, lowest, highest] = plateau_from(first, targets, frames, 2 * kBound - 1);
    const int64_t middle = rounded((lowest + highest) / 2);
    const size_t level = column.nearest_level(double(middle));
    const double point = column.levels[level];
    const bool enough = point - lowest <= kBound && highest - point <= kBound;
    for (; first < end; ++first)
      levels[first] = int32_t(level), rests[first] = enough ? 0 : middle - int64_t(point);
  }
}

}  // namespace

struct CosineQuantizer::Work final : Scratch {
  explicit Work(int horizon) : Scratch(horizon, 2 * horizon), rounder(horizon), rests(horizon) {}

  Rounder rounder;
  std::vector<int64_t> rests;  // [frame], of a held column
};

CosineQuantizer::CosineQuantizer(std::vector<CosineColumn> columns, int64_t horizon, bool marks_end)
    : Quantizer(checked_columns(columns, checked_horizon(horizon)), checked_horizon(horizon),
                2 * checked_horizon(horizon),
                Slots::Plan{Slots::Digits::kHighestFirst,
                            marks_end ? Slots::Markers::kFirst : Slots::Markers::kGateLast}),
      columns_(std::move(columns)) {
  for (const CosineColumn& column : columns_)
    if (!column.held && !shapes_[column.from_zero])
      shapes_[column.from_zero].emplace(int(horizon), column.from_zero);
}

std::unique_ptr<Quantizer::Scratch> CosineQuantizer::make_scratch() const {
  return std::make_unique<Work>(horizon());
}

int64_t CosineQuantizer::squared_error(int frames, const Scratch& scratch) const {
  const double* misses = static_cast<const Work&>(scratch).rounder.misses();
  int64_t sum = 0;
  for (int t = 0; t < frames; ++t) sum += int64_t(misses[t] * misses[t] * 256);
  return sum;
}

double CosineQuantizer::largest_miss(int frames, const Scratch& scratch) const {
  return largest_magnitude(static_cast<const Work&>(scratch).rounder.misses(), frames);
}

void CosineQuantizer::quantize_column(size_t index, int frames, Scratch& scratch) const {
  const CosineColumn& column = columns_[index];
  Work& work = static_cast<Work&>(scratch);
  double* targets = work.targets.data();
  if (column.discrete) {
    follow_discrete(column, targets, frames, kBound, work.levels.data(), work.rests.data());
    return state_jumps(index, frames, work);
  }
  column.kind->to_path(targets, frames, column.reach.origin, 1 / column.step);
  if (!column.held) return state_shapes(index, frames, work);
  hold(column, targets, frames, work.levels.data(), work.rests.data());
  for (int t = 0; t < frames; ++t)
    work.rounder.misses()[t] = targets[t] - column.levels[work.levels[t]] - double(work.rests[t]);
  state_jumps(index, frames, work);
}

// Leaves each tier's whole number in `work.path`, the first with its level included.
void CosineQuantizer::state_shapes(size_t index, int frames, Work& work) const {
  const CosineColumn& column = columns_[index];
  const Shapes& shapes = *shapes_[column.from_zero];
  double *targets = work.targets.data(), *misses = work.rounder.misses();
  std::fill(targets + frames, targets + horizon(), targets[frames - 1]);
  const bool within = work.rounder.round(shapes, column.rounding, column.from_zero, targets);
  const Coefficients& coefficients = work.rounder.coefficients();

  const double first = coefficients[0];
  const size_t level = nearest_level(index, first);
  state_level(index, 0, level, work);
  const int64_t stated = column.states_level ? int64_t(column.levels[level]) : 0;
  state_coefficient(index, 0, int64_t(first) - stated, work);
  coefficients.for_each(
      [&](int k) { state_coefficient(index, k, int64_t(coefficients.values[k]), work); }, 1);
  if (work.traced) {
    for (int k = 0; k < shapes.count; ++k) work.path[k] = int64_t(coefficients[k]);
    std::fill_n(&work.path[shapes.count], horizon(), 0);
  }
  if (within) return;
  correct(misses, frames, [&](int t, int64_t correction) {
    state_number(shapes.count + t, work.path[shapes.count + t] = correction, work);
  });
}

// Leaves each frame's grid point in `work.path` or, if the column is discrete, its level.
void CosineQuantizer::state_jumps(size_t index, int frames, Work& work) const {
  const CosineColumn& column = columns_[index];
  const int32_t* levels = work.levels.data();
  const int64_t* rests = work.rests.data();
  for (int t = 0, tier = 0; t < frames; ++t) {
    work.path[t] = column.discrete ? levels[t] : int64_t(column.levels[levels[t]]) + rests[t];
    if (t && levels[t] == levels[t - 1] && rests[t] == rests[t - 1]) continue;
    if (!t || levels[t] != levels[t - 1]) state_level(index, t ? tier - 1 : 0, levels[t], work);
    if (t) state_number(tier - 1, t - horizon() / 2, work);
    // Where the level stays, the rest is a change, so that every jump has an atom.
    state_number(tier, rests[t] - (t && levels[t] == levels[t - 1] ? rests[t - 1] : 0), work);
    tier += 2;
  }
}

// A jump that has its level but not yet its frame would happen in the middle of the chunk.
void CosineQuantizer::drop_unfinished(int closed_tiers, Reading& reading) const {
  for (size_t index = 0; index < columns_.size(); ++index) {
    const int shift = head().part(index).shift;
    const int first = std::max(closed_tiers + shift - 1, 0) | 1;  // of the first open jump
    if (columns_[index].held) forget_from(index, first - shift, reading);
  }
}

void CosineQuantizer::restore_column(size_t index, const Stated& stated, Reading& reading) const {
  const CosineColumn& column = columns_[index];
  column.held ? restore_jumps(column, stated, reading) : restore_shapes(column, stated, reading);
}

void CosineQuantizer::restore_shapes(const CosineColumn& column, const Stated& stated,
                                     Reading& reading) const {
  const int64_t level = stated[0].level < 0 ? 0 : int64_t(column.levels[stated[0].level]);
  std::fill(reading.anchors.begin(), reading.anchors.end(), column.reach.origin);
  add_up(*shapes_[column.from_zero], stated, level, column.rounding.unit, reading.path.data());
}

void CosineQuantizer::restore_jumps(const CosineColumn& column, const Stated& stated,
                                    Reading& reading) const {
  double anchor = column.states_level ? column.reach.origin : column.levels[0];
  int64_t rest = 0;
  for (int tier = 0; tier < tiers(); tier += 2) {
    const Statement &jump = stated[tier ? tier - 1 : 0], &after = stated[tier];
    if (tier && jump.level < 0 && !jump.number && !after.number) continue;
    if (jump.level >= 0) {
      const double level = column.levels[jump.level];
      anchor = column.discrete ? level : column.reach.origin + level * column.step;
      rest = 0;
    }
    rest += after.number;
    const int64_t frame = tier ? std::clamp<int64_t>(jump.number + horizon() / 2, 0, horizon()) : 0;
    std::fill(reading.anchors.begin() + frame, reading.anchors.end(), anchor);
    std::fill(reading.path.begin() + frame, reading.path.end(), double(rest));
  }
}

}  // namespace motionpiece
