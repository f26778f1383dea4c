#include "cosine_basis/rounder.h"

#include <algorithm>

#include "codec/layout.h"

namespace motionpiece {
namespace {

// A new atom on a tier past the last one in use also has to close the tiers between.
constexpr float kPricePerTier = 0.125f;

// The search ends below this, since it adds up in single precision.
constexpr float kSurelyWithin = float(kBound) * 0.9999f;

template <typename V, int kRegisters, typename Rows, typename Term, typename Use>
MOTIONPIECE_INLINE void sum_block(int first, Rows rows, Term term, Use use) {
  V sums[kRegisters] = {};
  rows([&](size_t row) MOTIONPIECE_KERNEL {
#pragma GCC unroll 8
    for (int i = 0; i < kRegisters; ++i) sums[i] += term(row, first + i * kLanesOf<V>);
  });
#pragma GCC unroll 8
  for (int i = 0; i < kRegisters; ++i) use(first + i * kLanesOf<V>, sums[i]);
}

// For each vector of `width` columns, adds up term(row, column) over the rows that rows(visit)
// visits, and calls use(column, sum). Several sums run at once, since each waits for its last term.
template <typename V, typename Rows, typename Term, typename Use>
MOTIONPIECE_INLINE void sum_columns(int width, Rows rows, Term term, Use use) {
  constexpr int kFew = kPadding / kLanesOf<V>, kMany = std::min(2 * kFew, 8);
  int first = 0;
  for (; first + kMany * kLanesOf<V> <= width; first += kMany * kLanesOf<V>)
    sum_block<V, kMany>(first, rows, term, use);
  if (kMany > kFew && first < width) sum_block<V, kFew>(first, rows, term, use);
}

// The work on one column, in registers of so many bytes.
template <int kBytes>
class Search {
 public:
  MOTIONPIECE_INLINE Search(const Shapes& shapes, const Rounding& rounding,
                            Coefficients& coefficients)
      : shapes_(shapes),
        rounding_(rounding),
        coefficients_(coefficients),
        margin_(float(rounding.margin * kBound)),
        unit_(float(rounding.unit)) {}

  MOTIONPIECE_INLINE bool run(bool from_zero, const double* targets, double* misses) {
    round_each(from_zero, targets);
    if (!(float(find_misses(targets, misses)) > kSurelyWithin)) return true;
    for (int t = 0; t < shapes_.padded_frames; ++t) misses_[t] = float(misses[t]);
    for (int round = 0; round < rounding_.rounds; ++round) {
      const int shape = best_move();
      if (shape < 0 || !(move(shape) > kSurelyWithin)) break;
    }
    return find_misses(targets, misses) <= kBound;
  }

 private:
  using Doubles = Vector<double, kBytes>;
  using Floats = Vector<float, kBytes>;
  static constexpr int kFloats = kLanesOf<Floats>;

  MOTIONPIECE_INLINE void round_each(bool from_zero, const double* targets) {
    const double* by_frame = shapes_.by_frame.data();
    const int width = shapes_.padded_count, frames = shapes_.frames;
    const double scale = 1 / rounding_.unit, dead_zone = rounding_.dead_zone;
    double* values = coefficients_.values;
    uint64_t* used = coefficients_.used;
    std::fill_n(used, kMostShapes / 64, 0);
    const auto each_frame = [&](auto visit) MOTIONPIECE_KERNEL {
      for (int t = 0; t < frames; ++t) visit(t);
    };
    Doubles said{}, energy{};
    const auto round_shapes = [&](int first, int count) MOTIONPIECE_KERNEL {
      sum_columns<Doubles>(
          count, each_frame,
          [&](size_t t, int k) MOTIONPIECE_KERNEL {
            return targets[t] * load<Doubles>(by_frame + t * width + first + k);
          },
          [&](int k, const Doubles& exact) MOTIONPIECE_KERNEL {
            const Doubles units = exact * scale;
            said += exact * exact;
            store(with_sign_of(rounded_down(magnitude(units) + 0.5), units), values + (k += first));
            used[k / 64] |= bits_of(magnitude(units) >= dead_zone) << k % 64;
          });
    };
    round_shapes(0, kPadding);
    // The constant and the ramp have no dead zone, which would freeze a slow joint.
    used[0] |= uint64_t{values[0] != 0} | uint64_t{!from_zero && values[1] != 0} << 1;

    // The shapes are orthonormal. So if the slow ones leave little of the path's squared length,
    // all the others are in the dead zone. The slack is far above any rounding.
    for (int t = 0; t < shapes_.padded_frames; t += kLanesOf<Doubles>)
      energy += load<Doubles>(targets + t) * load<Doubles>(targets + t);
    const double least = dead_zone * rounding_.unit;
    if (sum_of_lanes(energy * (1 + 1e-9) - said) >= least * least)
      round_shapes(kPadding, width - kPadding);
  }

  // Adds up as `add_up` will, and returns the largest miss.
  MOTIONPIECE_INLINE double find_misses(const double* targets, double* misses) const {
    Doubles largest{};
    const double* by_shape = shapes_.by_shape.data();
    const int width = shapes_.padded_frames;
    sum_columns<Doubles>(
        width, [&](auto visit) MOTIONPIECE_KERNEL { coefficients_.for_each(visit); },
        [&](size_t k, int t) MOTIONPIECE_KERNEL {
          return coefficients_.values[k] * rounding_.unit * load<Doubles>(by_shape + k * width + t);
        },
        [&](int t, const Doubles& sum) MOTIONPIECE_KERNEL {
          const Doubles miss = load<Doubles>(targets + t) - sum;
          store(miss, misses + t);
          largest = higher(largest, magnitude(miss));
        });
    return highest_lane(largest);
  }

