#pragma once

#include <vector>

#include "codec/vocabulary.h"

namespace motionpiece {

// Sets of tokens, as bit sets over the vocabulary, from which a next-token mask is a few ORs.
class MaskTables {
 public:
  explicit MaskTables(const Vocabulary& vocabulary);

  size_t words() const { return words_; }
  const uint64_t* touching(int offset) const { return set(touching_[offset]); }
  const uint64_t* closing(int offset) const { return set(closing_[offset]); }
  const uint64_t* filling(int offset, size_t slot) const {
    return set(filling_[offset * slots_ + slot]);
  }
  // The tokens that leave their frame open, and whose lowest slot on it is below `slot`.
  const uint64_t* leading_below(size_t slot) const { return &leading_below_[slot * words_]; }

 private:
  const uint64_t* set(uint32_t index) const { return &sets_[index * words_]; }

  size_t words_, slots_;
  std::vector<uint32_t> touching_, closing_, filling_;  // indices of sets; 0 is the empty set
  std::vector<uint64_t> sets_, leading_below_;
};

}  // namespace motionpiece
