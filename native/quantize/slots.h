#pragma once

#include <vector>

#include "codec/atoms.h"
#include "codec/placer.h"
#include "quantize/column.h"

namespace motionpiece {

// Which slots of the codec a quantizer's columns write to, and what each atom means.
//
// Either each column has a lane of its own: a held slot for its level and a motion slot for each
// digit. Or the columns take turns on a few shared lanes, each with a flag in place of the level,
// and a column uses as many of a lane's digits as its `bases` has.
// Format 3 has a slot for its markers and the head's alphabet before the lanes, and format 2 one
// for its gate after them. Where the head says a column's first level, that slot is a motion slot.
class Slots {
 public:
  enum class Digits { kLowestFirst, kHighestFirst };  // the order of their slots

  enum class Markers { kNone, kGateLast, kFirst };

  struct Plan {
    Digits order;
    Markers markers = Markers::kNone;
    int shared_lanes = 0;
    std::vector<int64_t> shared_bases = {};  // lowest first
  };

  struct Meaning {
    int64_t number = 0;
    int32_t level = -1, lane = 0;  // a flag is level 0
  };

  Slots(const std::vector<Column>& columns, const Plan& plan, int head_ids);

  const Layout& layout() const { return layout_; }
  int shared_lanes() const { return shared_lanes_; }
  bool marks_end() const { return markers_ == Markers::kFirst; }
  int gate_atom() const {
    return marks_end() ? kGateMarker : markers_ == Markers::kGateLast ? layout_.end_atom() - 1 : -1;
  }
  // The atoms of the first lane that has any. They keep their ids when a vocabulary grows.
  int first_lane_atoms() const;
  const Meaning& meaning(int atom) const { return meanings_[atom]; }

  // Marks the slots of a lane that a column with so many digits needs.
  void activate(size_t lane, size_t digits, std::vector<uint8_t>& active) const;

  int level_atom(size_t lane, size_t level) const {
    return layout_.slot(lanes_[lane].first).first_atom + int(level);
  }

  void write_number(size_t lane, int64_t number, int frame, Atoms& atoms) const {
    const Spelling& known =
        spellings_[lane * kSpellings + std::min(uint64_t(number + kSpelled), kSpellings - 1)];
    if (known.count > kShort) return write_digits(lane, number, frame, atoms);
    Atoms::Placed* room = atoms.room(kShort);
    for (int i = 0; i < kShort; ++i) room[i] = {frame, known.atoms[i]};
    atoms.keep(known.count);
  }

 private:
  // The atoms of small numbers are looked up, which takes neither a division nor a branch. The last
  // spelling of a lane stands for all other numbers.
  static constexpr int kSpelled = 128, kShort = 3;
  static constexpr uint64_t kSpellings = 2 * kSpelled + 2;
  struct Spelling {
    uint16_t atoms[kShort] = {}, count = kShort + 1;
  };

  struct Lane {
    int first, lowest_digit;
    size_t levels;
  };

  void add_lane(size_t levels, size_t digits);
  void write_digits(size_t lane, int64_t number, int frame, Atoms& atoms) const;

  Layout layout_;
  Markers markers_;
  int shared_lanes_, end_slot_;
  int next_digit_;  // from a digit's slot to the next higher digit's
  std::vector<Lane> lanes_;
  std::vector<Meaning> meanings_;    // [atom]
  std::vector<Spelling> spellings_;  // [lane][number + kSpelled]
};

}  // namespace motionpiece
