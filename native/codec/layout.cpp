#include "codec/layout.h"

namespace motionpiece {

int checked_horizon(int64_t horizon, int most) {
  if (horizon < 1 || horizon > most)
    fail("the horizon must be from 1 to ", most, ", not ", horizon);
  return static_cast<int>(horizon);
}

int checked_lookahead(int64_t lookahead) {
  if (lookahead < 1 || lookahead > kMaxLookahead)
    fail("lookahead must be from 1 to ", kMaxLookahead, ", not ", lookahead);
  return static_cast<int>(lookahead);
}

Layout::Layout(const std::vector<int64_t>& bins, const std::vector<int64_t>& zero) {
  if (bins.size() != zero.size())
    fail("bins has ", bins.size(), " slots but zero has ", zero.size());
  if (bins.empty() || bins.size() > kMaxSlots)
    fail("a layout has from 1 to ", kMaxSlots, " slots, not ", bins.size());
  for (size_t i = 0; i < bins.size(); ++i) {
    const bool motion = zero[i] >= 0;
    if (bins[i] < 1 + motion || bins[i] > kMaxVocabulary)
      fail("slot ", i, " needs from ", 1 + motion, " to ", kMaxVocabulary, " bins, not ", bins[i]);
    if (zero[i] < kDenseSlot || zero[i] >= bins[i])
      fail("slot ", i, ": zero must be -2 (dense), -1 (held) or below its ", bins[i], " bins, not ",
           zero[i]);
    slots_.push_back({static_cast<int32_t>(bins[i]), static_cast<int32_t>(zero[i]), end_atom_});
    end_atom_ += static_cast<int>(bins[i]) - motion;
  }
  if (atom_count() > kMaxVocabulary)
    fail("these slots have ", atom_count(), " atoms; a vocabulary holds ", kMaxVocabulary);
}

void Layout::refuse(int64_t cell, bool inactive, size_t chunk, int frame, size_t slot) const {
  if (inactive || cell == kInactive)
    fail("chunk ", chunk, ", frame ", frame, ", slot ", slot,
         ": a slot must be inactive (-1) on every frame or on none");
  fail("chunk ", chunk, ", frame ", frame, ", slot ", slot, ": cell ", cell, " is outside [0, ",
       slots_[slot].bins, ")");
}

}  // namespace motionpiece
