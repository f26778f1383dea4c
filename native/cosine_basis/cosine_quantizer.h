#pragma once

#include <optional>

#include "cosine_basis/rounder.h"
#include "quantize/quantizer.h"

namespace motionpiece {

// The basis that goes from coarse to fine. A chunk has two tiers for each frame, mostly empty.
//
//               a sum of K shapes                          held
//   tier 0      the first coefficient: a level and a rest  the first value: a level and a rest
//   then        tier k: coefficient k                      tier 2j - 1: jump j's level and frame
//               tier K + t: a correction of frame t        tier 2j: its rest
//
// A frame counts from the middle of the chunk, and a correction is in units of the bound. With a
// head, a sum of shapes has no level, and the head says a held column's first.
class CosineQuantizer final : public Quantizer {
 public:
  CosineQuantizer(std::vector<CosineColumn> columns, int64_t horizon, bool marks_end);

  std::unique_ptr<Scratch> make_scratch() const override;
  int64_t squared_error(int frames, const Scratch& scratch) const override;
  Order order() const override { return Order::kAsEncoded; }
  void drop_unfinished(int closed_tiers, Reading& reading) const override;

 private:
  struct Work;

  double largest_miss(int frames, const Scratch& scratch) const override;
  void quantize_column(size_t index, int frames, Scratch& scratch) const override;
  void restore_column(size_t index, const Stated& stated, Reading& reading) const override;

  void state_shapes(size_t index, int frames, Work& work) const;
  void state_jumps(size_t index, int frames, Work& work) const;
  void restore_shapes(const CosineColumn& column, const Stated& stated, Reading& reading) const;
  void restore_jumps(const CosineColumn& column, const Stated& stated, Reading& reading) const;

  std::vector<CosineColumn> columns_;
  std::optional<Shapes> shapes_[2];  // [from_zero]
};

}  // namespace motionpiece
