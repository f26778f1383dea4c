#pragma once

#include <algorithm>
#include <exception>
#include <vector>

#include "codec/placer.h"
#include "quantize/column.h"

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

// Actions to atoms and back. Each basis is a subclass.
//
// A chunk becomes a sequence of tiers, which the lossless codec takes for its frames. On a tier,
// each column has a held slot for its level and a motion slot for each digit of a number. Most of
// those cells are empty, so they are never written out.
class Quantizer {
 public:
  // Room for quantizing one chunk after another. A basis may add its own.
  struct Scratch {
    Scratch(int horizon, int tiers) : targets(horizon), path(tiers), levels(horizon) {}
    virtual ~Scratch() = default;
    virtual void begin_chunk() {}

    std::vector<double> targets;  // the column's values, and then its path
    std::vector<int64_t> path;    // the whole numbers that approximate it
    std::vector<int32_t> levels;
    std::vector<std::pair<int, int>> atoms;  // (tier, atom) of the last chunk
  };

  // What the atoms of a column state on one tier.
  struct Statement {
    int64_t number = 0;
    int32_t level = -1;
  };

  // Room for restoring one chunk after another.
  struct Reading {
    explicit Reading(const Quantizer& owner)
        : statements(owner.column_count() * owner.tiers()),
          anchors(owner.horizon()),
          path(owner.horizon()) {}
    std::vector<Statement> statements;  // (columns, tiers)
    std::vector<double> anchors, path;  // of one column, as Kind::from_path takes them
  };

  virtual ~Quantizer() = default;

  int horizon() const { return horizon_; }
  int tiers() const { return tiers_; }
  size_t column_count() const { return columns_.size(); }
  const Column& column(size_t index) const { return columns_[index]; }
  const Layout& layout() const { return layout_; }
  std::vector<ColumnUse> use(const std::vector<int64_t>& columns) const;
  std::vector<uint8_t> active_slots(const std::vector<ColumnUse>& uses) const;

  virtual std::unique_ptr<Scratch> make_scratch() const = 0;

  // The order in which a legal row may give its tokens.
  virtual Order order() const { return Order::kAny; }

  // Leaves the atoms of a (frames, uses) chunk in `scratch`. After each column it calls
  // seen(use), with that column's targets and path in `scratch`.
  template <typename Value, typename Seen>
  void quantize(const Value* values, int frames, const std::vector<ColumnUse>& uses, size_t chunk,
                Scratch& scratch, Seen seen) const {
    scratch.atoms.clear();
    scratch.begin_chunk();
    for (const ColumnUse& use : uses) {
      const Reach& reach = columns_[use.column].reach;
      for (int frame = 0; frame < frames; ++frame) {
        const double value = scratch.targets[frame] = values[frame * uses.size() + use.input];
        if (!(value >= reach.lowest && value <= reach.highest))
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

  // How far the column that was just quantized is from its targets: the sum of the squares, in
  // 1/256 of a grid step squared. A discrete column's is meaningless.
  virtual int64_t squared_error(int frames, const Scratch& scratch) const = 0;

  void note(int tier, int atom, Reading& reading) const {
    const Meaning& meaning = meanings_[atom];
    Statement& statement = reading.statements[meaning.column * tiers_ + tier];
    statement.number += meaning.number;
    statement.level = std::max(statement.level, meaning.level);
  }

  // Do the noted atoms say where the column is?
  bool has_begun(size_t index, const Reading& reading) const {
    return !columns_[index].states_level || reading.statements[index * tiers_].level >= 0;
  }

  // For a row that ended early: forgets the noted atoms that would mislead without the rest.
  virtual void drop_unfinished(int /*closed_tiers*/, Reading&) const {}

  // Writes the (horizon, uses) chunk that the noted atoms describe, and forgets them.
  void restore(Reading& reading, const std::vector<ColumnUse>& uses, double* values) const;

 protected:
  enum class Digits { kLowestFirst, kHighestFirst };  // the order of their slots

  // What the constructor takes, from a basis's own columns.
  template <typename BasisColumn>
  static std::vector<Column> checked_columns(const std::vector<BasisColumn>& columns, int horizon) {
    for (const BasisColumn& column : columns) column.check(horizon);
    return {columns.begin(), columns.end()};
  }

  Quantizer(std::vector<Column> columns, int horizon, int tiers, Digits order);

  // Approximates `scratch.targets`, and states the result.
  virtual void quantize_column(size_t index, int frames, Scratch& scratch) const = 0;

  // Fills `reading.anchors` and `reading.path` from the column's statement for each tier.
  virtual void restore_column(size_t index, const Statement* stated, Reading& reading) const = 0;

  void state_level(size_t index, int tier, size_t level, Scratch& scratch) const {
    if (columns_[index].states_level)
      scratch.atoms.emplace_back(tier, layout_.slot(first_slot_[index]).atom(int32_t(level)));
  }

  void state_number(size_t index, int tier, int64_t number, Scratch& scratch) const {
    for (int place = lowest_digit_[index]; number; place += next_digit_) {
      const Layout::Slot& slot = layout_.slot(place);
      int64_t digit = number;
      if (std::abs(number) <= slot.zero) {
        number = 0;  // the usual case, which needs no division
      } else {
        digit = ((number + slot.zero) % slot.bins + slot.bins) % slot.bins - slot.zero;
        number = (number - digit) / slot.bins;
      }
      if (digit) scratch.atoms.emplace_back(tier, slot.atom(int32_t(digit) + slot.zero));
    }
  }

 private:
  struct Meaning {
    int64_t number;
    int32_t level, column;
  };

  static Layout slots_of(const std::vector<Column>& columns, Digits order);

  int horizon_, tiers_;
  std::vector<Column> columns_;
  Layout layout_;
  int next_digit_;                 // from a digit's slot to the next higher digit's
  std::vector<int> first_slot_;    // [column], and the slot count last
  std::vector<int> lowest_digit_;  // [column]: a slot
  std::vector<Meaning> meanings_;  // [atom]
};

}  // namespace motionpiece
