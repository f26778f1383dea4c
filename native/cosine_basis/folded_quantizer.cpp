#include "cosine_basis/folded_quantizer.h"

#include "cosine_basis/plateaus.h"

namespace motionpiece {
namespace {

// What rounding a steady value may add to the squared error of a frame, in grid steps.
constexpr double kSteadyError = 1.0 / 3;

// A discrete column's values as whole numbers. Those near 0 are its levels, counted from the one
// nearest the origin. The others are a grid in units of the bound, moved outwards to make room.
struct Codes {
  explicit Codes(const Column& column_)
      : column(column_),
        middle(int64_t(column.nearest_level(column.reach.origin))),
        count(int64_t(column.levels.size())) {}

  int64_t of(double value) const {
    const size_t level = column.nearest_level(value);
    if (column.levels[level] == value) return int64_t(level) - middle;
    const int64_t point = std::llround((value - column.reach.origin) / (kBound * column.step));
    return point < 0 ? point - middle : point + count - middle;
  }

  bool is_level(int64_t code) const { return code >= -middle && code < count - middle; }

  double value(int64_t code) const {
    if (is_level(code)) return column.levels[code + middle];
    const int64_t point = code < 0 ? code + middle : code + middle - count;
    return column.reach.origin + double(point) * (kBound * column.step);
  }

  const Column& column;
  int64_t middle, count;
};

}  // namespace

// One way to write a column: the coefficients, and then events.
struct FoldedQuantizer::Writing {
  int atoms() const {
    const auto zeros = std::count(coefficients.begin(), coefficients.end(), 0);
    return int(coefficients.size() - zeros + 2 * events.size());
  }

  std::vector<int64_t> coefficients;
  std::vector<std::pair<int, int64_t>> events;  // (mark, number)
  double squared_error = 0;
};

struct FoldedQuantizer::Work final : Scratch {
  explicit Work(int horizon) : Scratch(horizon, 2 * horizon), rounder(horizon) {}

