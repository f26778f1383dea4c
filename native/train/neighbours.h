#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "base/bits.h"

namespace motionpiece {

// Eight bytes that are 0 or 1, as bits.
inline uint32_t pack_flags(const void* flags) {
  uint64_t word;
  std::memcpy(&word, flags, sizeof word);
  return uint32_t(word * 0x0102040810204080 >> 56);
}

// A value for each (token, distance in frames) around the instances of one token.
template <typename Value>
class Neighbours {
 public:
  // What a loop needs to change values, small enough to stay in registers.
  struct View {
    // By token * width() + distance.
    Value& operator[](ptrdiff_t place) const {
      used[place] = true;
      return values[place];
    }

    Value* values;
    uint8_t* used;
  };

  // Distances run from 1 - lookahead to 2 * lookahead - 2: the reach of either parent of a merge.
  explicit Neighbours(int lookahead) : before_(lookahead - 1), width_(3 * lookahead - 2) {}

  void make_room(size_t tokens) {
    values_.resize(tokens * width_);
    used_.resize(words_for(values_.size()) * 8);
  }
  size_t size() const { return values_.size(); }
  View view() {
    return {values_.data() + before_, reinterpret_cast<uint8_t*>(used_.data()) + before_};
  }
  int width() const { return int(width_); }

  int token(size_t index) const { return int(uint32_t(index) / uint32_t(width_)); }
  int distance(size_t index) const { return int(uint32_t(index) % uint32_t(width_) - before_); }

  size_t index(int token, int distance) const { return token * width_ + before_ + distance; }
  bool is_used(size_t index) const { return reinterpret_cast<const uint8_t*>(used_.data())[index]; }
  const Value& operator[](size_t index) const { return values_[index]; }

  // The indices whose values were used, in order. `clear` must follow.
  const std::vector<uint32_t>& take_used() {
    uint64_t* const end = used_.data() + used_.size();
    uint32_t first = 0;
    for (uint64_t* flags = used_.data(); flags != end; flags += 8, first += 64) {
      uint64_t any = 0, bits = 0;
      for (int i = 0; i < 8; ++i) any |= flags[i];
      if (!any) continue;
      for (int i = 0; i < 8; ++i) bits |= uint64_t{pack_flags(flags + i)} << 8 * i;
      for (; bits; bits &= bits - 1) taken_.push_back(first + lowest_bit(bits));
    }
    return taken_;
  }

  void clear() {
    for (const uint32_t index : taken_) values_[index] = Value{}, used_[index / 8] = 0;
    taken_.clear();
  }

 private:
  size_t before_, width_;
  std::vector<Value> values_;
  std::vector<uint64_t> used_;  // a byte for each value: unlike a bit, it is set without a read
  std::vector<uint32_t> taken_;
};

}  // namespace motionpiece
