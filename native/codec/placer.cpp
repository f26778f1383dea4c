#include "codec/placer.h"

namespace motionpiece {

const char* describe(Rejection rejection) {
  switch (rejection) {
    case Rejection::kNone:
      break;
    case Rejection::kUnknownId:
      return "the id is outside the vocabulary";
    case Rejection::kPastHorizon:
      return "the token reaches past the horizon";
    case Rejection::kClosedFrame:
      return "the token touches a frame that an earlier token closed";
    case Rejection::kInactiveSlot:
      return "the token belongs to a slot or column that is not in use";
    case Rejection::kFilledCell:
      return "the token sets a value that is already set";
    case Rejection::kMissingAtom:
      return "a frame ends without a value that it must state";
    case Rejection::kOutOfOrder:
      return "the token is out of order";
    case Rejection::kNoEnd:
      return "the row has no end token, so it was cut off";
    case Rejection::kAfterEnd:
      return "the row has already ended";
    case Rejection::kUnsealed:
      return "only the encoder may write the gate, which lets a chunk leave the envelope";
    case Rejection::kNotOfHead:
      return "this place of the head takes other ids";
    case Rejection::kPastHead:
      return "the token belongs in the head, which is over";
  }
  return "";
}

void reject(size_t row, RowsView::Row tokens, Outcome outcome) {
  const std::string token = outcome.position < tokens.size
                                ? "id " + std::to_string(tokens.ids[outcome.position])
                                : "the end of the row";
  fail("row ", row, ", position ", outcome.position, " (", token,
       "): ", describe(outcome.rejection));
}

Placer::Placer(const Vocabulary& vocabulary, int horizon, const std::vector<uint8_t>& active,
               const Grammar& grammar)
    : vocabulary_(&vocabulary),
      grammar_(grammar),
      near_horizon_(checked_horizon(horizon, kMaxFrames)),
      horizon_(horizon),
      words_(words_for(vocabulary.layout().slot_count())),
      filled_(horizon * words_),
      inactive_(words_),
      first_(words_),
      dense_(words_) {
  const Layout& layout = vocabulary.layout();
  if (grammar.least_closed < 0 || grammar.least_closed >= horizon)
    fail("the last frame never closes");
  if (active.size() != size_t(layout.slot_count()))
    fail("active needs one flag for each of ", layout.slot_count(), " slots, not ", active.size());
  for (int slot = 0; slot < layout.slot_count(); ++slot) {
    const int zero = layout.slot(slot).zero;
    if (!active[slot]) set_bit(inactive_.data(), slot);
    if (active[slot] && zero < 0) set_bit(first_.data(), slot);
    if (active[slot] && zero == kDenseSlot) set_bit(dense_.data(), slot), any_dense_ = true;
  }
}

void Placer::reset() {
  std::fill_n(filled_.begin(), std::min(horizon_, open_ + kMaxLookahead) * words_, 0);
  horizon_ = near_horizon_;
  open_ = lowest_lead_ = head_placed_ = 0;
  closed_ = 0;
  ended_ = false;
}

void Placer::open_gate() {
  horizon_ = grammar_.far_horizon;
  filled_.resize(horizon_ * words_);
}

Rejection Placer::check(int64_t id) const {
  if (id < 0 || id >= vocabulary_->size()) return Rejection::kUnknownId;
  const int token = int(id);
  if (ended_) return Rejection::kAfterEnd;
  if (token == grammar_.gate && !admits_gate_) return Rejection::kUnsealed;
  if (grammar_.ends && token == kPadMarker) return Rejection::kNoEnd;
  if (grammar_.ends && token == kEndMarker)
    return may_end() ? Rejection::kNone : Rejection::kMissingAtom;
  if (head_left() && token != grammar_.gate) {
    const auto [first, last] = next_of_head();
    return first <= token && token <= last ? Rejection::kNone : Rejection::kNotOfHead;
  }
  if (kMarkers <= token && token < kMarkers + grammar_.head_ids) return Rejection::kPastHead;
  const Shape& shape = vocabulary_->shape(token);
  const int room = horizon_ - open_;
  if (shape.span > room || (shape.span == room && shape.closes >> (room - 1)))
    return Rejection::kPastHorizon;
  if (shape.touches & closed_) return Rejection::kClosedFrame;
  for (const auto& atom : vocabulary_->atoms(token)) {
    if (test_bit(inactive(), atom.slot)) return Rejection::kInactiveSlot;
    if (test_bit(filled(open_ + atom.offset), atom.slot)) return Rejection::kFilledCell;
  }
  if ((open_ == 0 || any_dense_) && closes_too_early(token)) return Rejection::kMissingAtom;
  if ((token == grammar_.gate && (open_ || head_placed_)) || (ordered() && !in_order(token)))
    return Rejection::kOutOfOrder;
  return Rejection::kNone;
}

int Placer::highest_lead() const {
  for (size_t word = 0; word < words_ && open_ == 0; ++word) {
    const uint64_t missing = first_[word] & ~filled_[word];
    if (const uint64_t due = missing & ~vocabulary_->filled_by_closers()[word])
      return int(word * 64 + lowest_bit(due));
  }
  return vocabulary_->layout().slot_count() - 1;
}

// For a token whose cells are all free.
bool Placer::in_order(int token) const {
  const Shape& shape = vocabulary_->shape(token);
  if (shape.closes & 1) return true;
  if (shape.lead > highest_lead()) return false;
  if (shape.lead >= lowest_lead_) return true;
  for (const auto& atom : vocabulary_->atoms(token))
    if (open_ + atom.offset == 0 && test_bit(first_.data(), atom.slot)) return true;
  return false;
}

bool Placer::closes_too_early(int token) const {
  for (uint32_t closes = vocabulary_->shape(token).closes; closes; closes &= closes - 1) {
    const int offset = lowest_bit(closes), frame = open_ + offset;
    int missing = 0;
    for (size_t word = 0; word < words_; ++word)
      if (const uint64_t absent = needed(frame)[word] & ~filled(frame)[word])
        missing += count_bits(absent);
    if (!missing) continue;
    for (const auto& atom : vocabulary_->atoms(token))
      missing -= atom.offset == offset && test_bit(needed(frame), atom.slot);
    if (missing) return true;
  }
  return false;
}

bool Placer::may_end() const {
  if (head_left() || frames_to_close()) return false;
  for (int frame = open_; frame < (any_dense_ ? horizon_ : 1); ++frame)
    for (size_t word = 0; word < words_; ++word)
      if (needed(frame)[word] & ~filled(frame)[word]) return false;
  return true;
}

}  // namespace motionpiece
