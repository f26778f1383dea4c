#pragma once

#include <memory>
#include <vector>

#include "codec/cell_codec.h"

namespace motionpiece {

// One chunk, token by token, for a layout without dense slots. Copy it to branch.
//
// A prefix that the placer accepts can always be completed, with the rest of the head, one atom for
// each held slot that frame 0 still lacks and an E for each frame that must close. So the tokens
// that it accepts are exactly those that lead to a chunk. It never accepts the gate.
class Stream {
 public:
  static constexpr int64_t kNoBudget = -1;

  Stream(std::shared_ptr<const CellCodec> codec, int horizon, const std::vector<uint8_t>& active,
         int64_t budget, const Grammar& grammar = {});

  // Writes ceil(vocabulary / 32) words; a set bit means allowed.
  void fill_mask(uint32_t* mask) const;

  // Throws, and changes nothing, if the token is not allowed.
  void push(int64_t token);

  bool complete() const { return placer_.complete(); }
  int settled_frames() const { return placer_.open_frame(); }
  int vocabulary_size() const { return codec_->vocabulary().size(); }
  const std::vector<int32_t>& tokens() const { return tokens_; }

 private:
  template <typename Visit>
  void for_each_missing_slot(Visit visit) const;
  void ban_out_of_order(uint64_t* banned) const;
  // Tokens of the budget that are not reserved for those, or for the end marker.
  int64_t spare_tokens() const;

  std::shared_ptr<const CellCodec> codec_;
  Placer placer_;
  int64_t budget_;
  std::vector<uint64_t> never_;  // ids past the vocabulary, the gate, and tokens of inactive slots
  std::vector<int32_t> tokens_;
};

}  // namespace motionpiece
