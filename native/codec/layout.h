#pragma once

#include <cstdint>
#include <vector>

#include "base/error.h"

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
    const size_t width = slots_.size();
    for (size_t index = 0; index < width; ++index) {
      const Slot slot = slots_[index];
      const Cell* column = cells + index;
      const bool inactive = column[0] == kInactive;
      // `quiet` is the cell that makes no atom. Marking the other frames first, without a branch,
      // spares the processor a misprediction per atom.
      Cell quiet = inactive ? kInactive : slot.zero;
      for (int base = 0; base < horizon; base += 64) {
        const int count = horizon - base < 64 ? horizon - base : 64;
        uint64_t loud = 0;
        if (inactive || slot.zero >= 0) {
          for (int i = count; i-- > 0;) loud = loud * 2 + (column[(base + i) * width] != quiet);
        } else {
          for (int i = 0; i < count; ++i) {
            const Cell cell = column[(base + i) * width];
            loud |= uint64_t{cell != quiet || slot.zero == kDenseSlot} << i;
            quiet = cell;
          }
        }
        for (; loud; loud &= loud - 1) {
          const int frame = base + __builtin_ctzll(loud);
          const Cell cell = column[frame * width];
          if (inactive || cell < 0 || cell >= slot.bins)
            refuse(cell, inactive, chunk, frame, index);
          emit(frame, slot.atom(static_cast<int32_t>(cell)));
        }
      }
    }
  }

 private:
  [[noreturn]] void refuse(int64_t cell, bool inactive, size_t chunk, int frame, size_t slot) const;

  std::vector<Slot> slots_;
  int end_atom_ = 0;
};

}  // namespace motionpiece
