#pragma once

// What a shard sends to the driver, as variable-length 64-bit integers:
//
//   report    = outline (census | changes) freed
//   census    = instances* section*           one of each per token; later pages have only sections
//   changes   = (instances section)*          one per merge
//   section   = (gap tally)* 0                by Neighbours::index
//   tally     = 2 * matches | 2 * matches + 1, then its three counts of blocked links
//   freed     = (gap count)* 0                links that are no longer blocked, by Merge::key
//
// Entries come in increasing order of their index, and `gap` is the step from the one before,
// starting at -1.

#include <array>
#include <cstdint>
#include <vector>

#include "base/error.h"

namespace motionpiece {

// How often a token lay at some distance from another's instances, and how often a link between
// them was blocked: with the other's left parent, its right parent, and the other itself.
using Tally = std::array<uint64_t, 4>;
enum { kMatches, kWithLeft, kWithRight, kWithSelf };

// What it takes to add reports up: the numbers before all sections, those before each, the sections,
// and the end of their indices.
using Outline = std::array<uint64_t, 4>;

class ReportWriter {
 public:
  explicit ReportWriter(const Outline& outline) {
    for (const uint64_t part : outline) number(part);
  }

  void number(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_.push_back(uint8_t(value | 0x80));
    bytes_.push_back(uint8_t(value));
  }
  void entry(uint64_t index, uint64_t count) {
    number(index + 1 - after_);
    number(count);
    after_ = index + 1;
  }
  void entry(uint64_t index, const Tally& tally) {
    const bool blocked = tally[kWithLeft] | tally[kWithRight] | tally[kWithSelf];
    entry(index, tally[kMatches] * 2 + blocked);
    if (blocked) number(tally[kWithLeft]), number(tally[kWithRight]), number(tally[kWithSelf]);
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
    if (next_ != end_ && *next_ < 0x80) return *next_++;
    uint64_t value = 0;
    for (int shift = 0; next_ != end_ && shift < 63; shift += 7) {
      const uint8_t byte = *next_++;
      value |= uint64_t(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    fail("a shard's report is damaged");
  }
  Outline outline() { return {number(), number(), number(), number()}; }
  template <typename Visit>
  void entries(Visit visit) {
    uint64_t after = 0;
    while (const uint64_t gap = number()) after += gap, visit(after - 1, number());
  }
  // Adds each tally of a section to sum_at(index).
  template <typename SumAt>
  void add_section(SumAt sum_at) {
    ReportReader local = *this;  // which no sum can alias
    local.entries([&](uint64_t index, uint64_t first) {
      Tally& sum = sum_at(index);
      sum[kMatches] += first / 2;
      if (first % 2)
        for (const int part : {kWithLeft, kWithRight, kWithSelf}) sum[part] += local.number();
    });
    *this = local;
  }

 private:
  const uint8_t *next_, *end_;
};

// The one report that a shard with all their chunks would have made.
std::vector<uint8_t> add_reports(std::vector<ReportReader> reports);

}  // namespace motionpiece
