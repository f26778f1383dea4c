#include "codec/cell_codec.h"

namespace motionpiece {
namespace {

constexpr int32_t kUnstated = -2;

// A chunk before any token is placed.
std::vector<int32_t> blank_chunk(const Layout& layout, int horizon,
                                 const std::vector<uint8_t>& active) {
  const size_t width = layout.slot_count();
  std::vector<int32_t> cells(horizon * width);
  for (size_t slot = 0; slot < width; ++slot) {
    const int32_t zero = layout.slot(int(slot)).zero;
    cells[slot] = !active[slot] ? kInactive : zero >= 0 ? zero : kUnstated;
  }
  for (size_t i = width; i < cells.size(); ++i) cells[i] = cells[i - width];
  return cells;
}

}  // namespace

template <typename Cell>
TokenRows CellCodec::encode(const Cell* cells, size_t chunks, int horizon, size_t threads) const {
  const size_t size = size_t(checked_horizon(horizon)) * vocabulary_.layout().slot_count();
  return collect_rows(
      chunks, threads, workers_, [&] { return std::make_unique<Worker>(vocabulary_); },
      [&](Worker& worker, size_t first, size_t end, TokenRows& rows) {
        for (size_t chunk = first; chunk < end; ++chunk) {
          poll_interrupt();
          worker.atoms.clear();
          vocabulary_.layout().find_atoms(
              cells + chunk * size, horizon, chunk,
              [&](int frame, int atom) { worker.atoms.add(frame, atom); });
          worker.encoder.add_chunk(worker.atoms, 0, rows);
        }
        worker.encoder.flush(rows);
      });
}

template TokenRows CellCodec::encode(const int32_t*, size_t, int, size_t) const;
template TokenRows CellCodec::encode(const int64_t*, size_t, int, size_t) const;

void CellCodec::decode(const RowsView& rows, int horizon,
                       const std::vector<std::vector<uint8_t>>& active, int32_t* cells,
                       size_t threads) const {
  if (active.size() != 1 && active.size() != rows.rows)
    fail("active has flags for ", active.size(), " rows, but there are ", rows.rows);
  const Layout& layout = vocabulary_.layout();
  const size_t width = layout.slot_count(), size = checked_horizon(horizon, kMaxFrames) * width;

  for_each_block(rows.rows, threads, [&](size_t, size_t first, size_t end) {
    const std::vector<uint8_t>* flags = nullptr;
    std::unique_ptr<Placer> placer;
    std::vector<int32_t> blank;
    for (size_t row = first; row < end; ++row) {
      poll_interrupt();
      const auto& wanted = active[active.size() == 1 ? 0 : row];
      if (!flags || (flags != &wanted && *flags != wanted)) {
        flags = &wanted;
        placer = std::make_unique<Placer>(vocabulary_, horizon, wanted);
        blank = blank_chunk(layout, horizon, wanted);
      }
      int32_t* chunk = cells + row * size;
      std::copy(blank.begin(), blank.end(), chunk);
      const auto tokens = rows[row];
      const Outcome outcome = placer->read(tokens, [&](int frame, const Vocabulary::Atom& atom) {
        chunk[frame * width + atom.slot] = atom.cell;
      });
      if (outcome.rejection != Rejection::kNone) reject(row, tokens, outcome);
      for (size_t slot = 0; slot < width; ++slot)
        if (blank[slot] == kUnstated)
          for (size_t i = slot + width; i < size; i += width)
            if (chunk[i] == kUnstated) chunk[i] = chunk[i - width];
    }
  });
}

}  // namespace motionpiece
