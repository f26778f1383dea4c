#include "quantize/quantizer.h"

namespace motionpiece {

Layout Quantizer::slots_of(const std::vector<Column>& columns, Digits order) {
  std::vector<int64_t> bins, zero;
  for (const Column& column : columns) {
    if (column.states_level)
      bins.push_back(int64_t(column.levels.size())), zero.push_back(kHeldSlot);
    std::vector<int64_t> bases = column.bases;
    if (order == Digits::kHighestFirst) std::reverse(bases.begin(), bases.end());
    for (const int64_t base : bases) bins.push_back(base), zero.push_back(base / 2);
  }
  return Layout(bins, zero);
}

Quantizer::Quantizer(std::vector<Column> columns, int horizon, int tiers, Digits order)
    : horizon_(horizon),
      tiers_(tiers),
      columns_(std::move(columns)),
      layout_(slots_of(columns_, order)),
      next_digit_(order == Digits::kLowestFirst ? 1 : -1),
      first_slot_{0},
      meanings_(layout_.end_atom()) {
  for (const Column& column : columns_) {
    const int index = int(lowest_digit_.size()), first = first_slot_.back();
    first_slot_.push_back(first + column.states_level + int(column.bases.size()));
    lowest_digit_.push_back(next_digit_ > 0 ? first + column.states_level : first_slot_.back() - 1);
    if (column.states_level)
      for (int32_t level = 0; size_t(level) < column.levels.size(); ++level)
        meanings_[layout_.slot(first).atom(level)] = {0, level, index};
    int64_t unit = 1;
    for (size_t place = 0; place < column.bases.size(); unit *= column.bases[place++]) {
      const Layout::Slot& slot = layout_.slot(lowest_digit_.back() + int(place) * next_digit_);
      for (int32_t digit = -slot.zero; digit <= slot.zero; ++digit)
        if (digit) meanings_[slot.atom(digit + slot.zero)] = {digit * unit, -1, index};
    }
  }
}

std::vector<ColumnUse> Quantizer::use(const std::vector<int64_t>& columns) const {
  std::vector<ColumnUse> uses;
  uses.reserve(columns.size());
  for (const int64_t column : columns) {
    if (column < 0 || size_t(column) >= columns_.size()) fail("there is no column ", column);
    uses.push_back({size_t(column), uses.size()});
  }
  std::sort(uses.begin(), uses.end(), [](auto& a, auto& b) { return a.column < b.column; });
  for (size_t i = 1; i < uses.size(); ++i)
    if (uses[i].column == uses[i - 1].column) fail("column ", uses[i].column, " is given twice");
  if (uses.empty()) fail("at least one column must be in use");
  return uses;
}

std::vector<uint8_t> Quantizer::active_slots(const std::vector<ColumnUse>& uses) const {
  std::vector<uint8_t> active(layout_.slot_count());
  for (const ColumnUse& use : uses)
    std::fill(active.begin() + first_slot_[use.column],
              active.begin() + first_slot_[use.column + 1], 1);
  return active;
}

void Quantizer::restore(Reading& reading, const std::vector<ColumnUse>& uses,
                        double* values) const {
  for (const ColumnUse& use : uses) {
    const Column& column = columns_[use.column];
    Statement* stated = &reading.statements[use.column * tiers_];
    restore_column(use.column, stated, reading);
    column.kind->from_path(reading.anchors.data(), reading.path.data(), column.step, horizon_,
                           values + use.input, uses.size());
    std::fill_n(stated, tiers_, Statement{});
  }
}

}  // namespace motionpiece
