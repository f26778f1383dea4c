#pragma once

#include <vector>

#include "codec/layout.h"
#include "quantize/column.h"

namespace motionpiece {

// Which slots of the codec a quantizer's columns write to, and what each atom means.
//
// Either each column has its own: a held slot for its level and a motion slot for each digit. Or
// all share one set of digits, of which each uses as many as its `bases` has, and those of a mark.
// The gate, if any, is the last slot.
class Slots {
 public:
  enum class Digits { kLowestFirst, kHighestFirst };  // the order of their slots

  struct Plan {
    Digits order;
    bool gate = false;
    std::vector<int64_t> shared_bases = {}, mark_bases = {};  // lowest first
  };

  struct Meaning {
    int64_t number = 0;
    int32_t level = -1, mark = 0, column = 0;
  };

  // A mark lies within ±`horizon`.
  Slots(const std::vector<Column>& columns, int horizon, const Plan& plan);

  const Layout& layout() const { return layout_; }
  bool shared() const { return shared_; }
  int gate_atom() const { return gate_ ? layout_.end_atom() - 1 : -1; }
  const Meaning& meaning(int atom) const { return meanings_[atom]; }

  std::vector<uint8_t> always_active() const;
  void activate(size_t column, std::vector<uint8_t>& active) const;

  int level_atom(size_t column, size_t level) const {
    return layout_.slot(spans_[column].first).atom(int32_t(level));
  }
  template <typename Emit>
  void write_number(size_t column, int64_t number, Emit emit) const {
    write(spans_[column].lowest_digit, number, emit);
  }
  template <typename Emit>
  void write_mark(int mark, Emit emit) const {
    write(marks_.lowest_digit, mark, emit);
  }

 private:
  struct Span {
    int first = 0, end = 0, lowest_digit = 0;
  };

  template <typename Emit>
  void write(int place, int64_t number, Emit emit) const {
    for (; number; place += next_digit_) {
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

  // Calls note(meaning, number) for each atom of the digits from `lowest` up.
  template <typename Note>
  void describe_digits(int lowest, size_t count, Note note);

  Layout layout_;
  bool shared_, gate_;
  int next_digit_;           // from a digit's slot to the next higher digit's
  std::vector<Span> spans_;  // [column]
  Span marks_;
  std::vector<Meaning> meanings_;  // [atom]
};

}  // namespace motionpiece
