#pragma once

#include <cstdint>
#include <vector>

#include "base/bits.h"
#include "base/vectors.h"
#include "time_basis/time_column.h"

namespace motionpiece {

// Four grid points lie within tolerance of any value, so one vector holds a frame's candidates.
constexpr int kCandidates = 4;
using Costs = float __attribute__((vector_size(16)));

// What the search charges, in bits, beside a column's own prices. They decide which tokens a stored
// tokenizer gives, so each format version fixes them.
struct SearchWeights {
  float timing;         // saying when a change happens
  float shared_timing;  // the same, where another column changes too
  float large_change;
  float correction;  // a start that is no level takes a second atom
  float error;       // an error of the whole tolerance, on one frame
};

// A column's prices, in bits, laid out for the search.
class PriceList {
 public:
  PriceList(const TimeColumn& column, const SearchWeights& weights);

  // A change is cheaper on a frame where an earlier column changes, since the two can share a
  // token. `row` is where the prices around a change begin; the search reads a few to either side.
  static int row(int64_t change, bool shared) {
    const int64_t near = change < -kFar ? -kFar : change > kFar ? kFar : change;
    return int(near) + kMiddle + (shared ? kRows : 0);
  }
  const float* changes() const { return changes_.data(); }
  const Costs* strided() const { return strided_.data(); }  // [i] is changes i, i-2, i-4 and i-6

  // Stating each of the four positions from `base` outright.
  Costs starts(const TimeColumn& column, int64_t base) const {
    const uint64_t index = uint64_t(base - first_start_);
    return index < starts_.size() ? starts_[index] : work_out_starts(column, base);
  }

  const SearchWeights& weights() const { return weights_; }
  float timing(bool shared) const { return shared ? weights_.shared_timing : weights_.timing; }

 private:
  static constexpr int kFar = kPricedChanges + 7, kMiddle = kFar + 6, kRows = 2 * kMiddle + 1;
  static constexpr int kMostStarts = 1024;

  Costs work_out_starts(const TimeColumn& column, int64_t base) const;

  SearchWeights weights_;
  std::vector<float> changes_;
  std::vector<Costs> strided_;
  std::vector<Costs> starts_;  // for the bases among the levels, from `first_start_` on
  int64_t first_start_ = 0;
};

// Finds, by Viterbi's algorithm, the cheapest path of grid points that stays within tolerance.
// A path pays for each atom that it needs, and for its squared error.
class Trellis {
 public:
  explicit Trellis(int horizon);

  // `targets` are in grid steps; they and `path` are padded. `shared` flags the frames where an
  // earlier column changes.
  void search(const TimeColumn& column, const PriceList& prices, const double* targets,
              const uint8_t* shared, int horizon, int64_t* path);

 private:
  struct State {
    Costs of[kCandidates];  // each pair of candidates on two frames in a row
  };

  MOTIONPIECE_INLINE void search_lines(const TimeColumn& column, const PriceList& prices,
                                       const uint8_t* shared, int horizon, int64_t* path);
  MOTIONPIECE_INLINE void search_steps(const TimeColumn& column, const PriceList& prices,
                                       const uint8_t* shared, int horizon, int64_t* path);
  Costs first_costs(const TimeColumn& column, const PriceList& prices, int64_t base) const;

  std::vector<Costs> errors_;
  std::vector<State> states_;
  std::vector<int> rows_;
};

}  // namespace motionpiece
