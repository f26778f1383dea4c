#pragma once

#include <memory>
#include <optional>

#include "codec/stream.h"
#include "kinds/rotation.h"
#include "quantize/envelope.h"
#include "quantize/quantizer.h"
#include "quantize/seal.h"

namespace motionpiece {

// What decoding with repair found in one row. The bindings pass these on as rows of integers.
struct RowReport {
  int64_t rejection = 0;
  int64_t kept = 0;  // the tokens before the first that was rejected
  int64_t closed_tiers = 0;
  int64_t placed = 0;   // do they say roughly where every column is?
  int64_t clamped = 0;  // did the envelope hold the chunk back?
};

// Batches of actions to tokens and back. Safe to share between threads.
class ActionCodec {
 public:
  class Reader;

  ActionCodec(std::shared_ptr<const Quantizer> quantizer, std::shared_ptr<const CellCodec> codec,
              const std::vector<Envelope::Span>& envelope,
              std::vector<RotationGroup> rotations = {});

  const Quantizer& quantizer() const { return *quantizer_; }

  // `values` is (chunks, frames, uses), with at most the quantizer's horizon of frames.
  // With `starts`, it is one run of frames, and these say where each chunk begins in it. With one
  // thread, `errors` may be given: each input column's is raised to `Quantizer::largest_error`.
  template <typename Value>
  TokenRows encode(const Value* values, size_t chunks, int frames,
                   const std::vector<ColumnUse>& uses, size_t threads,
                   const int64_t* starts = nullptr, double* errors = nullptr) const;

  // Sets a flag for each such chunk: does it lie within the envelope?
  template <typename Value>
  void within_envelope(const Value* values, size_t chunks, int frames,
                       const std::vector<ColumnUse>& uses, bool* flags) const;

  // Fills `values`, (rows, horizon, uses). Without `reports` a rejected row throws. With them, a
  // row is read up to its first rejected token, and `cut_off` may flag rows that have no end token
  // to tell by.
  void decode(const RowsView& rows, const std::vector<ColumnUse>& uses, double* values,
              RowReport* reports, size_t threads, const bool* cut_off = nullptr) const;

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
    std::vector<uint8_t> outside;  // [chunk] of a block
    std::vector<int32_t> heads;    // (chunks, places)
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

  // Calls use(values) with a chunk as the basis sees it.
  template <typename Value, typename Use>
  static void with_signals(const Value* given, int frames, size_t width, size_t chunk,
                           const std::vector<PlacedRotation>& rotations,
                           std::vector<double>& signals, Use use);

  // Gives each of the codec's rows its head and its end token, and a seal if it lies outside.
  void finish_rows(TokenRows& rows, const Worker& worker, size_t places) const;

  std::shared_ptr<const Quantizer> quantizer_;
  std::shared_ptr<const CellCodec> codec_;
  Envelope envelope_;
  std::vector<RotationGroup> rotations_;
  std::optional<Seal> seal_;  // in format 3
  mutable Pool<Worker> workers_;
};

}  // namespace motionpiece
