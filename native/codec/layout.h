#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/bits.h"
#include "base/error.h"
#include "base/vectors.h"

namespace motionpiece {

constexpr int kMaxSlots = 1024;
constexpr int kMaxHorizon = 1024;
constexpr int kMaxFrames = 1 << 21;  // of the codec, for a quantizer that takes several per action
constexpr int kMaxVocabulary = 65536;
constexpr int kMaxLookahead = 32;

constexpr int kHeldSlot = -1;   // as a slot's `zero`
constexpr int kDenseSlot = -2;  // as a slot's `zero`
constexpr int kInactive = -1;   // as a cell

int checked_horizon(int64_t horizon, int most = kMaxHorizon);
int checked_lookahead(int64_t lookahead);

// The slots of a chunk, and the ids of their atoms.
class Layout {
 public:
  struct Slot {
    int32_t bins, zero, first_atom;

    int32_t atom(int32_t cell) const { return first_atom + cell - (zero >= 0 && cell > zero); }
    bool operator==(const Slot& other) const { return bins == other.bins && zero == other.zero; }
  };

  Layout(const std::vector<int64_t>& bins, const std::vector<int64_t>& zero);

  bool operator==(const Layout& other) const { return slots_ == other.slots_; }
  int slot_count() const { return static_cast<int>(slots_.size()); }
  const Slot& slot(int index) const { return slots_[index]; }
  int end_atom() const { return end_atom_; }  // E
  int atom_count() const { return end_atom_ + 1; }

  // Calls emit(frame, atom) for each atom of a (horizon, slots) chunk, E apart.
  template <typename Cell, typename Emit>
  void find_atoms(const Cell* cells, int horizon, size_t chunk, Emit emit) const {
    const size_t width = slots_.size(), size = horizon * width;
    const uint64_t per_width = (uint64_t{1} << 32) / width + 1;  // divides any place in a chunk
    const auto state = [&](size_t place) MOTIONPIECE_KERNEL {
      const size_t frame = place * per_width >> 32, index = place - frame * width;
      const Cell cell = cells[place];
      const bool inactive = cells[index] == kInactive;
      if (inactive && cell == kInactive) return;
      if (inactive || cell < 0 || cell >= slots_[index].bins)
        refuse(cell, inactive, chunk, int(frame), index);
      emit(int(frame), slots_[index].atom(static_cast<int32_t>(cell)));
    };
    // Each slot's `zero`, and then the first ones again. An inactive slot counts as held.
    Cell zeros[kMaxSlots + kPadding];
    for (size_t index = 0; index < width; ++index) {
      zeros[index] = cells[index] == kInactive ? kHeldSlot : slots_[index].zero;
      if (zeros[index] < 0 || cells[index] != zeros[index]) state(index);
    }
    for (size_t i = 0; i < kPadding; ++i) zeros[width + i] = zeros[i];

    // For cells or vectors of them. Marking many first spares a misprediction for each atom.
    const auto is_loud = [](const auto& cell, const auto& before, const auto& zero)
                             MOTIONPIECE_KERNEL {
                               return (cell != (zero < 0 ? before : zero)) | (zero == kDenseSlot);
                             };
    vectorized([&](auto bytes) MOTIONPIECE_KERNEL {
      using Cells = Vector<Cell, bytes>;
      constexpr size_t kLanes = kLanesOf<Cells>;
      const size_t turn = kLanes % width;
      for (size_t first = width, index = 0; first < size; first += 64) {
        const size_t count = std::min<size_t>(64, size - first);
        const Cell *now = cells + first, *before = now - width;
        uint64_t loud = 0;
        size_t i = 0;
        for (; i + kLanes <= count; i += kLanes) {
          loud |= bits_of(is_loud(load<Cells>(now + i), load<Cells>(before + i),
                                  load<Cells>(zeros + index)))
                  << i;
          index += index + turn < width ? turn : turn - width;
        }
        for (; i < count; ++i) loud |= uint64_t(is_loud(now[i], before[i], zeros[index++])) << i;
        for (; loud; loud &= loud - 1) state(first + lowest_bit(loud));
      }
    });
  }

 private:
  [[noreturn]] void refuse(int64_t cell, bool inactive, size_t chunk, int frame, size_t slot) const;

  std::vector<Slot> slots_;
  int end_atom_ = 0;
};

}  // namespace motionpiece
