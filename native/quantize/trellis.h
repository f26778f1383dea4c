#pragma once

#include <cstdint>
#include <vector>

#include "quantize/column.h"

namespace motionpiece {

// Four grid points lie within tolerance of any value, so one vector holds a frame's candidates.
constexpr int kCandidates = 4;
using Costs = float __attribute__((vector_size(16)));

// A column's prices, in bits, laid out for the search.
class PriceList {
 public:
  explicit PriceList(const Column& column);

  // A change is cheaper on a frame where an earlier column changes, since the two can share a
  // token. `row` is where the prices around a change begin; the search reads a few to either side.
  static int row(int64_t change, bool shared) {
    const int64_t near = change < -kFar ? -kFar : change > kFar ? kFar : change;
    return int(near) + kMiddle + (shared ? kRows : 0);
  }
  const float* changes() const { return changes_.data(); }
  const Costs* strided() const { return strided_.data(); }  // [i] is changes i, i-2, i-4 and i-6

  // Stating each of the four positions from `base` outright.
  Costs starts(const Column& column, int64_t base) const;

  static float timing(bool shared);

 private:
  static constexpr int kFar = kPricedChanges + 7, kMiddle = kFar + 6, kRows = 2 * kMiddle + 1;

  std::vector<float> changes_;
  std::vector<Costs> strided_;
};

// Finds, by Viterbi's algorithm, the cheapest path of grid points that stays within tolerance.
// A path pays for each atom that it needs, and for its squared error.
class Trellis {
 public:
  explicit Trellis(int horizon);

  // `targets` are in grid steps. `shared` flags the frames where an earlier column changes.
  void search(const Column& column, const PriceList& prices, const double* targets,
              const uint8_t* shared, int horizon, int64_t* path);

 private:
  struct State {
    Costs after[kCandidates];  // [previous frame's candidate][this frame's candidate]
  };

  void search_lines(const Column& column, const PriceList& prices, const uint8_t* shared,
                    int horizon, int64_t* path);
  void search_steps(const Column& column, const PriceList& prices, const uint8_t* shared,
                    int horizon, int64_t* path);
  Costs first_costs(const Column& column, const PriceList& prices, int64_t base) const;

  std::vector<Costs> errors_;
  std::vector<State> states_;
  std::vector<int> rows_;
};

}  // namespace motionpiece
