#pragma once

#include <cstddef>
#include <cstdint>

namespace motionpiece {

inline int lowest_bit(uint64_t word) { return __builtin_ctzll(word); }
inline int highest_bit(uint64_t word) { return 63 - __builtin_clzll(word); }
inline int count_bits(uint64_t word) { return __builtin_popcountll(word); }
inline size_t words_for(size_t bits) { return (bits + 63) / 64; }
inline uint64_t bit(size_t index) { return uint64_t{1} << (index % 64); }

inline bool test_bit(const uint64_t* words, size_t index) { return words[index / 64] & bit(index); }
inline void set_bit(uint64_t* words, size_t index) { words[index / 64] |= bit(index); }
inline void clear_bit(uint64_t* words, size_t index) { words[index / 64] &= ~bit(index); }

// Calls visit(index) for each set bit, in increasing order.
template <typename Visit>
__attribute__((always_inline)) inline void for_each_bit(const uint64_t* words, size_t count,
                                                        Visit visit) {
  for (size_t w = 0; w < count; ++w)
    for (uint64_t rest = words[w]; rest; rest &= rest - 1) visit(w * 64 + lowest_bit(rest));
}

}  // namespace motionpiece
