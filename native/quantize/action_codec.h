#pragma once

#include <memory>

#include "codec/stream.h"
#include "kinds/rotation.h"
#include "quantize/quantizer.h"

namespace motionpiece {

// Batches of actions to tokens and back. Safe to share between threads.
class ActionCodec {
 public:
  class Reader;

  ActionCodec(std::shared_ptr<const Quantizer> quantizer, std::shared_ptr<const CellCodec> codec,
              std::vector<RotationGroup> rotations = {});

  const Quantizer& quantizer() const { return *quantizer_; }

  // `values` is (chunks, frames, uses), with at most the quantizer's horizon of frames.
  template <typename Value>
  TokenRows encode(const Value* values, size_t chunks, int frames,
                   const std::vector<ColumnUse>& uses, size_t threads) const;

  // Fills `values`, (rows, horizon, uses). Without `outcomes` a rejected row throws. With them, a
  // row is read up to its first rejected token, and gets the rejection, its position, the number
  // of closed tiers, and for each use whether it has begun. `cut_off` may then flag rows too.
  void decode(const RowsView& rows, const std::vector<ColumnUse>& uses, double* values,
              int64_t* outcomes, size_t threads, const bool* cut_off = nullptr) const;

  // By input column, the largest bounded error between `values`, (rows, horizon, uses), and what
  // the rows decode to. A rejected row throws.
  template <typename Value>
  std::vector<double> largest_errors(const Value* values, const RowsView& rows,
                                     const std::vector<ColumnUse>& uses) const;

  Grammar grammar(const std::vector<ColumnUse>& uses) const;
  Stream stream(const std::vector<ColumnUse>& uses, int64_t budget) const;

 private:
  struct Worker {
    explicit Worker(const ActionCodec& owner)
        : scratch(owner.quantizer_->make_scratch()), encoder(owner.codec_->vocabulary()) {}
    std::unique_ptr<Quantizer::Scratch> scratch;
    Encoder encoder;
    std::vector<double> signals;
  };

  // A rotation that is in use, and where a caller's frames have its columns.
  struct PlacedRotation {
    RotationGroup::View in(double* chunk, int frames) const {
      return {chunk, frames, stride, places.data()};
    }

    const RotationGroup* group;
    size_t stride;
    std::vector<size_t> places;
  };

  std::vector<PlacedRotation> place_rotations(const std::vector<ColumnUse>& uses) const;

  std::shared_ptr<const Quantizer> quantizer_;
  std::shared_ptr<const CellCodec> codec_;
  std::vector<RotationGroup> rotations_;
  mutable Pool<Worker> workers_;
};

}  // namespace motionpiece
