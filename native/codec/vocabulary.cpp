#include "codec/vocabulary.h"

#include <iterator>
#include <unordered_set>

namespace motionpiece {

Vocabulary::Vocabulary(Layout layout, const std::vector<std::array<int64_t, 2>>& spatial,
                       int64_t lookahead, const std::vector<std::array<int64_t, 3>>& temporal,
                       const std::vector<int64_t>& atom_ids)
    : layout_(std::move(layout)), lookahead_(checked_lookahead(lookahead)) {
  const size_t count = layout_.atom_count(), total = count + spatial.size() + temporal.size();
  if (total > kMaxVocabulary) fail("a vocabulary holds ", kMaxVocabulary, " tokens, not ", total);
  if (!atom_ids.empty() && atom_ids.size() != count) fail("each of ", count, " atoms needs an id");

  std::vector<int> atom_at(total, -1);
  for (size_t atom = 0; atom < count; ++atom) {
    const int64_t id = atom_ids.empty() ? int64_t(atom) : atom_ids[atom];
    if (id < 0 || size_t(id) >= total || atom_at[id] >= 0)
      fail("atom ", atom, " cannot have id ", id);
    atom_at[id] = int(atom);
    tokens_.push_back(uint16_t(id));
  }
  const std::vector<Shape> plain = atom_shapes(layout_);
  std::unordered_set<uint64_t> seen;
  for (const int atom : atom_at) {
    if (atom >= 0) {
      add_atom(atom, plain[atom]);
    } else if (size_t i = rules_.size(); i < spatial.size()) {
      Merge merge = checked("spatial", i, spatial[i][0], spatial[i][1], 0);
      if (shapes_[merge.right].lead < shapes_[merge.left].lead) std::swap(merge.left, merge.right);
      add("spatial", i, merge);
    } else {
      i -= spatial.size();
      const Merge merge = checked("temporal", i, temporal[i][0], temporal[i][1], temporal[i][2]);
      if (!seen.insert(merge.key()).second) fail("temporal merge ", i, " repeats an earlier one");
      add("temporal", i, merge);
    }
  }
  list_triggers();
  list_closers();
}

Merge Vocabulary::checked(const char* stage, size_t index, int64_t left, int64_t right,
                          int64_t offset) const {
  for (const int64_t token : {left, right})
    if (token < 0 || token >= size())
      fail(stage, " merge ", index, " names token ", token, ", which is not an earlier token");
  if (offset < 0 || offset > lookahead_ - shapes_[right].span)
    fail(stage, " merge ", index, ": offset ", offset, " is negative or makes a token longer than ",
         "the lookahead of ", lookahead_);
  return {int32_t(left), int32_t(right), int32_t(offset)};
}

void Vocabulary::add_atom(int atom, const Shape& shape) {
  if (atom != layout_.end_atom()) {
    const Layout::Slot& slot = layout_.slot(shape.lead);
    const int place = atom - slot.first_atom, cell = place + (slot.zero >= 0 && place >= slot.zero);
    atoms_.push_back({0, shape.lead, uint16_t(atom), uint16_t(cell)});
  }
  atom_start_.push_back(uint32_t(atoms_.size()));
  shapes_.push_back(shape);
}

void Vocabulary::add(const char* stage, size_t index, Merge merge) {
  std::vector<Atom> moved(atoms(merge.right).begin(), atoms(merge.right).end()), joined;
  for (Atom& atom : moved) atom.offset = uint16_t(atom.offset + merge.offset);
  const auto place = [](const Atom& atom) { return atom.offset << 16 | atom.slot; };
  std::merge(atoms(merge.left).begin(), atoms(merge.left).end(), moved.begin(), moved.end(),
             std::back_inserter(joined), [&](auto& a, auto& b) { return place(a) < place(b); });

  const Shape left = shapes_[merge.left], right = shapes_[merge.right];
  const auto same_place = [&](auto& a, auto& b) { return place(a) == place(b); };
  if (left.closes & right.closes << merge.offset ||
      std::adjacent_find(joined.begin(), joined.end(), same_place) != joined.end())
    fail(stage, " merge ", index, " joins tokens that overlap");
  if (atoms_.size() + joined.size() > kMaxSpelledAtoms)
    fail("the tokens hold more than ", kMaxSpelledAtoms, " atoms in all");

  atoms_.insert(atoms_.end(), joined.begin(), joined.end());
  atom_start_.push_back(uint32_t(atoms_.size()));
  tokens_.push_back(uint16_t(size()));
  shapes_.push_back(left.joined(right, merge.offset));
  rules_.push_back(merge);
}

void Vocabulary::list_closers() {
  filled_by_closers_.resize(words_for(layout_.slot_count()));
  for (int token = 0; token < size(); ++token)
    for (const Atom& atom : atoms(token))
      if (shapes_[token].closes & 1 && !atom.offset) set_bit(filled_by_closers_.data(), atom.slot);
}

void Vocabulary::list_triggers() {
  std::vector<std::vector<Trigger>> lists(shapes_.size());
  std::vector<int> ages(shapes_.size());
  for (size_t age = 0; age < ages.size(); ++age) ages[tokens_[age]] = int(age);
  ages[end_token()] = -1;
  for (size_t rule = 0; rule < rules_.size(); ++rule) {
    const auto [left, right, offset] = rules_[rule];
    if (offset == 0 && shapes_[left].lead >= shapes_[right].lead) continue;
    if (is_link(shapes_[right], offset) && !shapes_[left].closes) continue;
    // Both parents are in place once the younger appears. E is in nearly every chunk, so its rules
    // go under the other parent.
    if (ages[left] >= ages[right])
      lists[left].push_back({uint16_t(right), uint16_t(rule), offset});
    else
      lists[right].push_back({uint16_t(left), uint16_t(rule), -offset});
  }
  for (const auto& list : lists) {
    triggers_.insert(triggers_.end(), list.begin(), list.end());
    trigger_start_.push_back(uint32_t(triggers_.size()));
  }
}

}  // namespace motionpiece
