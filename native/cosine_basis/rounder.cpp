#include "cosine_basis/rounder.h"

#include <algorithm>

namespace motionpiece {
namespace {

// A new atom on a tier past the last one in use also has to close the tiers between.
constexpr float kPricePerTier = 0.125f;

MOTIONPIECE_INLINE void transform(const Shapes& shapes, const double* targets, double* exact) {
  const int width = shapes.padded_count;
  for (int first = 0; first < width; first += kLanes) {
    Sums<double> lanes;
    for (int t = 0; t < shapes.frames; ++t)
      lanes.add(targets[t], &shapes.by_frame[t * width + first]);
    lanes.store(exact + first);
  }
}

// By how much a miss exceeds the margin; 0 if it does not.
MOTIONPIECE_INLINE float excess(float miss, float margin) {
  const float over = std::abs(miss) - margin;
  return (over + std::abs(over)) * 0.5f;
}

// costs[k] = the sum of the squared excesses if shape k is added `moves[k]` times
MOTIONPIECE_INLINE void try_moves(const Shapes& shapes, const float* misses, const float* moves,
                                  float margin, float* costs) {
  const int width = shapes.padded_count;
  std::fill_n(costs, width, 0.0f);
  for (int t = 0; t < shapes.frames; ++t) {
    const float *row = &shapes.rough[t * width], miss = misses[t];
    for (int k = 0; k < width; ++k) {
      const float over = excess(miss - moves[k] * row[k], margin);
      costs[k] += over * over;
    }
  }
}

MOTIONPIECE_INLINE bool any_outside(const float* misses, int frames) {
  int outside = 0;
  for (int t = 0; t < frames; ++t) outside |= std::abs(misses[t]) > float(kBound) * 0.9999f;
  return outside;
}

// Moves one coefficient by one, unless no move helps.
MOTIONPIECE_INLINE bool move_one(const Shapes& shapes, const Rounding& rounding, float* misses,
                                 int64_t* coefficients) {
  const int width = shapes.padded_count;
  const float margin = float(rounding.margin * kBound), unit = float(rounding.unit);
  float moves[kMostShapes], costs[kMostShapes], cost = 0;
  std::fill_n(moves, width, 0.0f);
  for (int t = 0; t < shapes.frames; ++t) {
    if (std::abs(misses[t]) <= margin) continue;
    const float pull = std::copysign(excess(misses[t], margin), misses[t]);
    cost += pull * pull;
    for (int k = 0; k < width; ++k) moves[k] += pull * shapes.rough[t * width + k];
  }
  for (int k = 0; k < width; ++k) moves[k] = moves[k] < 0 ? -unit : unit;
  try_moves(shapes, misses, moves, margin, costs);

  int last = shapes.count - 1, best = -1;
  while (last > 0 && !coefficients[last]) --last;
  float most = 0;
  for (int k = 0; k < shapes.count; ++k) {
    const float price = float(rounding.new_atom) + kPricePerTier * float(std::max(0, k - last));
    const float worth = (cost - costs[k]) / (coefficients[k] ? 1 : price);
    if (worth > most) most = worth, best = k;
  }
  if (best < 0) return false;
  coefficients[best] += moves[best] < 0 ? -1 : 1;
  for (int t = 0; t < shapes.frames; ++t) misses[t] -= moves[best] * shapes.rough[t * width + best];
  return true;
}

MOTIONPIECE_VECTORIZED bool round_and_search(const Shapes& shapes, const Rounding& rounding,
                                             bool from_zero, const double* targets,
                                             int64_t* coefficients, double* sum, float* misses) {
  double exact[kMostShapes];
  transform(shapes, targets, exact);
  const double scale = 1 / rounding.unit;
  for (int k = 0; k < shapes.count; ++k) {
    // The constant and the ramp have no dead zone, which would freeze a slow joint.
    const double units = exact[k] * scale;
    const bool kept = (k + from_zero < 2) | (std::abs(units) >= rounding.dead_zone);
    coefficients[k] = kept * int64_t(units + std::copysign(0.5, units));
  }
  add_up(shapes, coefficients, rounding.unit, sum);
  for (int t = 0; t < shapes.frames; ++t) misses[t] = float(targets[t] - sum[t]);

  if (!any_outside(misses, shapes.frames)) return true;

  for (int round = 0; round < rounding.rounds; ++round)
    if (!move_one(shapes, rounding, misses, coefficients) || !any_outside(misses, shapes.frames))
      break;
  add_up(shapes, coefficients, rounding.unit, sum);
  return false;
}

}  // namespace

MOTIONPIECE_VECTORIZED void add_up(const Shapes& shapes, const int64_t* coefficients, double unit,
                                   double* path) {
  int used[kMostShapes], count = 0;
  for (int k = 0; k < shapes.count; ++k) used[count] = k, count += coefficients[k] != 0;
  for (int first = 0; first < shapes.padded_frames; first += kLanes) {
    Sums<double> lanes;
    for (int n = 0; n < count; ++n)
      lanes.add(double(coefficients[used[n]]) * unit,
                &shapes.by_shape[used[n] * shapes.padded_frames + first]);
    lanes.store(path + first);
  }
}

bool Rounder::round(const Shapes& shapes, const Rounding& rounding, bool from_zero,
                    const double* targets, int64_t* coefficients) {
  return round_and_search(shapes, rounding, from_zero, targets, coefficients, sum_.data(),
                          misses_.data());
}

}  // namespace motionpiece
