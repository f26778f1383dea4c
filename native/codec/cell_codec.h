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
  TokenRows encode(const Cell* cells, size_t chunks, int horizon, size_t threads) const;

  // Fills `cells`, (rows, horizon, slots). `active` is one list of flags, or one for each row.
  void decode(const RowsView& rows, int horizon, const std::vector<std::vector<uint8_t>>& active,
              int32_t* cells, size_t threads) const;

 private:
  struct Worker {
    explicit Worker(const Vocabulary& vocabulary) : encoder(vocabulary) {}
    Atoms atoms;
    Encoder encoder;
  };

  Vocabulary vocabulary_;
  mutable Pool<Worker> workers_;
  mutable std::once_flag masks_built_;
  mutable std::unique_ptr<MaskTables> masks_;
};

}  // namespace motionpiece
