#pragma once

// Turns a fuzzer's bytes into vocabularies, columns and chunks. Most come out legal, so that the
// checks behind the constructors are reached; a few are left wild.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "cosine_basis/cosine_quantizer.h"
#include "cosine_basis/folded_quantizer.h"
#include "kinds/angle.h"
#include "kinds/delta.h"
#include "quantize/action_codec.h"
#include "time_basis/time_quantizer.h"

#define REQUIRE(condition)                                               \
  if (!(condition)) {                                                    \
    std::fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
    std::abort();                                                        \
  }

namespace motionpiece::fuzz {

class Bytes {
 public:
  Bytes(const uint8_t* data, size_t size) : next_(data), end_(data + size) {}

  bool empty() const { return next_ == end_; }
  int below(int limit) { return (limit > 256 ? byte() * 256 + byte() : byte()) % limit; }

  // Usually from 0 to limit - 1, and now and then any integer.
  int64_t mostly_below(int limit) { return byte() == 255 ? raw<int64_t>() : below(limit); }
  double mostly(double usual) { return byte() == 255 ? raw<double>() : usual; }

 private:
  int byte() { return empty() ? 0 : *next_++; }
  template <typename T>
  T raw() {
    uint8_t bytes[sizeof(T)];
    for (uint8_t& value : bytes) value = uint8_t(byte());
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
  }

  const uint8_t *next_, *end_;
};

inline Layout make_layout(Bytes& bytes, bool dense) {
  std::vector<int64_t> bins, zero;
  for (int slots = bytes.below(16) ? 1 + bytes.below(4) : 70; slots > 0; --slots) {
    bins.push_back(2 + bytes.below(3));
    zero.push_back(bytes.below(3 + dense) - 1 - dense);
  }
  return Layout(bins, zero);
}

// Keeps each proposed merge that is legal.
inline std::shared_ptr<CellCodec> make_codec(Bytes& bytes, const Layout& layout) {
  const int lookahead = 1 + bytes.below(kMaxLookahead);
  std::vector<std::array<int64_t, 3>> merges;
  for (int tries = bytes.below(24); tries > 0; --tries) {
    const int size = layout.atom_count() + int(merges.size());
    const auto token = [&] {
      return bytes.below(4) ? size - 1 - bytes.below(size) : layout.end_atom();
    };
    merges.push_back({token(), token(), bytes.below(lookahead)});
    try {
      Vocabulary(layout, {}, lookahead, merges);
    } catch (const InputError&) {
      merges.pop_back();
    }
  }
  return std::make_shared<CellCodec>(Vocabulary(layout, {}, lookahead, merges));
}

inline std::vector<int32_t> make_cells(Bytes& bytes, const Layout& layout, int frames) {
  std::vector<int32_t> cells;
  for (int frame = 0; frame < frames; ++frame) {
    for (int slot = 0; slot < layout.slot_count(); ++slot) {
      const auto& spec = layout.slot(slot);
      cells.push_back(bytes.below(4) == 3 ? bytes.below(spec.bins) : std::max(spec.zero, 0));
    }
  }
  return cells;
}

inline Column make_column(Bytes& bytes, double steps_per_tolerance) {
  Column column{};
  column.tolerance = bytes.mostly(0.004 * (1 + bytes.below(200)));
  column.step = column.tolerance / steps_per_tolerance * (1 - 1.0 / 1024);
  column.reach = {bytes.mostly(-1 - bytes.below(40)), bytes.mostly(1 + bytes.below(40)),
                  bytes.mostly(0)};
  const int kind = bytes.below(6);
  column.kind = std::make_shared<Kind>();
  column.discrete = kind == 3;
  if (kind == 4) column.kind = std::make_shared<Delta>();
  if (kind == 5) column.kind = std::make_shared<Angle>(bytes.mostly(6.25), bytes.mostly(-3.125));
  for (int count = 1 + bytes.below(3), level = -1; count > 0; --count, ++level)
    column.levels.push_back(bytes.mostly(level));
  column.states_level = kind != 4 && !(column.discrete && column.levels.size() == 1);
  for (int count = 12 - bytes.below(8); count > 0; --count)
    column.bases.push_back(bytes.below(200) == 199 ? bytes.mostly_below(9)
                                                   : 3 + 2 * bytes.below(4));
  return column;
}

inline std::shared_ptr<Quantizer> make_time_quantizer(Bytes& bytes) {
  const Column column = make_column(bytes, 2);
  const TimeColumn timed(column, column.discrete ? Scheme::kDiscrete : Scheme(bytes.below(3)),
                         std::vector<int32_t>(column.levels.size(), bytes.below(100)),
                         std::vector<int32_t>(2 * kPricedChanges + 1, bytes.below(100)));
  return std::make_shared<TimeQuantizer>(std::vector{timed}, bytes.mostly_below(40),
                                         SearchWeights{4, 1, 16, 4, 0.8f}, bytes.below(2));
}

// Gives the column a head, or none. Returns whether rows have the markers.
inline bool add_head(Bytes& bytes, Column& column, bool held) {
  if (!bytes.below(2)) return bytes.below(2);
  column.head_reach = 1 + bytes.mostly_below(30);
  const int too_many = bytes.below(32) == 31;
  for (int count = bytes.below(held ? 2 : 4) + too_many; count > 0; --count)
    column.head.push_back(held || bytes.below(2) ? 1 : 1 + bytes.mostly_below(9));
  column.states_level &= held || column.head.empty();
  return true;
}

inline std::shared_ptr<Quantizer> make_cosine_quantizer(Bytes& bytes) {
  Column column = make_column(bytes, 2);
  const Rounding rounding{bytes.mostly(1 + bytes.below(60) / 4.0),
                          bytes.mostly(0.5 + bytes.below(6) / 10.0), bytes.mostly(0.8),
                          bytes.mostly(2), bytes.below(20)};
  const bool held = column.discrete || bytes.below(4) == 3, ends = add_head(bytes, column, held);
  const CosineColumn summed(column, held, rounding);
  return std::make_shared<CosineQuantizer>(
      std::vector{summed}, bytes.mostly_below(bytes.below(16) == 15 ? 200 : 40), ends);
}

inline std::shared_ptr<Quantizer> make_folded_quantizer(Bytes& bytes) {
  Column column = make_column(bytes, 2);
  column.states_level = false;
  const bool ends = add_head(bytes, column, column.discrete);
  const CosineColumn summed(column, column.discrete,
                            {bytes.mostly(3.4), 0.75, 0.8, 2, bytes.below(20)});
  return std::make_shared<FoldedQuantizer>(std::vector{summed},
                                           bytes.mostly_below(bytes.below(16) == 15 ? 200 : 40),
                                           1 + bytes.below(3), column.bases, ends);
}

// One row, as the decoders take it.
struct Row {
  explicit Row(std::vector<int64_t> tokens)
      : ids(std::move(tokens)), offsets{0, int64_t(ids.size())} {}
  explicit Row(const std::vector<int32_t>& tokens)
      : Row(std::vector<int64_t>(tokens.begin(), tokens.end())) {}
  RowsView view() const { return {ids.data(), ids.size(), offsets, 1}; }

  std::vector<int64_t> ids;
  int64_t offsets[2];
};

template <typename Work>
bool accepts(Work work) {
  try {
    work();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace motionpiece::fuzz
