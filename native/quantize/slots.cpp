#include "quantize/slots.h"

#include <algorithm>

namespace motionpiece {
namespace {

Layout layout_of(const std::vector<Column>& columns, const Slots::Plan& plan) {
  std::vector<int64_t> bins, zero;
  const auto add_digits = [&](std::vector<int64_t> bases) {
    if (plan.order == Slots::Digits::kHighestFirst) std::reverse(bases.begin(), bases.end());
    for (const int64_t base : bases) bins.push_back(base), zero.push_back(base / 2);
  };
  add_digits(plan.mark_bases);
  add_digits(plan.shared_bases);
  for (size_t i = 0; i < columns.size() && plan.shared_bases.empty(); ++i) {
    if (columns[i].states_level)
      bins.push_back(int64_t(columns[i].levels.size())), zero.push_back(kHeldSlot);
    add_digits(columns[i].bases);
  }
  if (plan.gate) bins.push_back(2), zero.push_back(0);
  return Layout(bins, zero);
}

}  // namespace

template <typename Note>
void Slots::describe_digits(int lowest, size_t count, Note note) {
  int64_t unit = 1;
  for (int place = lowest; count > 0; --count, place += next_digit_) {
    const Layout::Slot& slot = layout_.slot(place);
    for (int32_t digit = -slot.zero; digit <= slot.zero; ++digit)
      if (digit) note(meanings_[slot.atom(digit + slot.zero)], digit * unit);
    unit *= slot.bins;
  }
}

Slots::Slots(const std::vector<Column>& columns, int horizon, const Plan& plan)
    : layout_(layout_of(columns, plan)),
      shared_(!plan.shared_bases.empty()),
      gate_(plan.gate),
      next_digit_(plan.order == Digits::kLowestFirst ? 1 : -1),
      meanings_(layout_.end_atom()) {
  if (shared_) {
    const int marks = int(plan.mark_bases.size()), end = marks + int(plan.shared_bases.size());
    marks_ = {marks, marks, marks - 1};
    for (int64_t capacity = 1; capacity / 2 < horizon; capacity *= layout_.slot(marks_.first).bins)
      if (--marks_.first < 0) fail("a mark has too few digits for the horizon");
    describe_digits(marks - 1, marks, [](Meaning& to, int64_t mark) { to.mark = int32_t(mark); });
    describe_digits(end - 1, end - marks, [](Meaning& to, int64_t number) { to.number = number; });
    for (const Column& column : columns)
      spans_.push_back({end - int(column.bases.size()), end, end - 1});
    return;
  }
  for (const Column& column : columns) {
    const int index = int(spans_.size()), first = index ? spans_.back().end : 0;
    const int digits = first + column.states_level, end = digits + int(column.bases.size());
    spans_.push_back({first, end, next_digit_ > 0 ? digits : end - 1});
    for (int32_t level = 0; column.states_level && size_t(level) < column.levels.size(); ++level)
      meanings_[level_atom(index, level)] = {0, level, 0, index};
    describe_digits(spans_.back().lowest_digit, column.bases.size(),
                    [&](Meaning& to, int64_t number) { to = {number, -1, 0, index}; });
  }
}

std::vector<uint8_t> Slots::always_active() const {
  std::vector<uint8_t> active(layout_.slot_count());
  std::fill(active.begin() + marks_.first, active.begin() + marks_.end, 1);
  active.back() = gate_;
  return active;
}

void Slots::activate(size_t column, std::vector<uint8_t>& active) const {
  std::fill(active.begin() + spans_[column].first, active.begin() + spans_[column].end, 1);
}

}  // namespace motionpiece
