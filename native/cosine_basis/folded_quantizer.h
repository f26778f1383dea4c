#pragma once

#include <optional>

#include "cosine_basis/rounder.h"
#include "quantize/quantizer.h"

namespace motionpiece {

// The cosine basis on lanes that all columns share, so that one vocabulary serves any robot.
//
//               a sum of K shapes                  in steps, if tier 0 has the flag
//   tier 0      the first coefficient              the same
//   then        tier k: coefficient k              tier t: a jump that lasts from frame t on
//               tier K + t: a correction of frame t
//
// Jumps and corrections are in units of the bound. A discrete column is always in steps, and its
// numbers add up to a code for each frame: see `Codes`.
//
// In format 3, the tiers that a head can say are shapes in either case. Each jump then takes two
// tiers, its size and its frame, so a policy decides on it at once and not frame after frame.
class FoldedQuantizer final : public Quantizer {
 public:
  FoldedQuantizer(std::vector<CosineColumn> columns, int64_t horizon, int lanes,
                  const std::vector<int64_t>& bases, bool marks_end);

  // The largest number that a chunk within reach can need.
  static int64_t largest_number(const CosineColumn& column, int horizon);

  std::unique_ptr<Scratch> make_scratch() const override;
  int64_t squared_error(int frames, const Scratch& scratch) const override;
  Order order() const override { return Order::kAsEncoded; }
  void drop_unfinished(int closed_frames, Reading& reading) const override;

 private:
  struct Writing;
  struct Work;

  static std::vector<Column> checked(const std::vector<CosineColumn>& columns, int horizon,
                                     const std::vector<int64_t>& bases);

  double largest_miss(int frames, const Scratch& scratch) const override;
  void quantize_column(size_t index, int frames, Scratch& scratch) const override;
  void restore_column(size_t index, const Stated& stated, Reading& reading) const override;

  void state_codes(size_t index, int frames, Work& work) const;
  void try_shapes(const CosineColumn& column, int frames, Work& work) const;
  bool try_jumps(const CosineColumn& column, int frames, Work& work) const;
  bool try_switch(const CosineColumn& column, Work& work) const;

  std::vector<CosineColumn> columns_;
  std::optional<Shapes> shapes_[2];  // [from_zero]
};

}  // namespace motionpiece
