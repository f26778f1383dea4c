#include "quantize/quantizer.h"

#include <algorithm>

namespace motionpiece {
namespace {

Layout slots_of(const std::vector<Column>& columns, int horizon) {
  std::vector<int64_t> bins, zero;
  for (const Column& column : columns) {
    column.check(horizon);
    if (column.states_level())
      bins.push_back(int64_t(column.levels.size())), zero.push_back(kHeldSlot);
    for (const int64_t base : column.bases) bins.push_back(base), zero.push_back(base / 2);
  }
  return Layout(bins, zero);
}

// Values to grid steps, in place: unwrapped for an angle, and summed for a delta.
void to_grid(const Column& column, double* targets, int frames) {
  if (column.period > 0) {
    targets[0] = column.wrapped(targets[0]);
    for (int t = 1; t < frames; ++t) {
      const double turn = targets[t] - targets[t - 1];
      if (std::abs(turn) > column.period / 2)
        targets[t] -= column.period * std::floor(turn / column.period + 0.5);
    }
  }
  const double origin = column.origin, scale = 1 / column.step();
  for (int t = 0; t < frames; ++t) targets[t] = (targets[t] - origin) * scale;
  if (column.delta)
    for (int t = 1; t < frames; ++t) targets[t] += targets[t - 1];
}

// A known value is its level and nothing more. Any other keeps the last value while that is near
// enough.
void follow_discrete(const Column& column, const double* values, int frames, int32_t* levels,
                     int64_t* offsets) {
  for (int t = 0; t < frames; ++t) {
    if (t && values[t] == values[t - 1]) {
      levels[t] = levels[t - 1], offsets[t] = offsets[t - 1];
      continue;
    }
    const auto steps_from = [&](size_t level) {
      return (values[t] - column.levels[level]) / column.step();
    };
    const size_t level = column.nearest_level(values[t]);
    if (values[t] != column.levels[level] && t &&
        std::abs(steps_from(levels[t - 1]) - double(offsets[t - 1])) <= 2)
      levels[t] = levels[t - 1], offsets[t] = offsets[t - 1];
    else
      levels[t] = int32_t(level), offsets[t] = std::llround(steps_from(level));
  }
}

}  // namespace

Quantizer::Quantizer(std::vector<Column> columns, int64_t horizon)
    : horizon_(checked_horizon(horizon)),
      columns_(std::move(columns)),
      layout_(slots_of(columns_, horizon_)),
      first_slot_{0} {
  for (const Column& column : columns_) {
    const int32_t index = int32_t(prices_.size());
    prices_.emplace_back(column);
    first_slot_.push_back(first_slot_.back() + column.states_level() + int(column.bases.size()));
    if (column.states_level())
      for (size_t level = 0; level < column.levels.size(); ++level)
        meanings_.push_back({0, int32_t(level), index});
    int64_t unit = 1;
    for (const int64_t base : column.bases) {
      for (int64_t digit = -(base / 2); digit <= base / 2; ++digit)
        if (digit) meanings_.push_back({digit * unit, -1, index});
      unit *= base;
    }
  }
}

std::vector<ColumnUse> Quantizer::use(const std::vector<int64_t>& columns) const {
  std::vector<ColumnUse> uses;
  uses.reserve(columns.size());
  for (const int64_t column : columns) {
    if (column < 0 || size_t(column) >= columns_.size()) fail("there is no column ", column);
    uses.push_back({size_t(column), uses.size()});
  }
  std::sort(uses.begin(), uses.end(), [](auto& a, auto& b) { return a.column < b.column; });
  for (size_t i = 1; i < uses.size(); ++i)
    if (uses[i].column == uses[i - 1].column) fail("column ", uses[i].column, " is given twice");
  if (uses.empty()) fail("at least one column must be in use");
  return uses;
}

std::vector<uint8_t> Quantizer::active_slots(const std::vector<ColumnUse>& uses) const {
  std::vector<uint8_t> active(layout_.slot_count());
  for (const ColumnUse& use : uses)
    std::fill(active.begin() + first_slot_[use.column],
              active.begin() + first_slot_[use.column + 1], 1);
  return active;
}

void Quantizer::quantize_column(size_t index, int frames, Scratch& scratch) const {
  const Column& column = columns_[index];
  if (column.scheme == Scheme::kDiscrete) {
    follow_discrete(column, scratch.targets.data(), frames, scratch.levels.data(),
                    scratch.path.data());
  } else {
    to_grid(column, scratch.targets.data(), frames);
    scratch.trellis.search(column, prices_[index], scratch.targets.data(), scratch.shared.data(),
                           frames, scratch.path.data());
  }
  write_atoms(index, frames, scratch);
}

void Quantizer::write_atoms(size_t index, int frames, Scratch& scratch) const {
  const Column& column = columns_[index];
  const int64_t* path = scratch.path.data();
  const int first_digit = first_slot_[index] + column.states_level();
  const auto state_level = [&](int frame, size_t level) {
    if (!column.states_level()) return;
    scratch.atoms.emplace_back(frame, layout_.slot(first_slot_[index]).atom(int32_t(level)));
    scratch.shared[frame] = true;
  };
  const auto state_change = [&](int frame, int64_t change) {
    for (int place = first_digit; change; ++place) {
      const Layout::Slot& slot = layout_.slot(place);
      int64_t digit = change;
      if (std::abs(change) <= slot.zero) {
        change = 0;  // the usual case, which needs no division
      } else {
        digit = ((change + slot.zero) % slot.bins + slot.bins) % slot.bins - slot.zero;
        change = (change - digit) / slot.bins;
      }
      if (digit) scratch.atoms.emplace_back(frame, slot.atom(int32_t(digit) + slot.zero));
      scratch.shared[frame] = true;
    }
  };

  if (column.scheme == Scheme::kHeld || column.scheme == Scheme::kDiscrete) {
    const bool discrete = column.scheme == Scheme::kDiscrete;
    size_t level = column.levels.size();
    int64_t offset = 0;
    for (int t = 0; t < frames; ++t) {
      if (!discrete && t && path[t] == path[t - 1]) continue;
      const size_t now = discrete ? scratch.levels[t] : column.nearest_level(double(path[t]));
      const int64_t rest = discrete ? path[t] : path[t] - int64_t(column.levels[now]);
      if (now != level) state_level(t, now);
      state_change(t, rest - offset);
      level = now, offset = rest;
    }
    return;
  }

  const size_t level = column.nearest_level(double(path[0]));
  state_level(0, level);
  state_change(0, column.delta ? path[0] : path[0] - int64_t(column.levels[level]));
  const bool lines = column.scheme == Scheme::kLines;
  int64_t velocity = lines && column.delta ? path[0] : 0;
  for (int t = 1; t < frames; ++t) {
    const int64_t move = path[t] - path[t - 1];
    if (move != velocity) state_change(t, move - velocity);
    if (lines) velocity = move;
  }
}

void Quantizer::restore(Statement* statements, const std::vector<ColumnUse>& uses,
                        double* values) const {
  const size_t width = uses.size(), horizon = horizon_;
  for (const ColumnUse& use : uses) {
    const Column& column = columns_[use.column];
    const bool delta = column.delta;
    const int64_t keeps_velocity = column.scheme == Scheme::kLines ? -1 : 0;  // a mask
    const double step = column.step();
    const Statement* stated = statements + use.column * horizon;
    double* out = values + use.input;
    double level = column.level_value(0);
    int64_t position = 0, velocity = 0;
    for (size_t t = 0; t < horizon; ++t) {
      if (stated[t].level >= 0) level = column.level_value(stated[t].level);
      const int64_t move = velocity + stated[t].change;
      velocity = t || delta ? move & keeps_velocity : 0;
      position += move;
      out[t * width] = delta ? step * double(move) : level + step * double(position);
    }
    if (column.period > 0)
      for (size_t t = 0; t < horizon; ++t) out[t * width] = column.wrapped(out[t * width]);
    std::fill_n(statements + use.column * horizon, horizon, Statement{});
  }
}

}  // namespace motionpiece
