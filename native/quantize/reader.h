#pragma once

#include "quantize/action_codec.h"

namespace motionpiece {

// Decodes one row after another. Not shared between threads.
class ActionCodec::Reader {
 public:
  Reader(const ActionCodec& owner, const std::vector<ColumnUse>& uses)
      : quantizer_(*owner.quantizer_),
        uses_(uses),
        rotations_(owner.place_rotations(uses)),
        placer_(owner.codec_->vocabulary(), quantizer_.near_frames(uses),
                quantizer_.active_slots(uses), owner.grammar(uses)),
        reading_(quantizer_, uses) {}

  Outcome read(RowsView::Row tokens) {
    poll_interrupt();
    return placer_.read(tokens, [&](int frame, const Vocabulary::Atom& atom) {
      quantizer_.note(frame, atom.id, reading_);
    });
  }

  // The number of closed tiers, and for each use whether it has begun. A rotation does so whole.
  // Until a row with the gate is whole, nothing says where its far values take the robot.
  void tell_progress(int64_t* out) const {
    if (placer_.horizon() != quantizer_.near_frames(uses_))
      return void(std::fill_n(out, 1 + uses_.size(), 0));
    const int closed = placer_.open_frame();
    *out++ = closed / quantizer_.tier_frames(uses_);
    for (const ColumnUse& use : uses_)
      out[use.input] = quantizer_.has_begun(use.column, closed, reading_);
    for (const PlacedRotation& rotation : rotations_) {
      const auto& places = rotation.places;
      const bool all =
          std::all_of(places.begin(), places.end(), [&](size_t place) { return out[place]; });
      for (const size_t place : places) out[place] = all;
    }
  }

  void drop_unfinished() {
    reading_.far.clear();
    quantizer_.drop_unfinished(placer_.open_frame(), reading_);
  }

  // Writes the (horizon, uses) chunk that was read, and forgets it.
  void restore(double* chunk) {
    quantizer_.restore(reading_, uses_, chunk);
    for (const PlacedRotation& rotation : rotations_)
      rotation.group->from_signals(rotation.in(chunk, quantizer_.horizon()));
  }

 private:
  const Quantizer& quantizer_;
  const std::vector<ColumnUse> uses_;
  std::vector<PlacedRotation> rotations_;
  Placer placer_;
  Quantizer::Reading reading_;
};

}  // namespace motionpiece
