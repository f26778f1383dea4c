#pragma once

// Vector instructions, chosen at run time. A kernel is written once, for registers of any size, and
// compiled twice on x86-64: for any processor and for AVX2. Each lane does its own sums in a fixed
// order, so the number of lanes cannot change a result.

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <type_traits>
#include <vector>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

// For a kernel and all that it calls, which are then compiled both ways.
#define MOTIONPIECE_KERNEL __attribute__((always_inline))
#define MOTIONPIECE_INLINE MOTIONPIECE_KERNEL inline

// Vectors are passed only to functions that are inlined, so no calling convention applies.
#pragma GCC diagnostic ignored "-Wpsabi"

namespace motionpiece {

template <int kBytes>
using RegisterBytes = std::integral_constant<int, kBytes>;

#if defined(__x86_64__)

// MOTIONPIECE_PLAIN_CODE=1 in the environment forces the code for any processor.
inline bool uses_avx2() {
  static const bool chosen = [] {
    const char* plain = std::getenv("MOTIONPIECE_PLAIN_CODE");
    return !(plain && std::strcmp(plain, "1") == 0) && __builtin_cpu_supports("avx2") &&
           __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
           __builtin_cpu_supports("popcnt");
  }();
  return chosen;
}

template <typename Kernel>
__attribute__((target("avx2,bmi,bmi2,popcnt"))) auto with_avx2(const Kernel& kernel) {
  return kernel(RegisterBytes<32>{});
}

#else

inline bool uses_avx2() { return false; }

#endif

template <typename Kernel>
__attribute__((noinline)) auto with_plain_code(const Kernel& kernel) {
  return kernel(RegisterBytes<16>{});
}

// Returns kernel(RegisterBytes), compiled for the best instructions that this processor has.
template <typename Kernel>
MOTIONPIECE_INLINE auto vectorized(const Kernel& kernel) {
#if defined(__x86_64__)
  if (uses_avx2()) return with_avx2(kernel);
#endif
  return with_plain_code(kernel);
}

template <typename Number, int kBytes>
struct VectorOf {
  typedef Number Type __attribute__((vector_size(kBytes)));
};

template <typename Number, int kBytes>
using Vector = typename VectorOf<Number, kBytes>::Type;

// Arrays are padded to a multiple of so many numbers, which fill whole registers of any size.
constexpr int kPadding = 16;
constexpr int padded(int count) { return (count + kPadding - 1) / kPadding * kPadding; }

// A load that straddles two cache lines takes twice as long.
template <typename T>
struct LineAllocator {
  using value_type = T;
  static constexpr std::align_val_t kLine{64};

  LineAllocator() = default;
  template <typename Other>
  LineAllocator(const LineAllocator<Other>&) {}
  T* allocate(size_t count) { return static_cast<T*>(::operator new(count * sizeof(T), kLine)); }
  void deallocate(T* memory, size_t) { ::operator delete(memory, kLine); }
  bool operator==(const LineAllocator&) const { return true; }
  bool operator!=(const LineAllocator&) const { return false; }
};

template <typename T>
using Aligned = std::vector<T, LineAllocator<T>>;

template <typename V>
constexpr int kLanesOf = sizeof(V) / sizeof(V{}[0]);

// What comparing two vectors gives: all bits of a lane are set where the comparison holds.
template <typename V>
using Flags = decltype(V{} < V{});

template <typename V, typename Number>
MOTIONPIECE_INLINE V load(const Number* values) {
  V vector;
  std::memcpy(&vector, values, sizeof vector);
  return vector;
}

template <typename V, typename Number>
MOTIONPIECE_INLINE void store(const V& vector, Number* values) {
  std::memcpy(values, &vector, sizeof vector);
}

template <typename V>
MOTIONPIECE_INLINE V lower(const V& a, const V& b) {
  return a < b ? a : b;
}

template <typename V>
MOTIONPIECE_INLINE V higher(const V& a, const V& b) {
  return a > b ? a : b;
}

template <typename V>
MOTIONPIECE_INLINE auto highest_lane(const V& vector) {
  auto highest = vector[0];
  for (int i = 1; i < kLanesOf<V>; ++i) highest = vector[i] > highest ? vector[i] : highest;
  return highest;
}

// Its rounding depends on the number of lanes, so no token may depend on that.
template <typename V>
MOTIONPIECE_INLINE auto sum_of_lanes(const V& vector) {
  auto sum = vector[0];
  for (int i = 1; i < kLanesOf<V>; ++i) sum += vector[i];
  return sum;
}

// The other lanes become 0.
template <typename V>
MOTIONPIECE_INLINE V only_where(const Flags<V>& flags, const V& vector) {
  return V(flags & Flags<V>(vector));
}

template <typename V>
MOTIONPIECE_INLINE V magnitude(const V& vector) {
  return only_where(~Flags<V>(-V{}), vector);
}

// For sizes that are not negative.
template <typename V>
MOTIONPIECE_INLINE V with_sign_of(const V& sizes, const V& signs) {
  return V(Flags<V>(sizes) | (Flags<V>(signs) & Flags<V>(-V{})));
}

// For doubles from 0 to 2^52. Adding that drops a fraction.
template <typename V>
MOTIONPIECE_INLINE V rounded_down(const V& values) {
  const V nearest = values + 0x1p52 - 0x1p52;
  return nearest - only_where(nearest > values, V{} + 1);
}

// For whole doubles within ±2^51, which after this addition differ only in their low bits.
template <typename V>
MOTIONPIECE_INLINE Flags<V> to_integers(const V& wholes) {
  using Bits = Vector<uint64_t, sizeof(V)>;
  return Flags<V>(Bits(wholes + 0x1.8p52) - Bits(V{} + 0x1.8p52));
}

// 0, 1, 2 and so on.
template <typename V>
MOTIONPIECE_INLINE V lane_numbers() {
  V numbers{};
  for (int i = 0; i < kLanesOf<V>; ++i) numbers[i] = i;
  return numbers;
}

// Lane i is set if bit i is.
template <typename V>
MOTIONPIECE_INLINE Flags<V> flags_of(uint64_t bits) {
  return ((1 << lane_numbers<Flags<V>>()) & int(bits & 0xff)) != 0;
}

// Bit i is set if lane i is.
template <typename F>
MOTIONPIECE_INLINE uint64_t bits_of(const F& flags) {
  uint64_t bits = 0;
#if defined(__x86_64__)
  // Compilers do not find these instructions by themselves.
  constexpr int kEach = 16 / sizeof(flags[0]);
  for (int i = 0; i < kLanesOf<F>; i += kEach) {
    const char* half = reinterpret_cast<const char*>(&flags) + i * sizeof(flags[0]);
    bits |=
        (kEach == 4 ? _mm_movemask_ps(load<__m128>(half)) : _mm_movemask_pd(load<__m128d>(half)))
        << i;
  }
#else
  for (int i = 0; i < kLanesOf<F>; ++i) bits |= uint64_t(flags[i] & (1 << i));
#endif
  return bits;
}

}  // namespace motionpiece
