#pragma once

#include <cstdint>
#include <vector>

#include "codec/placer.h"

namespace motionpiece {

// Marks a row of format 3 whose chunk lies outside the envelope, so that it decodes unclamped.
//
// Before its end token such a row has the gate and then a checksum of its tokens, written in the
// first ids after the markers. Changing any one token breaks the seal. The mask forbids the gate,
// and a policy without a mask cannot work out the checksum, so only the encoder writes such rows.
class Seal {
 public:
  // The digits are the first `base` ids after the markers.
  explicit Seal(int base) : base_(base) {
    for (int64_t reached = 1; reached < kPrime; reached *= base_) ++size_;
  }

  size_t size() const { return size_; }

  // Seals the row that runs from `first` to the end of `tokens`.
  void append(std::vector<int32_t>& tokens, size_t first) const {
    int64_t sum = checksum(tokens.data() + first, tokens.size() - first);
    tokens.push_back(kGateMarker);
    for (size_t n = 1; n < size_; ++n, sum /= base_) tokens.push_back(int32_t(digit(sum)));
  }

  // Do these tokens, which come before an end token, finish in their own seal?
  bool closes(RowsView::Row row) const {
    if (row.size < size_ || row.ids[row.size - size_] != kGateMarker) return false;
    int64_t sum = checksum(row.ids, row.size - size_);
    for (size_t n = row.size - size_ + 1; n < row.size; ++n, sum /= base_)
      if (row.ids[n] != digit(sum)) return false;
    return true;
  }

 private:
  static constexpr int64_t kPrime = 65537, kMultiplier = 75;  // the prime is above every id

  template <typename Id>
  static int64_t checksum(const Id* ids, size_t count) {
    uint64_t sum = 1;
    for (size_t n = 0; n < count; ++n) sum = (sum * kMultiplier + uint64_t(ids[n])) % kPrime;
    return int64_t(sum);
  }

  int64_t digit(int64_t sum) const { return kMarkers + sum % base_; }

  int base_;
  size_t size_ = 1;
};

}  // namespace motionpiece
