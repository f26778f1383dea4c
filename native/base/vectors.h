#pragma once

// A MOTIONPIECE_VECTORIZED function is compiled for plain x86-64 and for AVX2, and the loader picks
// one. Its helpers are MOTIONPIECE_INLINE, so that they are compiled both ways too. Sanitizers
// start too late for that choice, so their builds have the plain code alone.
#if defined(__x86_64__) && defined(__linux__) && !defined(__clang__) && \
    !defined(MOTIONPIECE_PLAIN_CODE) && __has_include(<gnu/libc-version.h>)
#define MOTIONPIECE_VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define MOTIONPIECE_VECTORIZED
#endif

#define MOTIONPIECE_INLINE __attribute__((always_inline)) inline

namespace motionpiece {

// Sixteen numbers that are worked on together, in as many registers as the processor needs. Lanes
// never mix, so that number cannot change a result.
constexpr int kLanes = 16;

template <typename Number>
struct Sums {
  typedef Number Register __attribute__((vector_size(32), aligned(alignof(Number)), may_alias));
  static constexpr int kEach = 32 / sizeof(Number), kRegisters = kLanes / kEach;

  MOTIONPIECE_INLINE void add(Number weight, const Number* values) {
    for (int i = 0; i < kRegisters; ++i)
      sums[i] += weight * *reinterpret_cast<const Register*>(values + i * kEach);
  }

  MOTIONPIECE_INLINE void store(Number* values) const {
    for (int i = 0; i < kRegisters; ++i) *reinterpret_cast<Register*>(values + i * kEach) = sums[i];
  }

  Register sums[kRegisters] = {};
};

}  // namespace motionpiece
