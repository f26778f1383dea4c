#pragma once

// What a scan and a fit take of every value. sources/profile.py says what each figure is for.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "base/interrupt.h"

namespace motionpiece {

// Whole episodes. Episode `e` has the rows from starts[e] to starts[e + 1].
template <typename Value>
struct Episodes {
  const Value* row(int64_t index) const { return values + index * width; }

  const Value* values;
  size_t width;
  const int64_t* starts;
  size_t count;
};

template <typename To, typename From>
To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// SplitMix64's output function, as in quantize/hashing.py.
inline uint64_t mix(uint64_t seed) {
  seed += 0x9e3779b97f4a7c15;
  seed = (seed ^ seed >> 30) * 0xbf58476d1ce4e5b9;
  seed = (seed ^ seed >> 27) * 0x94d049bb133111eb;
  return seed ^ seed >> 31;
}

// Each column has a chain of its own, so that none waits for another. They are joined in `order`.
template <typename Value>
std::vector<uint64_t> hash_episodes(const Episodes<Value>& episodes,
                                    const std::vector<size_t>& order) {
  std::vector<uint64_t> hashes(episodes.count), chains(episodes.width);
  for (size_t e = 0; e < episodes.count; ++e) {
    std::fill(chains.begin(), chains.end(), 0);
    for (int64_t row = episodes.starts[e], end = episodes.starts[e + 1]; row < end; ++row) {
      if (row % 1024 == 0) poll_interrupt();
      const Value* value = episodes.row(row);
      for (uint64_t& chain : chains) chain = mix(chain ^ same_bits<uint64_t>(*value++ + 0.0));
    }
    for (const size_t column : order) hashes[e] = mix(hashes[e] ^ chains[column]);
  }
  return hashes;
}

// The lowest value of each column, and then the highest of each.
template <typename Value>
std::vector<double> extremes(const Value* values, size_t rows, size_t width) {
  // Many rows at once make a run that is long enough for vector instructions.
  const size_t size = rows * width, run = width * (1 + 256 / width);
  std::vector<Value> lows(run, HUGE_VAL), highs(run, -HUGE_VAL);
  for (size_t first = 0; first < size; first += run) {
    poll_interrupt();
    for (size_t i = 0, end = std::min(run, size - first); i < end; ++i) {
      const Value value = values[first + i], low = lows[i], high = highs[i];
      lows[i] = value < low ? value : low, highs[i] = value > high ? value : high;
    }
  }
  std::vector<double> found(width, HUGE_VAL);
  found.resize(2 * width, -HUGE_VAL);
  for (size_t i = 0; i < run; ++i) {
    found[i % width] = std::min(found[i % width], lows[i] + 0.0);
    found[width + i % width] = std::max(found[width + i % width], highs[i] + 0.0);
  }
  return found;
}

// The sums of each column, and the steps from each frame to the next within an episode.
struct Survey {
  static constexpr double kLargest = 1e100;  // stands for all beyond it, so that no sum overflows
  static constexpr int kStepBins = 4096, kStepShift = 19;  // a float's leading bits
  static constexpr int kSums = 3, kLimbs = 66;

  template <typename Value>
  explicit Survey(const Episodes<Value>& episodes)
      : largest_steps(episodes.width),
        step_counts(episodes.width * kStepBins),
        sums(episodes.width * kSums * kLimbs) {
    for (size_t e = 0; e < episodes.count; ++e) {
      poll_interrupt();
      const int64_t first = episodes.starts[e], frames = episodes.starts[e + 1] - first;
      for (size_t column = 0; column < episodes.width && frames; ++column)
        add(column, episodes.row(first) + column, frames, episodes.width);
    }
  }

  std::vector<double> largest_steps;  // [column]
  std::vector<int64_t> step_counts;   // [column][bin]
  // [column][values, their squares, squared steps][limb]. Limb i counts 2^(32 i - 1074), so the
  // episodes' sums add up exactly, in any order.
  std::vector<int64_t> sums;

 private:
  template <typename Value>
  void add(size_t column, const Value* values, int64_t frames, size_t stride) {
    const auto plain = [](double value) { return std::min(std::max(value, -kLargest), kLargest); };
    int64_t* counts = &step_counts[column * kStepBins];
    double last = plain(*values), sum = last, squares = last * last, steps = 0, largest = 0;
    while (--frames) {
      const double value = plain(*(values += stride)), step = std::abs(value - last);
      sum += value, squares += value * value, steps += step * step;
      largest = std::max(largest, step), last = value;
      ++counts[same_bits<uint32_t>(float(std::min(1e38, step))) >> kStepShift];
    }
    largest_steps[column] = std::max(largest_steps[column], largest);
    int64_t* limbs = &sums[column * kSums * kLimbs];
    add_exactly(limbs, sum), add_exactly(limbs + kLimbs, squares);
    add_exactly(limbs + 2 * kLimbs, steps);
  }

  static void add_exactly(int64_t* limbs, double value) {
    const uint64_t bits = same_bits<uint64_t>(value), exponent = bits >> 52 & 0x7ff;
    const uint64_t whole = (bits << 12 >> 12) | uint64_t{exponent > 0} << 52;
    const uint64_t place = exponent - (exponent > 0), upper = whole >> (32 - place % 32);
    const int64_t sign = bits >> 63 ? -1 : 1;
    limbs += place / 32;
    limbs[0] += sign * uint32_t(whole << place % 32);
    limbs[1] += sign * uint32_t(upper);
    limbs[2] += sign * int64_t(upper >> 32);
  }
};

}  // namespace motionpiece
