#include "cosine_basis/folded_quantizer.h"

#include "cosine_basis/plateaus.h"

namespace motionpiece {
namespace {

// What rounding a steady value may add to the squared error of a frame, in grid steps.
constexpr double kSteadyError = 1.0 / 3;
constexpr int kTiersPerToken = 8;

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

// One way to write a column.
struct FoldedQuantizer::Writing {
  // About its number of tokens: its atoms, and the tiers that must be closed to reach the last.
  int cost() const {
    int atoms = in_steps, last = 0;
    for (size_t tier = 0; tier < numbers.size(); ++tier)
      if (numbers[tier]) ++atoms, last = int(tier);
    return atoms + last / kTiersPerToken;
  }

  std::vector<int64_t> numbers;  // [tier]
  bool in_steps = false;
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
      fail("a column on shared lanes states no level, and its digits are the shared ones");
    if (!column.silent()) column.check_digits(largest_number(column, horizon));
  }
  return {columns.begin(), columns.end()};
}

FoldedQuantizer::FoldedQuantizer(std::vector<CosineColumn> columns, int64_t horizon, int lanes,
                                 const std::vector<int64_t>& bases)
    : Quantizer(checked(columns, checked_horizon(horizon), bases), checked_horizon(horizon),
                2 * checked_horizon(horizon),
                Slots::Plan{Slots::Digits::kHighestFirst, true, std::max(lanes, 1), bases}),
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
  if (const double lap = column.kind->lap() / column.step; lap > 0) {
    const double shift = lap * std::round(targets[0] / lap);  // for the smallest first coefficient
    for (int t = 0; t < frames; ++t) targets[t] -= shift;
  }
  std::fill(targets + frames, targets + horizon(), targets[frames - 1]);
  try_shapes(column, frames, work);
  if (!column.from_zero && work.best.cost() > 3) try_jumps(column, frames, work);

  if (work.best.in_steps) state_flag(work);
  for (size_t tier = 0; tier < work.best.numbers.size(); ++tier)
    state_number(int(tier), work.best.numbers[tier], work);
}

void FoldedQuantizer::try_shapes(const CosineColumn& column, int frames, Work& work) const {
  const Shapes& shapes = *shapes_[column.from_zero];
  Writing& writing = work.best;
  writing.numbers.resize(shapes.count);
  writing.in_steps = false, writing.squared_error = 0;
  work.rounder.round(shapes, column.rounding, column.from_zero, work.targets.data(),
                     writing.numbers.data());
  for (int t = 0; t < frames; ++t) {
    double miss = work.targets[t] - work.rounder.sum()[t];
    if (std::abs(miss) > kBound) {
      writing.numbers.resize(shapes.count + t);
      writing.numbers.push_back(int64_t(miss / kBound));
      miss -= double(writing.numbers.back()) * kBound;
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
  writing.numbers.assign(frames, 0);
  writing.in_steps = true, writing.squared_error = 0;
  double held = 0, largest = 0;
  for_each_plateau(targets, frames, kBound, [&](int first, int end, double lowest, double highest) {
    const double size = first ? kBound : unit;
    writing.numbers[first] = std::llround(((lowest + highest) / 2 - held) / size);
    held += double(writing.numbers[first]) * size;
    largest = std::max({largest, highest - held, held - lowest});
    for (int t = first; t < end; ++t)
      writing.squared_error += (targets[t] - held) * (targets[t] - held);
  });
  if (largest <= kBound && writing.cost() < work.best.cost() &&
      writing.squared_error <= work.best.squared_error + kSteadyError * frames)
    std::swap(work.best, work.rival);
}

void FoldedQuantizer::state_codes(size_t index, int frames, Work& work) const {
  const Codes codes(columns_[index]);
  int64_t last = 0;
  for (int t = 0; t < frames; ++t) {
    const double value = work.targets[t];
    if (t && value == work.targets[t - 1]) continue;
    const int64_t code = codes.of(value);
    const bool near = std::abs(codes.value(last) - value) <= kBound * codes.column.step;
    if (near && !codes.is_level(code)) continue;
    state_number(t, code - last, work);
    last = code;
  }
}

// A number whose tier is still open may lack a digit.
void FoldedQuantizer::drop_unfinished(int closed_frames, Reading& reading) const {
  const int frames = reading.folding.frames;
  for (size_t rank = 0; rank < reading.by_rank.size(); ++rank) {
    const int own = reading.folding.place(0, int(rank)).frame;
    const int first = std::min((closed_frames - own + frames - 1) / frames, tiers());
    std::fill_n(&reading.statements[reading.by_rank[rank] * tiers()] + first, tiers() - first,
                Statement{});
  }
}

void FoldedQuantizer::restore_column(size_t index, const Statement* stated,
                                     Reading& reading) const {
  const CosineColumn& column = columns_[index];
  const Shapes& shapes = *shapes_[column.from_zero];
  const int frames = horizon();
  if (column.discrete) {
    const Codes codes(column);
    for (int64_t t = 0, code = 0; t < frames; ++t)
      reading.anchors[t] = codes.value(code += stated[t].number), reading.path[t] = 0;
    return;
  }
  const bool in_steps = stated[0].level >= 0;
  int64_t coefficients[kMostShapes], jumps = 0;
  for (int k = 0; k < shapes.count; ++k) coefficients[k] = k && in_steps ? 0 : stated[k].number;
  double sum[padded(kMaxHorizon)];
  add_up(shapes, coefficients, column.rounding.unit, sum);
  std::fill(reading.anchors.begin(), reading.anchors.end(), column.reach.origin);
  for (int t = 0; t < frames; ++t) {
    jumps += t ? stated[t].number : 0;
    reading.path[t] = sum[t] + double(in_steps ? jumps : stated[shapes.count + t].number) * kBound;
  }
}

}  // namespace motionpiece
