#include "quantize/slots.h"

#include <algorithm>

namespace motionpiece {
namespace {

Layout layout_of(const std::vector<Column>& columns, const Slots::Plan& plan, int head_ids) {
  std::vector<int64_t> bins, zero;
  const auto add_digits = [&](std::vector<int64_t> bases) {
    if (plan.order == Slots::Digits::kHighestFirst) std::reverse(bases.begin(), bases.end());
    for (const int64_t base : bases) bins.push_back(base), zero.push_back(base / 2);
  };
  if (plan.markers == Slots::Markers::kFirst)
    bins.push_back(1 + kMarkers + head_ids), zero.push_back(0);
  else if (head_ids)
    fail("only format 3 has a head");
  for (int lane = 0; lane < plan.shared_lanes; ++lane) {
    bins.push_back(2), zero.push_back(0);
    add_digits(plan.shared_bases);
  }
  for (size_t i = 0; i < columns.size() && !plan.shared_lanes; ++i) {
    if (const bool in_head = !columns[i].head.empty(); columns[i].states_level) {
      bins.push_back(int64_t(columns[i].levels.size()) + in_head);
      zero.push_back(in_head ? 0 : kHeldSlot);
    }
    add_digits(columns[i].bases);
  }
  if (plan.markers == Slots::Markers::kGateLast) bins.push_back(2), zero.push_back(0);
  return Layout(bins, zero);
}

}  // namespace

Slots::Slots(const std::vector<Column>& columns, const Plan& plan, int head_ids)
    : layout_(layout_of(columns, plan, head_ids)),
      markers_(plan.markers),
      shared_lanes_(plan.shared_lanes),
      end_slot_(marks_end()),
      next_digit_(plan.order == Digits::kLowestFirst ? 1 : -1),
      meanings_(layout_.end_atom()) {
  for (int lane = 0; lane < shared_lanes_; ++lane) add_lane(1, plan.shared_bases.size());
  for (size_t i = 0; i < columns.size() && !shared_lanes_; ++i)
    add_lane(columns[i].states_level * columns[i].levels.size(), columns[i].bases.size());
}

void Slots::add_lane(size_t levels, size_t digits) {
  const int lane = int(lanes_.size()), first = end_slot_, first_digit = first + (levels > 0);
  end_slot_ = first_digit + int(digits);
  int place = next_digit_ > 0 ? first_digit : end_slot_ - 1;
  lanes_.push_back({first, place, levels});
  for (size_t level = 0; level < levels; ++level)
    meanings_[level_atom(lane, level)] = {0, int32_t(level), lane};
  int64_t unit = 1;
  for (; digits > 0; --digits, place += next_digit_) {
    const Layout::Slot& slot = layout_.slot(place);
    for (int32_t digit = -slot.zero; digit <= slot.zero; ++digit)
      if (digit) meanings_[slot.atom(digit + slot.zero)] = {digit * unit, -1, lane};
    unit *= slot.bins;
  }

  spellings_.resize(lanes_.size() * kSpellings);
  const int64_t most = std::min<int64_t>(kSpelled, unit / 2);
  Atoms atoms;
  for (int64_t number = -most; number <= most; ++number) {
    atoms.clear();
    write_digits(lane, number, 0, atoms);
    if (atoms.size() > kShort) continue;
    Spelling& spelling = spellings_[lane * kSpellings + (number + kSpelled)];
    spelling.count = 0;
    for (const Atoms::Placed& placed : atoms)
      spelling.atoms[spelling.count++] = uint16_t(placed.atom);
  }
}

int Slots::first_lane_atoms() const {
  int atoms = 0;
  for (int atom = kMarkers; atom < layout_.end_atom(); ++atom)
    atoms += meanings_[atom].lane == meanings_[kMarkers].lane;
  return atoms;
}

void Slots::write_digits(size_t lane, int64_t number, int frame, Atoms& atoms) const {
  for (int place = lanes_[lane].lowest_digit; number; place += next_digit_) {
    const Layout::Slot& slot = layout_.slot(place);
    const int64_t higher = (number + (number < 0 ? -slot.zero : slot.zero)) / slot.bins;
    if (const int64_t digit = number - higher * slot.bins)
      atoms.add(frame, slot.atom(int32_t(digit) + slot.zero));
    number = higher;
  }
}

void Slots::activate(size_t lane, size_t digits, std::vector<uint8_t>& active) const {
  if (lanes_[lane].levels) active[lanes_[lane].first] = true;
  for (size_t n = 0; n < digits; ++n)
    active[lanes_[lane].lowest_digit + int(n) * next_digit_] = true;
}

}  // namespace motionpiece
