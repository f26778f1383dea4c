#pragma once

#include <memory>
#include <mutex>

#include "codec/encoder.h"
#include "codec/mask_tables.h"
#include "codec/placer.h"

namespace motionpiece {

// Batches of cells to tokens and back. Safe to share between threads.
class CellCodec {
 public:
  explicit CellCodec(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {}

  const Vocabulary& vocabulary() const { return vocabulary_; }

  // Built on first use, since most callers never ask for a mask.
  const MaskTables& mask_tables() const {
    std::call_once(masks_built_, [&] { masks_ = std::make_unique<MaskTables>(vocabulary_); });
    return *masks_;
  }

  // `cells` is (chunks, horizon, slots).
  template <typename Cell>
  TokenRows encode(const Cell* cells, size_t chunks, int horizon, size_t threads) const {
    const size_t size = size_t(checked_horizon(horizon)) * vocabulary_.layout().slot_count();
    return collect_rows(
        chunks, threads, encoders_, [&] { return std::make_unique<Encoder>(vocabulary_); },
        [&](Encoder& encoder, size_t chunk, std::vector<int32_t>& tokens) {
          encoder.set_horizon(horizon);
          vocabulary_.layout().find_atoms(cells + chunk * size, horizon, chunk,
                                          [&](int frame, int atom) { encoder.add(frame, atom); });
          encoder.finish(tokens);
        });
  }

  // Fills `cells`, (rows, horizon, slots). `active` is one list of flags, or one for each row.
  void decode(const RowsView& rows, int horizon, const std::vector<std::vector<uint8_t>>& active,
              int32_t* cells, size_t threads) const;

 private:
  Vocabulary vocabulary_;
  mutable Pool<Encoder> encoders_;
  mutable std::once_flag masks_built_;
  mutable std::unique_ptr<MaskTables> masks_;
};

}  // namespace motionpiece
