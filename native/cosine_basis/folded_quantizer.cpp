#include "cosine_basis/folded_quantizer.h"

#include "cosine_basis/plateaus.h"

namespace motionpiece {
namespace {

// What rounding a steady value may add to the squared error of a frame, in grid steps.
constexpr double kSteadyError = 1.0 / 3;
constexpr int kTiersPerToken = 8;
// Noise is often shorter in jumps too, but a policy that writes those adds up its mistakes.
constexpr int kMostJumpsOfSwitch = 3;

double sum_of_products(const double* a, const double* b, int count) {
  double sum = 0;
  for (int i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

double sum_of_squares(const double* values, int count) {
  return sum_of_products(values, values, count);
}

// In format 3, so many tiers of a column in steps still say shapes. Its jumps follow.
int smooth_tiers(const Column& column) { return std::max(int(column.head.size()), 1); }

// Sums format 3's jumps, whose size and frame `number(tier)` gives, into each frame of `path`.
template <typename Number>
void sum_jumps(int first_tier, int tiers, int horizon, Number number, double* path) {
  std::fill_n(path, horizon, 0);
  for (int tier = first_tier; tier + 1 < tiers; tier += 2)
    if (const int64_t size = number(tier))
      for (int64_t t = std::max<int64_t>(number(tier + 1) + horizon / 2, 0); t < horizon; ++t)
        path[t] += double(size);
}

// Format 3's path in steps. The slowest shapes of the jumps are replaced by those that were stated,
// so the head means the same whether or not steps follow.
template <typename Number>
void add_up_switch(const CosineColumn& column, const Shapes& shapes, int tiers, int horizon,
                   Number number, double* path) {
  sum_jumps(smooth_tiers(column), tiers, horizon, number, path);
  for (int t = 0; t < horizon; ++t) path[t] *= kBound;
  for (int k = 0; k < smooth_tiers(column); ++k) {
    const double* shape = &shapes.by_shape[k * shapes.padded_frames];
    const double missing =
        double(number(k)) * column.rounding.unit - sum_of_products(path, shape, horizon);
    for (int t = 0; t < horizon; ++t) path[t] += missing * shape[t];
  }
}

// A quick lower bound, which rules out steps for most joints that move: there is a jump between any
// two frames that differ by more than twice the bound.
int fewest_jumps(const double* path, int frames) {
  int count = 0;
  double last = path[0];
  for (int t = 2; t < frames; t += 2) {
    const bool jumped = std::abs(path[t] - last) > 2.01 * kBound;
    count += jumped, last = jumped ? path[t] : last;
  }
  return count;
}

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

// One way to write a column: its numbers that are not 0, by tier.
struct FoldedQuantizer::Writing {
  struct Number {
    int tier;
    int64_t value;
  };

  Writing(int tiers, bool in_steps_) : numbers(tiers + 1), in_steps(in_steps_) {}

  void start(int places_) { count = in_head = 0, places = places_; }
  void add(int tier, int64_t value) {
    numbers[count] = {tier, value}, count += value != 0, in_head += value != 0 && tier < places;
  }

  // About its number of tokens after the head: its atoms, and the tiers that must be closed to
  // reach the last.
  int cost() const {
    return in_steps + count - in_head + (count ? numbers[count - 1].tier / kTiersPerToken : 0);
  }

  std::vector<Number> numbers;
  int count = 0, in_head = 0, places = 0;
  bool in_steps;
};

struct FoldedQuantizer::Work final : Scratch {
  explicit Work(int horizon)
      : Scratch(horizon, 2 * horizon),
        rounder(horizon),
        shapes(2 * horizon, false),
        jumps(2 * horizon, true),
        jump_misses(horizon) {}

  Rounder rounder;
  Writing shapes, jumps;
  std::vector<double> jump_misses;
  bool in_steps = false;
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
                                 const std::vector<int64_t>& bases, bool marks_end)
    : Quantizer(checked(columns, checked_horizon(horizon), bases), checked_horizon(horizon),
                2 * checked_horizon(horizon),
                Slots::Plan{Slots::Digits::kHighestFirst,
                            marks_end ? Slots::Markers::kFirst : Slots::Markers::kGateLast,
                            std::max(lanes, 1), bases}),
      columns_(std::move(columns)) {
  for (const CosineColumn& column : columns_)
    if (!shapes_[column.from_zero])
      shapes_[column.from_zero].emplace(int(horizon), column.from_zero);
}

std::unique_ptr<Quantizer::Scratch> FoldedQuantizer::make_scratch() const {
  return std::make_unique<Work>(horizon());
}

int64_t FoldedQuantizer::squared_error(int frames, const Scratch& scratch) const {
  const Work& work = static_cast<const Work&>(scratch);
  return int64_t(
      sum_of_squares(work.in_steps ? work.jump_misses.data() : work.rounder.misses(), frames) *
      256);
}

double FoldedQuantizer::largest_miss(int frames, const Scratch& scratch) const {
  const Work& work = static_cast<const Work&>(scratch);
  return largest_magnitude(work.in_steps ? work.jump_misses.data() : work.rounder.misses(), frames);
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
  work.in_steps = !column.from_zero && work.shapes.cost() > 3 &&
                  (column.head_reach ? try_switch(column, work) : try_jumps(column, frames, work));

  if (work.traced) {
    std::fill(work.path.begin(), work.path.end(), 0);
    for (int i = 0; i < work.shapes.count; ++i)
      work.path[work.shapes.numbers[i].tier] = work.shapes.numbers[i].value;
  }
  if (work.in_steps) state_flag(work);
  const Writing& best = work.in_steps ? work.jumps : work.shapes;
  for (int i = 0; i < best.count; ++i)
    state_coefficient(index, best.numbers[i].tier, best.numbers[i].value, work);
}

void FoldedQuantizer::try_shapes(const CosineColumn& column, int frames, Work& work) const {
  const Shapes& shapes = *shapes_[column.from_zero];
  Writing& writing = work.shapes;
  writing.start(int(column.head.size()));
  const bool within =
      work.rounder.round(shapes, column.rounding, column.from_zero, work.targets.data());
  const Coefficients& coefficients = work.rounder.coefficients();
  coefficients.for_each([&](int k) { writing.add(k, int64_t(coefficients.values[k])); });
  if (within) return;
  correct(work.rounder.misses(), frames,
          [&](int t, int64_t correction) { writing.add(shapes.count + t, correction); });
}

// A constant and jumps replace the shapes if they are shorter and as accurate, as for a switch. A
// slow joint is shorter that way only because it freezes.
bool FoldedQuantizer::try_jumps(const CosineColumn& column, int frames, Work& work) const {
  const double* targets = work.targets.data();
  const double unit = column.rounding.unit * shapes_[0]->by_shape[0];
  const int to_beat = work.shapes.cost();
  if (1 + fewest_jumps(targets, frames) >= to_beat) return false;
  Writing& writing = work.jumps;
  writing.start(0);
  double held = 0;
  for (int first = 0; first < frames;) {
    const auto [end, lowest, highest] = plateau_from(first, targets, frames, kBound);
    const double size = first ? kBound : unit;
    const int64_t number = rounded(((lowest + highest) / 2 - held) / size);
    writing.add(first, number);
    held += double(number) * size;
    if (writing.cost() >= to_beat || std::max(highest - held, held - lowest) > kBound) return false;
    for (; first < end; ++first) work.jump_misses[first] = targets[first] - held;
  }
  return sum_of_squares(work.jump_misses.data(), frames) <=
         sum_of_squares(work.rounder.misses(), frames) + kSteadyError * frames;
}

bool FoldedQuantizer::try_switch(const CosineColumn& column, Work& work) const {
  const double* targets = work.targets.data();
  const Shapes& shapes = *shapes_[0];
  const int frames = horizon(), smooth = smooth_tiers(column);
  if (fewest_jumps(targets, frames) > kMostJumpsOfSwitch) return false;
  std::array<int64_t, Head::kShapes + 2 * kMostJumpsOfSwitch> numbers{};
  int used = smooth;
  double held = 0;
  for (int first = 0; first < frames;) {
    const auto [end, lowest, highest] = plateau_from(first, targets, frames, kBound);
    const double move = (lowest + highest) / 2 - held;
    if (!first) held = move;
    if (const int64_t size = first ? rounded(move / kBound) : 0) {
      if (used + 2 > std::min(smooth + 2 * kMostJumpsOfSwitch, tiers())) return false;
      numbers[used++] = size, numbers[used++] = first - frames / 2;
      held += double(size) * kBound;
    }
    first = end;
  }
  for (int k = 0; k < smooth; ++k)
    numbers[k] =
        rounded(sum_of_products(targets, &shapes.by_shape[k * shapes.padded_frames], frames) /
                column.rounding.unit);
  work.jumps.start(int(column.head.size()));
  for (int tier = 0; tier < used; ++tier) work.jumps.add(tier, numbers[tier]);
  if (work.jumps.cost() >= work.shapes.cost()) return false;

  double* misses = work.jump_misses.data();
  const auto number = [&](int tier) { return numbers[tier]; };
  add_up_switch(column, shapes, used, frames, number, misses);
  for (int t = 0; t < frames; ++t)
    if (std::abs(misses[t] = targets[t] - misses[t]) > kBound) return false;
  return sum_of_squares(misses, frames) <=
         sum_of_squares(work.rounder.misses(), frames) + kSteadyError * frames;
}

void FoldedQuantizer::state_codes(size_t index, int frames, Work& work) const {
  const Codes codes(columns_[index]);
  int64_t last = 0;
  for (int t = 0, tier = 1; t < frames; ++t) {
    const double value = work.targets[t];
    if (t && value == work.targets[t - 1]) continue;
    const int64_t code = codes.of(value);
    const bool near = std::abs(codes.value(last) - value) <= kBound * codes.column.step;
    if (near && !codes.is_level(code)) continue;
    if (!t || !codes.column.head_reach) {
      state_coefficient(index, t, code - last, work);
    } else if (code != last) {
      state_number(tier++, code - last, work);
      state_number(tier++, t - horizon() / 2, work);
    }
    last = code;
  }
}

// A number whose tier is still open may lack a digit, and a jump its frame.
void FoldedQuantizer::drop_unfinished(int closed_frames, Reading& reading) const {
  const int frames = reading.folding.frames;
  for (size_t rank = 0; rank < reading.by_rank.size(); ++rank) {
    const int own = reading.folding.place(0, int(rank)).frame;
    const size_t index = reading.by_rank[rank];
    const CosineColumn& column = columns_[index];
    const int shift = head().part(index).shift;
    int closed = (closed_frames - own + frames - 1) / frames;
    if (column.head_reach &&
        (column.discrete || reading.statements[index * tiers() + shift].level >= 0))
      closed -= std::max(closed + shift - smooth_tiers(column), 0) % 2;
    forget_from(index, closed, reading);
  }
}

void FoldedQuantizer::restore_column(size_t index, const Stated& stated, Reading& reading) const {
  const CosineColumn& column = columns_[index];
  const Shapes& shapes = *shapes_[column.from_zero];
  const int frames = horizon();
  double* path = reading.path.data();
  const auto number = [&](int tier) { return stated[tier].number; };
  if (column.discrete) {
    const Codes codes(column);
    if (column.head_reach) sum_jumps(1, tiers(), frames, number, path);
    for (int64_t t = 0, code = 0; t < frames; ++t) {
      code = column.head_reach ? number(0) + int64_t(path[t]) : code + number(int(t));
      reading.anchors[t] = codes.value(code), path[t] = 0;
    }
    return;
  }
  std::fill(reading.anchors.begin(), reading.anchors.end(), column.reach.origin);
  if (stated[head().part(index).shift].level < 0)
    return add_up(shapes, stated, 0, column.rounding.unit, path);
  if (column.head_reach) return add_up_switch(column, shapes, tiers(), frames, number, path);
  for (int64_t t = 0, jumps = 0; t < frames; ++t) {
    jumps += t ? stated[t].number : 0;
    path[t] =
        double(number(0)) * column.rounding.unit * shapes.by_shape[t] + double(jumps) * kBound;
  }
}

}  // namespace motionpiece
