#pragma once

#include "quantize/action_codec.h"

namespace motionpiece {

// Decodes one row after another. Not shared between threads.
class ActionCodec::Reader {
 public:
  Reader(const ActionCodec& owner, const std::vector<ColumnUse>& uses)
      : owner_(owner),
        quantizer_(*owner.quantizer_),
        uses_(uses),
        rotations_(owner.place_rotations(uses)),
        placer_(owner.codec_->vocabulary(), quantizer_.near_frames(uses),
                quantizer_.active_slots(uses), owner.grammar(uses)),
        reading_(quantizer_, uses),
        envelope_(owner.envelope_, quantizer_.horizon(), uses) {}

  Outcome read(RowsView::Row row) {
    poll_interrupt();
    const auto note = [&](int frame, const Vocabulary::Atom& atom) {
      quantizer_.note(frame, atom.id, reading_);
    };
    if (!owner_.seal_) {
      const Outcome outcome = placer_.read(row, note, true);
      exempt_ = outcome.rejection == Rejection::kNone && !reading_.far.empty();
      return outcome;
    }
    const size_t end = std::find(row.ids, row.ids + row.size, kEndMarker) - row.ids;
    const bool sealed = end < row.size && owner_.seal_->closes({row.ids, end});
    Outcome outcome = placer_.read({row.ids, end - sealed * owner_.seal_->size()}, note, sealed);
    // The placer saw no end token, and says whether one was all that the row lacked.
    if (outcome.rejection == Rejection::kNoEnd && end < row.size && !outcome.at_token)
      outcome = {Rejection::kNone, end + 1};
    else if (outcome.rejection == Rejection::kMissingAtom && outcome.position == row.size)
      outcome.rejection = Rejection::kNoEnd;
    exempt_ = sealed && outcome.rejection == Rejection::kNone;
    return outcome;
  }

  // How far the row that was read got. Until a row with the gate is whole, nothing says where its
  // far values take the robot.
  void tell_progress(RowReport& report) const {
    if (placer_.horizon() != quantizer_.near_frames(uses_) || placer_.head_left()) return;
    report.closed_tiers = quantizer_.known_tiers(placer_.open_frame(), uses_, reading_);
    report.placed = placer_.may_end();
  }

  void drop_unfinished() {
    exempt_ = false;
    reading_.far.clear();
    quantizer_.drop_unfinished(placer_.open_frame(), reading_);
  }

  // Writes the (horizon, uses) chunk that was read, and forgets it. Returns what `Envelope::clamp`
  // does. Formats 1 and 2 are clamped only when `guarded`, since their envelope is an estimate.
  bool restore(double* chunk, bool guarded) {
    quantizer_.restore(reading_, uses_, chunk);
    const bool clamps = (guarded || owner_.seal_) && !exempt_;
    const bool far_out = clamps && envelope_.clamp(chunk);
    for (const PlacedRotation& rotation : rotations_)
      rotation.group->from_signals(rotation.in(chunk, quantizer_.horizon()));
    return far_out;
  }

 private:
  const ActionCodec& owner_;
  const Quantizer& quantizer_;
  const std::vector<ColumnUse> uses_;
  std::vector<PlacedRotation> rotations_;
  Placer placer_;
  Quantizer::Reading reading_;
  const Envelope::OfChunks envelope_;
  bool exempt_ = false;  // from the envelope: the row is sealed or, in format 2, has far values
};

}  // namespace motionpiece
