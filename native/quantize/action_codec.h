#pragma once

#include <memory>

#include "codec/cell_codec.h"
#include "quantize/quantizer.h"

namespace motionpiece {

// Batches of actions to tokens and back. Safe to share between threads.
class ActionCodec {
 public:
  ActionCodec(std::shared_ptr<const Quantizer> quantizer, std::shared_ptr<const CellCodec> codec);

  const Quantizer& quantizer() const { return *quantizer_; }

  // `values` is (chunks, frames, uses), with at most the quantizer's horizon of frames.
  template <typename Value>
  TokenRows encode(const Value* values, size_t chunks, int frames,
                   const std::vector<ColumnUse>& uses, size_t threads) const {
    return collect_rows(
        chunks, threads, workers_, [&] { return std::make_unique<Worker>(*this); },
        [&](Worker& worker, size_t chunk, std::vector<int32_t>& tokens) {
          quantizer_->quantize(values + chunk * frames * uses.size(), frames, uses, chunk,
                               *worker.scratch);
          for (const auto& [tier, atom] : worker.scratch->atoms) worker.encoder.add(tier, atom);
          worker.encoder.finish(tokens);
        });
  }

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

 private:
  struct Worker {
    explicit Worker(const ActionCodec& owner)
        : scratch(owner.quantizer_->make_scratch()), encoder(owner.codec_->vocabulary()) {
      encoder.set_horizon(owner.quantizer_->tiers());
    }
    std::unique_ptr<Quantizer::Scratch> scratch;
    Encoder encoder;
  };

  std::shared_ptr<const Quantizer> quantizer_;
  std::shared_ptr<const CellCodec> codec_;
  mutable Pool<Worker> workers_;
};

}  // namespace motionpiece
