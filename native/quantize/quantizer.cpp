#include "quantize/quantizer.h"

#include <utility>

namespace motionpiece {
namespace {

template <typename Value, size_t... kLanes>
MOTIONPIECE_INLINE auto every(const Value* values, size_t stride, std::index_sequence<kLanes...>) {
  return Vector<Value, sizeof...(kLanes) * sizeof(Value)>{values[kLanes * stride]...};
}

}  // namespace

Quantizer::Quantizer(std::vector<Column> columns, int horizon, int tiers, const Slots::Plan& plan)
    : horizon_(horizon),
      tiers_(tiers),
      columns_(std::move(columns)),
      head_(columns_, horizon),
      slots_(columns_, plan, head_.ids()),
      level_finders_(columns_.begin(), columns_.end()) {
  if (gate_atom() < 0) return;
  for (const Column& column : columns_)
    far_layers_ = std::max(far_layers_, far_.emplace_back(column, horizon).layers());
}

Quantizer::Reading::Reading(const Quantizer& owner, const std::vector<ColumnUse>& uses)
    : folding(owner.folding(uses)),
      places(owner.head_.places(uses)),
      head(owner.column_count() * Head::kShapes),
      statements(owner.column_count() * owner.tiers()),
      noted(owner.column_count() * words_for(owner.tiers())),
      anchors(padded(owner.horizon())),
      path(padded(owner.horizon())) {
  for (const ColumnUse& use : uses)
    if (folding.lanes && !owner.column(use.column).silent()) by_rank.push_back(use.column);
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
  if (std::all_of(uses.begin(), uses.end(),
                  [&](auto& use) { return columns_[use.column].silent(); }))
    fail("at least one column must be in use");
  return uses;
}

std::vector<uint8_t> Quantizer::active_slots(const std::vector<ColumnUse>& uses) const {
  std::vector<uint8_t> active(layout().slot_count());
  (slots_.marks_end() ? active.front() : active.back()) = gate_atom() >= 0;
  const Folding turns = folding(uses);
  int rank = 0;
  for (const ColumnUse& use : uses)
    if (const Column& column = columns_[use.column]; !column.silent())
      slots_.activate(turns.place(use.column, rank++).lane, column.bases.size(), active);
  return active;
}

Quantizer::Folding Quantizer::folding(const std::vector<ColumnUse>& uses) const {
  const int lanes = slots_.shared_lanes();
  if (!lanes) return {};
  const int count = int(std::count_if(uses.begin(), uses.end(),
                                      [&](auto& use) { return !columns_[use.column].silent(); }));
  const int frames = (count + lanes - 1) / lanes;
  return {frames, (count + frames - 1) / frames};
}

template <typename Value>
bool Quantizer::gather(const Value* values, int frames, size_t stride, const Reach& reach,
                       double* targets) {
  return vectorized([=](auto bytes) MOTIONPIECE_KERNEL {
    using Doubles = Vector<double, bytes>;
    constexpr int kLanes = kLanesOf<Doubles>;
    Flags<Doubles> within = ~Flags<Doubles>{};
    int t = 0;
    for (; t + kLanes <= frames; t += kLanes) {
      const auto vector = __builtin_convertvector(
          every<Value>(values + t * stride, stride, std::make_index_sequence<kLanes>()), Doubles);
      within &= (vector >= reach.lowest) & (vector <= reach.highest);
      store(vector, targets + t);
    }
    bool all = bits_of(~within) == 0;
    for (; t < frames; ++t) {
      const double value = targets[t] = values[t * stride];
      all &= (value >= reach.lowest) & (value <= reach.highest);
    }
    return all;
  });
}

template bool Quantizer::gather(const float*, int, size_t, const Reach&, double*);
template bool Quantizer::gather(const double*, int, size_t, const Reach&, double*);

void Quantizer::state_far_values(const ColumnUse& use, int frames, size_t chunk,
                                 Scratch& scratch) const {
  const Column& column = columns_[use.column];
  const auto within = [&](double value) {
    return value >= column.reach.lowest && value <= column.reach.highest;
  };
  double* values = scratch.targets.data();
  bool any = false;
  for (int t = 0; t < frames; ++t) {
    if (within(values[t])) continue;
    if (far_.empty() || !(std::abs(values[t]) <= FarValues::kLargest))
      throw OutOfReach(chunk, t, use.input);
    any |= !within(values[t] = column.kind->brought_near(values[t]));
  }
  if (!any) return;
  if (!scratch.far) scratch.atoms.add(0, gate_atom());
  scratch.far = true;

  // One move cannot be swapped out of a path of moves, so a delta column goes there whole.
  const bool whole = column.kind->starts_at_zero();
  const FarValues& far = far_[use.column];
  double stand_in = std::clamp(column.reach.origin, column.reach.lowest, column.reach.highest);
  uint64_t last = FarValues::kNone;
  for (int t = 0; t < frames; ++t) {
    const uint64_t code = whole || !within(values[t]) ? far.code(values[t]) : FarValues::kNone;
    far.split(code - last, [&](int layer, int64_t number) {
      state_number(tiers_ + layer * horizon_ + t, number, scratch);
    });
    last = code;
    values[t] = stand_in = code == FarValues::kNone ? values[t] : stand_in;
  }
}

double Quantizer::largest_error(size_t index, int frames, const Scratch& scratch) const {
  const Column& column = columns_[index];
  if (scratch.far) return HUGE_VAL;
  if (!column.discrete) return largest_miss(frames, scratch) * column.step;
  const double* values = scratch.targets.data();
  for (int t = 0; t < frames; ++t)
    if (!t || values[t] != values[t - 1])
      if (column.levels[column.nearest_level(values[t])] != values[t]) return HUGE_VAL;
  return 0;
}

double Quantizer::largest_magnitude(const double* values, int count) {
  return vectorized([=](auto bytes) MOTIONPIECE_KERNEL {
    using Doubles = Vector<double, bytes>;
    Doubles lanes{};
    int i = 0;
    for (; i + kLanesOf<Doubles> <= count; i += kLanesOf<Doubles>)
      lanes = higher(lanes, magnitude(load<Doubles>(values + i)));
    double largest = highest_lane(lanes);
    for (; i < count; ++i) largest = std::max(largest, std::abs(values[i]));
    return largest;
  });
}

void Quantizer::note_far(size_t index, int far_tier, int64_t number, Reading& reading) const {
  reading.far.resize(columns_.size() * horizon_);
  reading.far[index * horizon_ + far_tier % horizon_] +=
      far_[index].part(far_tier / horizon_, number);
}

int Quantizer::known_tiers(int closed_frames, const std::vector<ColumnUse>& uses,
                           const Reading& reading) const {
  const int closed = closed_frames / reading.folding.frames;
  if (!head_.ids()) return closed;
  int known = tiers_;
  for (const ColumnUse& use : uses) {
    const Column& column = columns_[use.column];
    if (column.silent() || (column.discrete && column.levels.size() == 1)) continue;
    const int32_t* values = &reading.head[use.column * Head::kShapes];
    known = std::min(known, head_.known_tiers(use.column, values, closed));
  }
  return known;
}

void Quantizer::forget_from(size_t index, int tier, Reading& reading) const {
  for (const int shift = head_.part(index).shift; tier < tiers_; ++tier)
    reading.statements[index * tiers_ + (tier + shift) % tiers_] = {};
}

void Quantizer::restore(Reading& reading, const std::vector<ColumnUse>& uses,
                        double* values) const {
  for (const ColumnUse& use : uses) {
    const Column& column = columns_[use.column];
    Statement* stated = &reading.statements[use.column * tiers_];
    const size_t words = words_for(tiers_);
    uint64_t* noted = &reading.noted[use.column * words];
    const Head::Part& part = head_.part(use.column);
    for (int shape = 0; shape < part.places; ++shape) {
      const int32_t value = std::exchange(reading.head[use.column * Head::kShapes + shape], 0);
      if (column.states_level)
        stated[0].level = part.middle + value;
      else
        stated[shape].number += value * part.strides[shape];
      set_bit(noted, shape);
    }
    restore_column(use.column, {stated, noted, words}, reading);
    column.kind->from_path(reading.anchors.data(), reading.path.data(), column.step, horizon_,
                           values + use.input, uses.size());
    for (size_t word = 0; word < words; ++word)
      for (; noted[word]; noted[word] &= noted[word] - 1)
        stated[word * 64 + lowest_bit(noted[word])] = {};
    if (!reading.far.empty())
      far_[use.column].restore(&reading.far[use.column * horizon_], horizon_, *column.kind,
                               values + use.input, uses.size());
  }
  reading.far.clear();
}

}  // namespace motionpiece
