#pragma once

#include <cstdint>
#include <vector>

#include "base/bits.h"

namespace motionpiece {

// The chunks that hold a token: a bit for every chunk if they are many, and else the steps from
// each to the next. So it takes about two bytes a chunk at most.
class Homes {
 public:
  using List = std::vector<uint32_t>;  // in increasing order

  Homes() = default;

  // With room for `expected` of the corpus's `chunks`.
  Homes(size_t expected, size_t chunks) : chunks_(chunks) {
    if (expected * kBitsFrom >= chunks)
      bits_.resize(words_for(chunks));
    else
      steps_.reserve(expected + chunks / kSkip);
  }

  Homes(const List& list, size_t chunks) : Homes(list.size(), chunks) {
    for (const uint32_t chunk : list) add(chunk);
  }

  size_t size() const { return size_; }

  // In increasing order.
  void add(uint32_t chunk) {
    ++size_;
    if (!bits_.empty()) return set_bit(bits_.data(), chunk);
    for (; chunk - last_ >= kSkip; last_ += kSkip) steps_.push_back(kSkip);
    steps_.push_back(uint16_t(chunk - last_));
    last_ = chunk;
  }

  void list(List& out) const {
    select(out, size_, [](uint32_t) { return true; });
  }

  // Keeps those of `chunks` that are homes. `marks` is a clear bit for each chunk, and stays so.
  void filter(List& chunks, uint64_t* marks) const {
    if (!bits_.empty()) {
      size_t kept = 0;
      for (const uint32_t chunk : chunks)
        chunks[kept] = chunk, kept += test_bit(bits_.data(), chunk);
      return chunks.resize(kept);
    }
    List common;
    select_marked(common, chunks, marks, true);
    chunks.swap(common);
  }

  // Each of `chunks` must be a home.
  void remove(const List& chunks, uint64_t* marks) {
    if (chunks.empty()) return;
    if (!bits_.empty() && (size_ - chunks.size()) * kBitsFrom >= chunks_ / 2) {
      for (const uint32_t chunk : chunks) clear_bit(bits_.data(), chunk);
      size_ -= chunks.size();
      return;
    }
    List rest;
    select_marked(rest, chunks, marks, false);
    *this = Homes(rest, chunks_);
  }

 private:
  static constexpr uint16_t kSkip = 0xffff;  // a step that ends at no home
  static constexpr size_t kBitsFrom = 32;    // one chunk in so many

  template <typename Wanted>
  void select(List& out, size_t most, Wanted wanted) const {
    out.resize(most + 1);
    uint32_t *next = out.data(), chunk = 0;
    for_each_bit(bits_.data(), bits_.size(), [&](size_t index) {
      *next = uint32_t(index);
      next += wanted(*next);
    });
    for (const uint16_t step : steps_) {
      *next = chunk += step;
      next += int{step != kSkip} & int{wanted(chunk)};
    }
    out.resize(next - out.data());
  }

  void select_marked(List& out, const List& marked, uint64_t* marks, bool wanted) const {
    for (const uint32_t chunk : marked) set_bit(marks, chunk);
    select(out, wanted ? marked.size() : size_,
           [=](uint32_t chunk) { return test_bit(marks, chunk) == wanted; });
    for (const uint32_t chunk : marked) marks[chunk / 64] = 0;
  }

  std::vector<uint64_t> bits_;
  std::vector<uint16_t> steps_;
  size_t size_ = 0, chunks_ = 0;
  uint32_t last_ = 0;
};

}  // namespace motionpiece