  // A miss costs the square of its excess over the margin. Each shape is tried in the direction in
  // which those misses pull it. Returns the one whose move is worth most, or -1 if none helps.
  MOTIONPIECE_INLINE int best_move() {
    const float* rough = shapes_.rough_by_frame.data();
    const int width = shapes_.padded_count;
    const size_t words = words_for(shapes_.padded_frames);
    const float margin = margin_;

    // The frames that are over the margin, and those that some move could take there.
    uint64_t over[kMaxHorizon / 64], near[kMaxHorizon / 64];
    float pulls[kMaxHorizon], cost = 0;
    for (size_t word = 0; word < words; ++word) {
      uint64_t overs = 0, nears = 0;
      const int first = int(word) * 64, end = std::min(first + 64, shapes_.padded_frames);
      for (int t = first; t < end; t += kFloats) {
        const Floats miss = load<Floats>(misses_ + t), size = magnitude(miss);
        store(with_sign_of(size - margin, miss), pulls + t);
        overs |= bits_of(size > margin) << t % 64;
        nears |= bits_of(size + unit_ * load<Floats>(&shapes_.peaks[t]) > margin) << t % 64;
      }
      over[word] = overs, near[word] = nears;
    }
    for_each_bit(over, words, [&](size_t t) { cost += pulls[t] * pulls[t]; });
    sum_columns<Floats>(
        width, [&](auto visit) MOTIONPIECE_KERNEL { for_each_bit(over, words, visit); },
        [&](size_t t, int k)
            MOTIONPIECE_KERNEL { return pulls[t] * load<Floats>(rough + t * width + k); },
        [&](int k, const Floats& pull) MOTIONPIECE_KERNEL {
          store(pull < 0 ? Floats{} - unit_ : Floats{} + unit_, moves_ + k);
        });

    float worths[kMostShapes];
    Floats most{};
    const int last = coefficients_.last();
    sum_columns<Floats>(
        width, [&](auto visit) MOTIONPIECE_KERNEL { for_each_bit(near, words, visit); },
        [&](size_t t, int k) MOTIONPIECE_KERNEL {
          const Floats moved = load<Floats>(moves_ + k) * load<Floats>(rough + t * width + k);
          const Floats excess = higher(magnitude(misses_[t] - moved), Floats{} + margin) - margin;
          return excess * excess;
        },
        [&](int k, const Floats& after) MOTIONPIECE_KERNEL {
          const Floats beyond = higher(lane_numbers<Floats>() + float(k - last), Floats{});
          const Floats price = float(rounding_.new_atom) + kPricePerTier * beyond;
          const auto used = flags_of<Floats>(coefficients_.used[k / 64] >> k % 64);
          const Floats worth = (cost - after) / (used ? Floats{} + 1 : price);
          store(worth, worths + k);
          most = higher(most, worth);
        });
    const float best = highest_lane(most);
    for (int k = 0; best > 0; k += kFloats)
      if (const uint64_t found = bits_of(load<Floats>(worths + k) == best))
        return k + lowest_bit(found);
    return -1;
  }

  // Returns the largest miss afterwards.
  MOTIONPIECE_INLINE float move(int shape) {
    const float by = moves_[shape];
    coefficients_.set(shape, coefficients_[shape] + std::copysign(1.0, by));
    const float* rough = &shapes_.rough_by_shape[shape * shapes_.padded_frames];
    Floats largest{};
    for (int t = 0; t < shapes_.padded_frames; t += kFloats) {
      const Floats miss = load<Floats>(misses_ + t) - by * load<Floats>(rough + t);
      store(miss, misses_ + t);
      largest = higher(largest, magnitude(miss));
    }
    return highest_lane(largest);
  }

  const Shapes& shapes_;
  const Rounding& rounding_;
  Coefficients& coefficients_;
  const float margin_, unit_;
  alignas(kBytes) float misses_[kMaxHorizon], moves_[kMostShapes];
};

}  // namespace

void add_up(const Shapes& shapes, const Quantizer::Stated& stated, int64_t level, double unit,
            double* path) {
  vectorized([&](auto bytes) MOTIONPIECE_KERNEL {
    using Doubles = Vector<double, bytes>;
    const double* by_shape = shapes.by_shape.data();
    const int width = shapes.padded_frames, count = shapes.count;
    bool corrected = false;
    sum_columns<Doubles>(
        width,
        [&](auto visit) MOTIONPIECE_KERNEL {
          for_each_bit(stated.noted, stated.words, [&](size_t tier) MOTIONPIECE_KERNEL {
            int(tier) < count ? visit(tier) : void(corrected = true);
          });
        },
        [&](size_t k, int t) MOTIONPIECE_KERNEL {
          return double(stated[k].number + (k ? 0 : level)) * unit *
                 load<Doubles>(by_shape + k * width + t);
        },
        [&](int t, const Doubles& sum) MOTIONPIECE_KERNEL { store(sum, path + t); });
    for (int t = 0; corrected && t < shapes.frames; ++t)
      path[t] += double(stated[count + t].number) * kBound;
  });
}

bool Rounder::round(const Shapes& shapes, const Rounding& rounding, bool from_zero,
                    const double* targets) {
  return vectorized([&](auto bytes) MOTIONPIECE_KERNEL {
    return Search<bytes>(shapes, rounding, coefficients_).run(from_zero, targets, misses_.data());
  });
}

}  // namespace motionpiece
