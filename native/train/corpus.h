#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/bits.h"
#include "base/interrupt.h"
#include "train/neighbours.h"

namespace motionpiece {

// One chunk's instances, ordered by root, and on each root by lead with the closer last.
//
// A root is kept modulo 256. Neighbours are at most a lookahead apart, so a walk that stops within
// two lookaheads of its start sees true distances.
struct Chunk {
  static constexpr int kWindow = 32;  // instances that one search covers. It may read past the end.

  int distance(int from, int to) const { return uint8_t(roots[to] - roots[from]); }

  // Bit i says that instance `first + i` is `token`.
  uint32_t find(int first, int token) const {
    uint32_t found = 0;
    for (int i = 0; i < kWindow; i += 16) found |= to_bits(equal(first + i, token)) << i;
    return size - first < kWindow ? found & ((uint32_t{1} << (size - first)) - 1) : found;
  }

  bool holds(int token) const {
    uint32_t found = 0;
    for (int first = 0; first < size; first += kWindow) found |= find(first, token);
    return found;
  }

  // False only if no instance after `from` is `token` at that distance. It takes no branch.
  bool may_follow(int from, int token, int offset) const {
    Bytes near;
    std::memcpy(&near, roots + from + 1, sizeof near);
    const Bytes found = equal(from + 1, token) & Bytes(near == int8_t(roots[from] + offset));
    const bool unseen = int{from + 17 < size} & int{distance(from, from + 16) <= offset};
    return to_bits(found) | unseen;
  }

  // How many of the 16 instances from `first` on are rooted at most `farthest` frames after `root`.
  int run_within(int first, uint8_t root, int farthest) const {
    typedef uint8_t Roots __attribute__((vector_size(16)));
    Roots near;
    std::memcpy(&near, roots + first, sizeof near);
    const uint32_t beyond = to_bits(Bytes(Roots(near - root) > uint8_t(farthest)));
    return std::min(size - first, lowest_bit(beyond | 1 << 16));
  }

  void remove(int index) {
    --size;
    std::memmove(tokens + index, tokens + index + 1, (size - index) * sizeof *tokens);
    std::memmove(roots + index, roots + index + 1, size - index);
  }

  uint16_t* tokens;
  uint8_t* roots;
  int size;

 private:
  typedef signed char Bytes __attribute__((vector_size(16)));
  typedef int16_t Tokens __attribute__((vector_size(16)));

  // All ones for each of 16 instances that is `token`.
  Bytes equal(int first, int token) const {
    Tokens low, high;
    std::memcpy(&low, tokens + first, sizeof low);
    std::memcpy(&high, tokens + first + 8, sizeof high);
    return narrowed(low == int16_t(token), high == int16_t(token));
  }

#ifdef __SSE2__
  static Bytes narrowed(Tokens low, Tokens high) {
    return Bytes(_mm_packs_epi16(__m128i(low), __m128i(high)));
  }
  static uint32_t to_bits(Bytes flags) { return _mm_movemask_epi8(__m128i(flags)); }
#else
  static Bytes narrowed(Tokens low, Tokens high) {
    Bytes flags{};
    for (int i = 0; i < 8; ++i) flags[i] = int8_t(low[i]), flags[8 + i] = int8_t(high[i]);
    return flags;
  }
  static uint32_t to_bits(Bytes flags) {
    uint8_t bytes[16];
    std::memcpy(bytes, &(flags &= 1), sizeof bytes);
    return pack_flags(bytes) | pack_flags(bytes + 8) << 8;
  }
#endif
};

// A shard's chunks, at three bytes an instance, in slabs so that growing never copies them.
class Corpus {
 public:
  size_t size() const { return places_.size(); }
  int longest() const { return longest_; }

  Chunk operator[](size_t index) const { return at(places_[index].start, places_[index].size); }

  // A new chunk for the caller to fill. `size` is less than a slab.
  Chunk add(int size) {
    longest_ = std::max(longest_, size);
    places_.push_back(take_place(size));
    if (slabs_.size() * kSlab <= end_) slabs_.emplace_back(new Slab);
    const Chunk chunk = at(places_.back().start, size);
    std::fill_n(chunk.tokens + size, Chunk::kWindow, 0);
    std::fill_n(chunk.roots + size, Chunk::kWindow, 0);
    return chunk;
  }

  void shorten(size_t index, int size) {
    removed_ += places_[index].size - size;
    places_[index].size = size & kSizeMask;
  }

  // Closes the gaps once they are many, which frees memory and brings more chunks into the cache.
  void tidy() {
    if (removed_ * 4 <= end_) return;
    end_ = removed_ = 0;
    for (Place& place : places_) {
      const Chunk from = at(place.start, place.size);
      place = take_place(from.size);
      const Chunk to = at(place.start, from.size);
      std::memmove(to.tokens, from.tokens, from.size * sizeof *from.tokens);
      std::memmove(to.roots, from.roots, from.size);
    }
    slabs_.resize(end_ / kSlab + 1);
  }

  // Calls visit(index, chunk) for each listed chunk, asking for their memory early.
  template <typename Visit>
  void visit(const std::vector<uint32_t>& list, Visit visit) const {
    constexpr size_t kAhead = 8;
    for (size_t i = 0; i < list.size(); ++i) {
      if (i % 16 == 0) poll_interrupt();
      if (i + 2 * kAhead < list.size()) __builtin_prefetch(&places_[list[i + 2 * kAhead]]);
      if (i + kAhead < list.size()) {
        const Chunk next = (*this)[list[i + kAhead]];
        __builtin_prefetch(next.tokens);
        __builtin_prefetch(next.tokens + Chunk::kWindow - 1);
        __builtin_prefetch(next.roots);
        __builtin_prefetch(next.roots + Chunk::kWindow - 1);
      }
      visit(list[i], (*this)[list[i]]);
    }
  }

 private:
  static constexpr uint64_t kSlab = 1 << 22, kSizeMask = kSlab - 1;

  struct Slab {
    uint16_t tokens[kSlab + Chunk::kWindow];
    uint8_t roots[kSlab + Chunk::kWindow];
  };
  struct Place {
    uint64_t start : 42, size : 22;
  };

  Chunk at(uint64_t start, int size) const {
    Slab& slab = *slabs_[start / kSlab];
    return {slab.tokens + start % kSlab, slab.roots + start % kSlab, size};
  }

  Place take_place(int size) {
    if (end_ % kSlab + size >= kSlab) end_ += kSlab - end_ % kSlab;
    end_ += size;
    return {end_ - size, size & kSizeMask};
  }

  std::vector<std::unique_ptr<Slab>> slabs_;
  std::vector<Place> places_;
  uint64_t end_ = 0, removed_ = 0;
  int longest_ = 0;
};

}  // namespace motionpiece
