#include "time_basis/time_quantizer.h"

namespace motionpiece {

struct TimeQuantizer::Search final : Scratch {
  explicit Search(int horizon) : Scratch(horizon, horizon), trellis(horizon), shared(horizon) {}
  void begin_chunk() override { std::fill(shared.begin(), shared.end(), 0); }

  Trellis trellis;
  std::vector<uint8_t> shared;  // [frame]: does an earlier column change here?
};

TimeQuantizer::TimeQuantizer(std::vector<TimeColumn> columns, int64_t horizon,
                             const SearchWeights& weights, bool marks_end)
    : Quantizer(checked_columns(columns, checked_horizon(horizon)), int(horizon), int(horizon),
                Slots::Plan{Slots::Digits::kLowestFirst,
                            marks_end ? Slots::Markers::kFirst : Slots::Markers::kNone}),
      columns_(std::move(columns)) {
  for (const TimeColumn& column : columns_) prices_.emplace_back(column, weights);
}

std::unique_ptr<Quantizer::Scratch> TimeQuantizer::make_scratch() const {
  return std::make_unique<Search>(horizon());
}

int64_t TimeQuantizer::squared_error(int frames, const Scratch& scratch) const {
  int64_t sum = 0;
  for (int t = 0; t < frames; ++t) {
    const double miss = double(scratch.path[t]) - scratch.targets[t];
    sum += int64_t(std::min(miss * miss, 4.0) * 256);
  }
  return sum;
}

double TimeQuantizer::largest_miss(int frames, const Scratch& scratch) const {
  double misses[kMaxHorizon];
  for (int t = 0; t < frames; ++t) misses[t] = double(scratch.path[t]) - scratch.targets[t];
  return largest_magnitude(misses, frames);
}

void TimeQuantizer::quantize_column(size_t index, int frames, Scratch& scratch) const {
  const TimeColumn& column = columns_[index];
  Search& search = static_cast<Search&>(scratch);
  double* targets = search.targets.data();
  if (column.discrete) {
    follow_discrete(column, targets, frames, 2, search.levels.data(), search.path.data());
  } else {
    column.kind->to_path(targets, frames, column.reach.origin, 1 / column.step);
    search.trellis.search(column, prices_[index], targets, search.shared.data(), frames,
                          search.path.data());
  }
  write_atoms(index, frames, search);
}

void TimeQuantizer::write_atoms(size_t index, int frames, Search& search) const {
  const TimeColumn& column = columns_[index];
  const int64_t* path = search.path.data();
  const size_t first_atom = search.atoms.size();

  if (column.scheme == Scheme::kHeld || column.discrete) {
    size_t level = column.levels.size();
    int64_t offset = 0;
    for (int t = 0; t < frames; ++t) {
      if (!column.discrete && t && path[t] == path[t - 1]) continue;
      const size_t now = column.discrete ? search.levels[t] : nearest_level(index, double(path[t]));
      const int64_t rest = column.discrete ? path[t] : path[t] - int64_t(column.levels[now]);
      if (now != level) state_level(index, t, now, search);
      state_number(t, rest - offset, search);
      level = now, offset = rest;
    }
  } else {
    const size_t level = nearest_level(index, double(path[0]));
    state_level(index, 0, level, search);
    state_number(0, path[0] - (column.from_zero ? 0 : int64_t(column.levels[level])), search);
    const bool lines = column.scheme == Scheme::kLines;
    int64_t velocity = lines && column.from_zero ? path[0] : 0;
    // Listing the changes first, without a branch, spares the processor a misprediction for each.
    int when[kMaxHorizon], count = 0;
    int64_t changes[kMaxHorizon];
    for (int t = 1; t < frames; ++t) {
      const int64_t move = path[t] - path[t - 1];
      when[count] = t, changes[count] = move - velocity;
      count += move != velocity;
      if (lines) velocity = move;
    }
    for (int n = 0; n < count; ++n) state_number(when[n], changes[n], search);
  }
  for (const Atoms::Placed* atom = search.atoms.begin() + first_atom; atom != search.atoms.end();
       ++atom)
    search.shared[atom->frame] = true;
}

void TimeQuantizer::restore_column(size_t index, const Stated& stated, Reading& reading) const {
  const TimeColumn& column = columns_[index];
  const bool from_zero = column.from_zero;
  const int64_t keeps_velocity = column.scheme == Scheme::kLines ? -1 : 0;  // a mask
  double level = column.level_value(0);
  if (stated[0].level >= 0) level = column.level_value(stated[0].level);
  int64_t position = stated[0].number, velocity = from_zero ? position & keeps_velocity : 0;
  double *anchors = reading.anchors.data(), *path = reading.path.data();
  anchors[0] = level, path[0] = double(position);
  const int frames = horizon();
#pragma GCC unroll 2
  for (int t = 1; t < frames; ++t) {
    if (stated[t].level >= 0) level = column.level_value(stated[t].level);
    const int64_t move = velocity + stated[t].number;
    velocity = move & keeps_velocity;
    position += move;
    anchors[t] = level, path[t] = double(position);
  }
}

}  // namespace motionpiece
