#pragma once

#include <optional>

#include "cosine_basis/rounder.h"
#include "quantize/quantizer.h"

namespace motionpiece {

// The cosine basis on slots that all columns share, so that one vocabulary serves any robot.
//
// A column states a number and a mark on each tier. With no mark, the number on tier k is
// coefficient k, or past the K shapes a correction of frame k - K. With one, it is an event in
// units of the bound: for mark t > 0 a jump that lasts from frame t on, and for -t - 1 a correction
// of frame t. Events follow the last coefficient, so they need no long run of empty tiers.
//
// A discrete column's numbers add up to a code for each frame: see `Codes`.
class FoldedQuantizer final : public Quantizer {
 public:
  FoldedQuantizer(std::vector<CosineColumn> columns, int64_t horizon, std::vector<int64_t> bases,
                  std::vector<int64_t> mark_bases);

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

  void quantize_column(size_t index, int frames, Scratch& scratch) const override;
  void restore_column(size_t index, const Statement* stated, Reading& reading) const override;

  void state_codes(size_t index, int frames, Work& work) const;
  void try_shapes(const CosineColumn& column, int frames, Work& work) const;
  void try_jumps(const CosineColumn& column, int frames, Work& work) const;

  std::vector<CosineColumn> columns_;
  std::optional<Shapes> shapes_[2];  // [from_zero]
};

}  // namespace motionpiece
