#pragma once

#include <vector>

#include "codec/layout.h"
#include "quantize/column.h"

namespace motionpiece {

// Which slots of the codec a quantizer's columns write to, and what each atom means.
//
// Either each column has a lane of its own: a held slot for its level and a motion slot for each
// digit. Or the columns take turns on a few shared lanes, each with a flag in place of the level,
// and a column uses as many of a lane's digits as its `bases` has. The gate, if any, comes last.
class Slots {
 public:
  enum class Digits { kLowestFirst, kHighestFirst };  // the order of their slots

  struct Plan {
    Digits order;
    bool gate = false;
    int shared_lanes = 0;
    std::vector<int64_t> shared_bases = {};  // lowest first
  };

  struct Meaning {
    int64_t number = 0;
    int32_t level = -1, lane = 0;  // a flag is level 0
  };

  Slots(const std::vector<Column>& columns, const Plan& plan);

  const Layout& layout() const { return layout_; }
  int shared_lanes() const { return shared_lanes_; }
  int gate_atom() const { return gate_ ? layout_.end_atom() - 1 : -1; }
  const Meaning& meaning(int atom) const { return meanings_[atom]; }

  // Marks the slots of a lane that a column with so many digits needs.
  void activate(size_t lane, size_t digits, std::vector<uint8_t>& active) const;

  int level_atom(size_t lane, size_t level) const {
    return layout_.slot(lanes_[lane].first).first_atom + int(level);
  }

  template <typename Emit>
  void write_number(size_t lane, int64_t number, Emit emit) const {
    for (int place = lanes_[lane].lowest_digit; number; place += next_digit_) {
      const Layout::Slot& slot = layout_.slot(place);
      int64_t digit = number;
      if (std::abs(number) <= slot.zero) {
        number = 0;  // the usual case, which needs no division
      } else {
        digit = ((number + slot.zero) % slot.bins + slot.bins) % slot.bins - slot.zero;
        number = (number - digit) / slot.bins;
      }
      if (digit) emit(slot.atom(int32_t(digit) + slot.zero));
    }
  }

 private:
  struct Lane {
    int first, lowest_digit;
    size_t levels;
  };

  void add_lane(size_t levels, size_t digits);

  Layout layout_;
  bool gate_;
  int shared_lanes_, end_slot_ = 0;
  int next_digit_;  // from a digit's slot to the next higher digit's
  std::vector<Lane> lanes_;
  std::vector<Meaning> meanings_;  // [atom]
};

}  // namespace motionpiece