  Rounder rounder;
  Writing best, rival;
};

int64_t FoldedQuantizer::largest_number(const CosineColumn& column, int horizon) {
  CosineColumn held = column;
  held.held = true;
  const int64_t jump = held.largest_number(horizon) + 2 * int64_t(column.levels.size());
  return std::max(jump, column.largest_number(horizon));
}

std::vector<Column> FoldedQuantizer::checked(const std::vector<CosineColumn>& columns, int horizon,
                                             const std::vector<int64_t>& bases) {
  for (const CosineColumn& column : columns) {
    column.check_numbers(horizon);
    if (column.states_level || column.held != column.discrete ||
        column.bases.size() > bases.size() ||
        !std::equal(column.bases.begin(), column.bases.end(), bases.begin()))
      fail("a column of shared slots states no level, and its digits are the shared ones");
    if (!column.silent()) column.check_digits(largest_number(column, horizon));
  }
  return {columns.begin(), columns.end()};
}

FoldedQuantizer::FoldedQuantizer(std::vector<CosineColumn> columns, int64_t horizon,
                                 std::vector<int64_t> bases, std::vector<int64_t> mark_bases)
    : Quantizer(checked(columns, checked_horizon(horizon), bases), checked_horizon(horizon),
                2 * checked_horizon(horizon),
                Slots::Plan{Slots::Digits::kHighestFirst, true, bases, mark_bases}),
      columns_(std::move(columns)) {
  for (const CosineColumn& column : columns_)
    if (!shapes_[column.from_zero])
      shapes_[column.from_zero].emplace(int(horizon), column.from_zero);
}

std::unique_ptr<Quantizer::Scratch> FoldedQuantizer::make_scratch() const {
  return std::make_unique<Work>(horizon());
}

int64_t FoldedQuantizer::squared_error(int, const Scratch& scratch) const {
  return int64_t(static_cast<const Work&>(scratch).best.squared_error * 256);
}

void FoldedQuantizer::quantize_column(size_t index, int frames, Scratch& scratch) const {
  const CosineColumn& column = columns_[index];
  Work& work = static_cast<Work&>(scratch);
  if (column.discrete) return state_codes(index, frames, work);

  double* targets = work.targets.data();
  column.kind->to_path(targets, frames, column.reach.origin, 1 / column.step);
  std::fill(targets + frames, targets + horizon(), targets[frames - 1]);
  try_shapes(column, frames, work);
  if (!column.from_zero && work.best.atoms() > 3) try_jumps(column, frames, work);

  const Writing& writing = work.best;
  int tier = 0;
  for (const int64_t coefficient : writing.coefficients)
    state_number(index, tier++, coefficient, work);
  while (tier > 1 && !writing.coefficients[tier - 1]) --tier;
  for (const auto& [mark, number] : writing.events) {
    state_mark(tier, mark, work);
    state_number(index, tier++, number, work);
  }
}

void FoldedQuantizer::try_shapes(const CosineColumn& column, int frames, Work& work) const {
  const Shapes& shapes = *shapes_[column.from_zero];
  Writing& writing = work.best;
  writing.coefficients.resize(shapes.count);
  writing.events.clear();
  writing.squared_error = 0;
  work.rounder.round(shapes, column.rounding, column.from_zero, work.targets.data(),
                     writing.coefficients.data());
  for (int t = 0; t < frames; ++t) {
    double miss = work.targets[t] - work.rounder.sum()[t];
    if (std::abs(miss) > kBound) {
      writing.events.emplace_back(-t - 1, int64_t(miss / kBound));
      miss -= double(writing.events.back().second) * kBound;
    }
    writing.squared_error += miss * miss;
  }
}

// A constant and jumps replace the shapes if they are shorter and as accurate, as for a switch. A
// slow joint is shorter that way only because it freezes.
void FoldedQuantizer::try_jumps(const CosineColumn& column, int frames, Work& work) const {
  const double* targets = work.targets.data();
  const double unit = column.rounding.unit * shapes_[0]->by_shape[0];
  Writing& writing = work.rival;
  writing.events.clear();
  writing.squared_error = 0;
  double held = 0, largest = 0;
  for_each_plateau(targets, frames, kBound, [&](int first, int end, double lowest, double highest) {
    const double middle = (lowest + highest) / 2;
    if (!first) {
      writing.coefficients.assign(1, std::llround(middle / unit));
      held = double(writing.coefficients[0]) * unit;
    } else if (const int64_t jump = std::llround((middle - held) / kBound)) {
      writing.events.emplace_back(first, jump);
      held += double(jump) * kBound;
    }
    largest = std::max({largest, highest - held, held - lowest});
    for (int t = first; t < end; ++t)
      writing.squared_error += (targets[t] - held) * (targets[t] - held);
  });
  if (largest <= kBound && writing.atoms() < work.best.atoms() &&
      writing.squared_error <= work.best.squared_error + kSteadyError * frames)
    std::swap(work.best, work.rival);
}

void FoldedQuantizer::state_codes(size_t index, int frames, Work& work) const {
  const Codes codes(columns_[index]);
  int64_t last = 0;
  for (int t = 0, tier = 0; t < frames; ++t) {
    const double value = work.targets[t];
    if (t && value == work.targets[t - 1]) continue;
    const int64_t code = codes.of(value);
    const bool near = std::abs(codes.value(last) - value) <= kBound * codes.column.step;
    const bool stays = code == last || (near && !codes.is_level(code));
    if (!stays)
      state_mark(tier, t, work), state_number(index, tier, code - last, work), last = code;
    tier += !stays || !t;
  }
}

// A mark without its number, or a number without its highest digit, would mislead.
void FoldedQuantizer::drop_unfinished(int closed_frames, Reading& reading) const {
  const int ranks = int(reading.by_rank.size());
  for (int frame = closed_frames; frame < std::min(closed_frames + kMaxLookahead, tiers() * ranks);
       ++frame)
    reading.statements[reading.by_rank[frame % ranks] * tiers() + frame / ranks] = {};
}

void FoldedQuantizer::restore_column(size_t index, const Statement* stated,
                                     Reading& reading) const {
  const CosineColumn& column = columns_[index];
  const Shapes& shapes = *shapes_[column.from_zero];
  const int frames = horizon();
  int64_t coefficients[kMostShapes], changes[kMaxHorizon + 1];  // of the events' sum, by frame
  std::fill_n(coefficients, shapes.count, 0);
  std::fill_n(changes, frames + 1, 0);
  for (int tier = 0; tier < tiers(); ++tier) {
    const int64_t number = stated[tier].number;
    const int mark = stated[tier].mark;
    if (!number) continue;
    if (mark > 0 || (column.discrete && !mark && !tier)) {
      changes[std::min(mark, frames)] += number;
    } else if (!mark && tier < shapes.count) {
      coefficients[tier] = number;
    } else if (const int frame = mark ? -mark - 1 : tier - shapes.count; frame < frames) {
      changes[frame] += number, changes[frame + 1] -= number;
    }
  }
  for (int t = 1; t < frames; ++t) changes[t] += changes[t - 1];

  if (column.discrete) {
    const Codes codes(column);
    for (int t = 0; t < frames; ++t)
      reading.anchors[t] = codes.value(changes[t]), reading.path[t] = 0;
    return;
  }
  double sum[padded(kMaxHorizon)];
  add_up(shapes, coefficients, column.rounding.unit, sum);
  std::fill(reading.anchors.begin(), reading.anchors.end(), column.reach.origin);
  for (int t = 0; t < frames; ++t) reading.path[t] = sum[t] + double(changes[t]) * kBound;
}

}  // namespace motionpiece
