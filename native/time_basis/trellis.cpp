#include "time_basis/trellis.h"

#include <algorithm>

#include "codec/layout.h"

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, Lanes{__VA_ARGS__})
#endif

namespace motionpiece {
namespace {

using Lanes = int32_t __attribute__((vector_size(16)));

constexpr float kNever = 1e30f;

// The first of the cheapest, without a branch.
int cheapest(float a, float b, float c, float d) {
  const int low = b < a, high = 2 + (d < c);
  return low + (high - low) * (std::min(c, d) < std::min(a, b));
}

int cheapest(Costs costs) { return cheapest(costs[0], costs[1], costs[2], costs[3]); }

}  // namespace

PriceList::PriceList(const TimeColumn& column, const SearchWeights& weights)
    : weights_(weights), changes_(2 * kRows), strided_(2 * kRows) {
  for (int i = 0; i < 2 * kRows; ++i) {
    const int change = i % kRows - kMiddle;
    const float bits = std::abs(change) > kPricedChanges
                           ? weights.large_change
                           : float(column.change_prices[change + kPricedChanges]) / 8;
    changes_[i] = change ? bits + timing(i >= kRows) : 0;
    if (i >= 6) strided_[i] = Costs{changes_[i], changes_[i - 2], changes_[i - 4], changes_[i - 6]};
  }
  const double lowest = column.levels.front() - kFar, count = column.levels.back() + kFar - lowest;
  if (column.discrete || column.from_zero || count > kMostStarts) return;
  first_start_ = int64_t(lowest);
  for (int i = 0; i < int(count); ++i) starts_.push_back(work_out_starts(column, first_start_ + i));
}

Costs PriceList::work_out_starts(const TimeColumn& column, int64_t base) const {
  Costs costs{};
  size_t level = column.nearest_level(double(base));
  for (int k = 0; k < kCandidates; ++k) {
    const double position = double(base + k);
    level += level + 1 < column.levels.size() &&
             column.levels[level + 1] - position < position - column.levels[level];
    const int64_t correction = base + k - int64_t(column.levels[level]);
    costs[k] = float(column.level_prices[level]) / 8 + changes_[row(correction, true)] +
               (correction ? weights_.correction : 0);
  }
  return costs;
}

Trellis::Trellis(int horizon) : errors_(horizon), states_(horizon), rows_(horizon) {}

void Trellis::search(const TimeColumn& column, const PriceList& prices, const double* targets,
                     const uint8_t* shared, int horizon, int64_t* path) {
  constexpr double kLift = 0x1p32;  // the format rounds down after adding this
  const float error_weight = prices.weights().error / 4;
  vectorized([&](auto bytes) MOTIONPIECE_KERNEL {
    using Doubles = Vector<double, bytes>;
    constexpr int kLanes = kLanesOf<Doubles>;
    Costs* errors = errors_.data();
    float below[padded(kMaxHorizon)];
    for (int t = 0; t < horizon; t += kLanes) {
      const Doubles target = load<Doubles>(targets + t);
      const Doubles lowest = rounded_down(target + kLift) - (kLift + 1);
      store(to_integers(lowest), path + t);  // the lowest candidate, for now
      store(__builtin_convertvector(lowest - target, Vector<float, bytes / 2>), below + t);
    }
    for (int t = 0; t < horizon; ++t) {
      const Costs miss = Costs{0, 1, 2, 3} + below[t];
      errors[t] = miss * miss * error_weight;
    }
    column.scheme == Scheme::kLines ? search_lines(column, prices, shared, horizon, path)
                                    : search_steps(column, prices, shared, horizon, path);
  });
}

Costs Trellis::first_costs(const TimeColumn& column, const PriceList& prices, int64_t base) const {
  return errors_[0] + (column.from_zero ? load<Costs>(prices.changes() + PriceList::row(base, true))
                                        : prices.starts(column, base));
}

// With candidates a, b and c on three frames in a row, the change of velocity is that of the lowest
// candidates plus a - 2b + c.
void Trellis::search_lines(const TimeColumn& column, const PriceList& prices, const uint8_t* shared,
                           int horizon, int64_t* path) {
  // Before frame 0 a position stands where it starts, and a running sum stands at 0.
  const Costs first = first_costs(column, prices, path[0]);
  State state, *states = states_.data();
  for (int a = 0; a < kCandidates; ++a)
    for (int b = 0; b < kCandidates; ++b)
      states[0].of[b][a] = state.of[a][b] = a == (column.from_zero ? 0 : b) ? first[b] : kNever;
  Costs* errors = errors_.data();
  errors[0] = Costs{};  // `first` has them
  int* rows = rows_.data();
  const Costs* strided = prices.strided();

  // `state` is [b][c]. `states` are [c][b], and lack their frame's error.
  int64_t velocity = column.from_zero ? path[0] : 0;
  for (int t = 1; t < horizon; ++t) {
    const int64_t next_velocity = path[t] - path[t - 1];
    const Costs* price = strided + (rows[t] = PriceList::row(next_velocity - velocity, shared[t]));
    velocity = next_velocity;
    const auto into = [&](int c) MOTIONPIECE_KERNEL {  // over b
      return lower(lower(state.of[0] + price[c], state.of[1] + price[c + 1]),
                   lower(state.of[2] + price[c + 2], state.of[3] + price[c + 3]));
    };
    const Costs c0 = into(0), c1 = into(1), c2 = into(2), c3 = into(3), error = errors[t];
    states[t].of[0] = c0, states[t].of[1] = c1, states[t].of[2] = c2, states[t].of[3] = c3;
    const Costs low01 = SHUFFLE(c0, c1, 0, 4, 1, 5), high01 = SHUFFLE(c0, c1, 2, 6, 3, 7);
    const Costs low23 = SHUFFLE(c2, c3, 0, 4, 1, 5), high23 = SHUFFLE(c2, c3, 2, 6, 3, 7);
    state = {{SHUFFLE(low01, low23, 0, 1, 4, 5) + error, SHUFFLE(low01, low23, 2, 3, 6, 7) + error,
              SHUFFLE(high01, high23, 0, 1, 4, 5) + error,
              SHUFFLE(high01, high23, 2, 3, 6, 7) + error}};
  }

  // Working out each choice again on the way back is cheaper than recording all sixteen.
  int c = cheapest(lower(lower(state.of[0], state.of[1]), lower(state.of[2], state.of[3])));
  int b = cheapest(states[horizon - 1].of[c] + errors[horizon - 1][c]);
  const float* changes = prices.changes();
  for (int t = horizon - 1; t > 0; --t) {
    path[t] += c;
    const int row = rows[t] + c - 2 * b;
    const Costs ways = states[t - 1].of[b] + errors[t - 1][b] + load<Costs>(changes + row);
    const uint64_t best = bits_of(ways == states[t].of[c][b]);
    c = b;
    // A line mostly goes on. The processor guesses so too, and need not wait for the sums.
    b = PriceList::row(0, shared[t]) - row;
    if (__builtin_expect(best != bit(unsigned(b)), false)) {
      asm volatile("");  // keeps this a branch
      b = lowest_bit(best | bit(kCandidates - 1));
    }
  }
  path[0] += c;
}

// Steps and held levels. Here a state keeps the cost of each way into each candidate.
void Trellis::search_steps(const TimeColumn& column, const PriceList& prices, const uint8_t* shared,
                           int horizon, int64_t* path) {
  const bool held = column.scheme == Scheme::kHeld;
  Costs costs = first_costs(column, prices, path[0]);
  Costs jumps = held ? prices.starts(column, path[0]) : Costs{};
  for (int t = 1; t < horizon; ++t) {
    const int64_t move = path[t] - path[t - 1];
    const float* price = prices.changes() + PriceList::row(move, shared[t]);
    if (held && move) jumps = prices.starts(column, path[t]);
    Costs* ways = states_[t].of;
    for (int b = 0; b < kCandidates; ++b) {
      Costs step = load<Costs>(price - b);
      if (held) step = step == 0 ? step : jumps + prices.timing(shared[t]);
      ways[b] = costs[b] + step;
    }
    costs = lower(lower(ways[0], ways[1]), lower(ways[2], ways[3])) + errors_[t];
  }
  int c = cheapest(costs);
  for (int t = horizon - 1; t > 0; --t) {
    path[t] += c;
    const Costs* ways = states_[t].of;
    c = cheapest(ways[0][c], ways[1][c], ways[2][c], ways[3][c]);
  }
  path[0] += c;
}

}  // namespace motionpiece
