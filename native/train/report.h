#pragma once

// What a shard sends to the driver, as variable-length 64-bit integers:
//
//   report    = section* links
//   section   = total (gap count)* 0     one per token in a census, one per merge otherwise
//   links     = (gap signed-count)* 0    changes to the counts of valid links, by Merge::key
//
// Entries come in increasing order of their index, and `gap` is the step from the one before,
// starting at -1. A section's index is Neighbours::index; its total is the number of instances.

#include <cstdint>
#include <vector>

#include "base/bits.h"
#include "base/error.h"

namespace motionpiece {

class ReportWriter {
 public:
  void number(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_.push_back(uint8_t(value | 0x80));
    bytes_.push_back(uint8_t(value));
  }
  void entry(uint64_t index, uint64_t count) {
    number(index + 1 - after_);
    number(count);
    after_ = index + 1;
  }
  void signed_entry(uint64_t index, int64_t count) {
    entry(index, count < 0 ? uint64_t(-count) * 2 - 1 : uint64_t(count) * 2);
  }
  void end_entries() {
    number(0);
    after_ = 0;
  }
  std::vector<uint8_t> take() { return std::move(bytes_); }

 private:
  std::vector<uint8_t> bytes_;
  uint64_t after_ = 0;
};

class ReportReader {
 public:
  ReportReader(const uint8_t* bytes, size_t size) : next_(bytes), end_(bytes + size) {}

  uint64_t number() {
    uint64_t value = 0;
    for (int shift = 0; next_ != end_ && shift < 63; shift += 7) {
      const uint8_t byte = *next_++;
      value |= uint64_t(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    fail("a shard's report is damaged");
  }
  template <typename Visit>
  void entries(Visit visit) {
    uint64_t after = 0;
    while (const uint64_t gap = number()) after += gap, visit(after - 1, number());
  }
  static int64_t to_signed(uint64_t count) {
    return count & 1 ? -int64_t(count / 2) - 1 : int64_t(count / 2);
  }

 private:
  const uint8_t *next_, *end_;
};

// Counts of (token, distance in frames) around the instances of one token.
class Neighbours {
 public:
  // Distances run from 1 - lookahead to 2 * lookahead - 2: the reach of either parent of a merge.
  Neighbours(int tokens, int lookahead)
      : before_(lookahead - 1),
        width_(3 * lookahead - 2),
        counts_(size_t(tokens) * width_),
        used_(words_for(counts_.size())) {}

  size_t index(int token, int distance) const {
    return size_t(token) * width_ + before_ + distance;
  }
  int token(size_t index) const { return int(uint32_t(index) / uint32_t(width_)); }
  int distance(size_t index) const { return int(uint32_t(index) % uint32_t(width_)) - before_; }

  void add(size_t index, uint64_t count) {
    counts_[index] += count;
    set_bit(used_.data(), index);
  }

  // Calls visit(index, count) for the tokens below `tokens`, in order, and clears them.
  template <typename Visit>
  void drain(size_t tokens, Visit visit) {
    const size_t words = words_for(tokens * width_);
    for_each_bit(used_.data(), words, [&](size_t index) {
      visit(index, counts_[index]);
      counts_[index] = 0;
    });
    std::fill_n(used_.begin(), words, 0);
  }

 private:
  int before_, width_;
  std::vector<uint64_t> counts_, used_;
};

}  // namespace motionpiece
