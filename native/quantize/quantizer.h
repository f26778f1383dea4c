#pragma once

#include <algorithm>
#include <exception>
#include <vector>

#include "codec/layout.h"
#include "quantize/trellis.h"

namespace motionpiece {

// A value that is not finite, or beyond its column's reach. `input` is its place in the frame.
struct OutOfReach : std::exception {
  OutOfReach(size_t chunk_, int frame_, size_t input_)
      : chunk(chunk_), frame(frame_), input(input_) {}
  size_t chunk;
  int frame;
  size_t input;
};

// The columns that a caller's frames have, in the quantizer's order. A column's path depends on
// those before it, so this order keeps the tokens the same however the caller arranges them.
struct ColumnUse {
  size_t column, input;
};

// Actions to atoms and back. Each column has a held slot for its level and a motion slot for each
// digit of its changes. Most of those cells are empty, so they are never written out.
class Quantizer {
 public:
  struct Scratch {
    explicit Scratch(int horizon)
        : trellis(horizon), targets(horizon), path(horizon), levels(horizon), shared(horizon) {}
    Trellis trellis;
    std::vector<double> targets;
    std::vector<int64_t> path;
    std::vector<int32_t> levels;
    std::vector<uint8_t> shared;
    std::vector<std::pair<int, int>> atoms;  // (frame, atom) of the last chunk
  };

  // What the atoms of a chunk state, by column and frame.
  struct Statement {
    int64_t change = 0;
    int32_t level = -1;
  };

  Quantizer(std::vector<Column> columns, int64_t horizon);

  int horizon() const { return horizon_; }
  size_t column_count() const { return columns_.size(); }
  const Column& column(size_t index) const { return columns_[index]; }
  const Layout& layout() const { return layout_; }
  std::vector<ColumnUse> use(const std::vector<int64_t>& columns) const;
  std::vector<uint8_t> active_slots(const std::vector<ColumnUse>& uses) const;

  // Leaves the atoms of a (frames, uses) chunk in `scratch`. After each column it calls
  // seen(use), with that column's targets and path in `scratch`.
  template <typename Value, typename Seen>
  void quantize(const Value* values, int frames, const std::vector<ColumnUse>& uses, size_t chunk,
                Scratch& scratch, Seen seen) const {
    scratch.atoms.clear();
    std::fill_n(scratch.shared.begin(), frames, 0);
    for (const ColumnUse& use : uses) {
      const Column& column = columns_[use.column];
      for (int frame = 0; frame < frames; ++frame) {
        const double value = scratch.targets[frame] = values[frame * uses.size() + use.input];
        if (!(value >= column.lowest && value <= column.highest))
          throw OutOfReach(chunk, frame, use.input);
      }
      quantize_column(use.column, frames, scratch);
      seen(use);
    }
  }

  template <typename Value>
  void quantize(const Value* values, int frames, const std::vector<ColumnUse>& uses, size_t chunk,
                Scratch& scratch) const {
    quantize(values, frames, uses, chunk, scratch, [](const ColumnUse&) {});
  }

  // `statements` is (columns, horizon).
  void note(int frame, int atom, Statement* statements) const {
    const Meaning& meaning = meanings_[atom];
    Statement& statement = statements[meaning.column * horizon_ + frame];
    statement.change += meaning.change;
    statement.level = std::max(statement.level, meaning.level);
  }

  // Writes the (horizon, uses) chunk, and clears the statements.
  void restore(Statement* statements, const std::vector<ColumnUse>& uses, double* values) const;

 private:
  struct Meaning {
    int64_t change;
    int32_t level, column;
  };

  void quantize_column(size_t index, int frames, Scratch& scratch) const;
  void write_atoms(size_t index, int frames, Scratch& scratch) const;

  int horizon_;
  std::vector<Column> columns_;
  Layout layout_;
  std::vector<PriceList> prices_;
  std::vector<int> first_slot_;    // [column], and the slot count last
  std::vector<Meaning> meanings_;  // [atom]
};

}  // namespace motionpiece
