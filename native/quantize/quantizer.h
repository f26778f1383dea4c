#pragma once

#include <algorithm>
#include <exception>
#include <vector>

#include "codec/placer.h"
#include "quantize/column.h"
#include "quantize/far_values.h"
#include "quantize/head.h"
#include "quantize/slots.h"

namespace motionpiece {

// A value that cannot be encoded. `input` is its place in the frame.
struct OutOfReach : std::exception {
  OutOfReach(size_t chunk_, int frame_, size_t input_)
      : chunk(chunk_), frame(frame_), input(input_) {}
  size_t chunk;
  int frame;
  size_t input;
};

// Actions to atoms and back. Each basis is a subclass.
//
// A chunk becomes a sequence of tiers. On a tier, each column may state a level and a number, and
// most state nothing. A tier is one frame of the lossless codec or, where the columns share a few
// lanes, as many frames as give each a turn. With a gate, far tiers follow: see far_values.h.
// In format 3 the first tiers may go into a head instead: see head.h.
class Quantizer {
 public:
  // Where a column writes: its frame within a tier, and its lane.
  struct Place {
    int frame = 0;
    size_t lane = 0;
  };

  // How the columns in use take turns: in even groups, on as few frames as can be. The last frame
  // may have lanes to spare, whose atoms say nothing. Columns with their own lanes have one frame.
  struct Folding {
    Place place(size_t column, int rank) const {
      return lanes ? Place{rank / lanes, size_t(rank % lanes)} : Place{0, column};
    }

    int frames = 1, lanes = 0;
  };

  // Room for quantizing one chunk after another. A basis may add its own.
  struct Scratch {
    Scratch(int horizon, int tiers)
        : targets(padded(horizon)), path(padded(tiers)), levels(horizon) {}
    virtual ~Scratch() = default;
    virtual void begin_chunk() {}

    Aligned<double> targets;    // the column's values, and then its path; the padding stays 0
    std::vector<int64_t> path;  // the whole numbers that approximate it
    bool traced = false;        // if not, a basis need not leave them there
    std::vector<int32_t> levels;
    Atoms atoms;       // of the last chunk
    bool far = false;  // did that open the gate?
    Place place;       // of the column that is being quantized
    int tier_frames = 1;
    const Head::Part* part = nullptr;  // of that column
    std::vector<int32_t> head;         // (columns, Head::kShapes) values of the last chunk
  };

  // What the atoms of a column state on one tier.
  struct Statement {
    int64_t number = 0;
    int32_t level = -1;
  };

  // A column's statements, by tier.
  struct Stated {
    const Statement& operator[](size_t tier) const { return statements[tier]; }

    const Statement* statements;
    const uint64_t* noted;  // the tiers that have an atom; the others state nothing
    size_t words;
  };

  // Room for restoring one chunk after another.
  struct Reading {
    Reading(const Quantizer& owner, const std::vector<ColumnUse>& uses);
    Folding folding;
    std::vector<size_t> by_rank;  // the columns that take turns on shared lanes, in that order
    std::vector<Head::Place> places;
    std::vector<int32_t> head;          // (columns, Head::kShapes)
    std::vector<Statement> statements;  // (columns, tiers)
    std::vector<uint64_t> noted;        // (columns, words): the tiers that have an atom
    std::vector<uint64_t> far;          // (columns, horizon) changes of code; mostly empty
    Aligned<double> anchors, path;      // of one column, as Kind::from_path takes them; padded
  };

  virtual ~Quantizer() = default;

  int horizon() const { return horizon_; }
  int tiers() const { return tiers_; }
  size_t column_count() const { return columns_.size(); }
  const Column& column(size_t index) const { return columns_[index]; }
  const Layout& layout() const { return slots_.layout(); }
  const Slots& slots() const { return slots_; }
  const Head& head() const { return head_; }
  int gate_atom() const { return slots_.gate_atom(); }
  std::vector<ColumnUse> use(const std::vector<int64_t>& columns) const;
  std::vector<uint8_t> active_slots(const std::vector<ColumnUse>& uses) const;

  // The codec's frames: in a tier, in a chunk, in one that opens the gate, and that a row must
  // close.
  int tier_frames(const std::vector<ColumnUse>& uses) const { return folding(uses).frames; }
  int near_frames(const std::vector<ColumnUse>& uses) const { return tiers_ * tier_frames(uses); }
  int far_frames(const std::vector<ColumnUse>& uses) const {
    return (tiers_ + far_layers_ * horizon_) * tier_frames(uses);
  }
  int least_closed(const std::vector<ColumnUse>& uses) const {
    return slots_.shared_lanes() && !head_.ids() ? tier_frames(uses) : 0;
  }

  virtual std::unique_ptr<Scratch> make_scratch() const = 0;

  // The order in which a legal row may give its tokens.
  virtual Order order() const { return Order::kAny; }

  // Leaves the atoms of a (frames, uses) chunk in `scratch`. After each column it calls
  // seen(use), with that column's targets and path in `scratch`.
  template <typename Value, typename Seen>
  void quantize(const Value* values, int frames, const std::vector<ColumnUse>& uses, size_t chunk,
                Scratch& scratch, Seen seen) const {
    scratch.atoms.clear();
    scratch.far = false;
    const Folding turns = folding(uses);
    int rank = 0;
    scratch.tier_frames = turns.frames;
    scratch.head.resize(columns_.size() * Head::kShapes);
    scratch.begin_chunk();
    for (const ColumnUse& use : uses) {
      if (columns_[use.column].silent()) continue;
      scratch.place = turns.place(use.column, rank++);
      scratch.part = &head_.part(use.column);
      std::fill_n(&scratch.head[use.column * Head::kShapes], Head::kShapes, 0);
      if (!gather(values + use.input, frames, uses.size(), columns_[use.column].reach,
                  scratch.targets.data()))
        state_far_values(use, frames, chunk, scratch);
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

  // The largest error in the column that was just quantized, in its own unit and before the
  // envelope clamps it. It is infinite where only decoding can tell.
  double largest_error(size_t index, int frames, const Scratch& scratch) const;

  void note(int frame, int atom, Reading& reading) const {
    if (frame < 0) {
      const auto [column, shape] = reading.places[~frame];
      return void(reading.head[column * Head::kShapes + shape] = head_.value(atom));
    }
    if (atom == gate_atom()) return;
    const Slots::Meaning& meaning = slots_.meaning(atom);
    size_t index = meaning.lane;
    int tier = frame;
    if (const auto [frames, lanes] = reading.folding; lanes) {
      if (frames > 1) tier = frame / frames, index += frame % frames * lanes;
      if (index >= reading.by_rank.size()) return;
      index = reading.by_rank[index];
    }
    if (tier >= tiers_) return note_far(index, tier - tiers_, meaning.number, reading);
    if ((tier += head_.part(index).shift) >= tiers_) tier -= tiers_;
    Statement& statement = reading.statements[index * tiers_ + tier];
    set_bit(&reading.noted[index * words_for(tiers_)], tier);
    statement.number += meaning.number;
    statement.level = std::max(statement.level, meaning.level);
  }

  // For a row whose head is whole: how many of its first tiers it has told of every column.
  int known_tiers(int closed_frames, const std::vector<ColumnUse>& uses,
                  const Reading& reading) const;

  // For a row that ended early: forgets the noted atoms that would mislead without the rest.
  virtual void drop_unfinished(int /*closed_frames*/, Reading&) const {}

  // Writes the (horizon, uses) chunk that the noted atoms describe, and forgets them.
  void restore(Reading& reading, const std::vector<ColumnUse>& uses, double* values) const;

 protected:
  // What the constructor takes, from a basis's own columns.
  template <typename BasisColumn>
  static std::vector<Column> checked_columns(const std::vector<BasisColumn>& columns, int horizon) {
    for (const BasisColumn& column : columns) column.check(horizon);
    return {columns.begin(), columns.end()};
  }

  Quantizer(std::vector<Column> columns, int horizon, int tiers, const Slots::Plan& plan);

  // Approximates `scratch.targets`, and states the result.
  virtual void quantize_column(size_t index, int frames, Scratch& scratch) const = 0;

  // As `largest_error`, in grid steps, for a column that is not discrete.
  virtual double largest_miss(int frames, const Scratch& scratch) const = 0;
  static double largest_magnitude(const double* values, int count);

  // Fills `reading.anchors` and `reading.path` from the column's statement for each tier.
  virtual void restore_column(size_t index, const Stated& stated, Reading& reading) const = 0;

  // Forgets what the codec said of a column from this one of its tiers on, as a row orders them.
  void forget_from(size_t index, int tier, Reading& reading) const;

  // These speak of the column that is being quantized.
  void state_level(size_t index, int tier, size_t level, Scratch& scratch) const {
    if (!tier && scratch.part->says_level)
      scratch.head[index * Head::kShapes] = int32_t(level) - scratch.part->middle;
    else if (columns_[index].states_level)
      scratch.atoms.add(frame_of(tier, scratch), slots_.level_atom(index, level));
  }
  void state_number(int tier, int64_t number, Scratch& scratch) const {
    slots_.write_number(scratch.place.lane, number, frame_of(tier, scratch), scratch.atoms);
  }
  void state_coefficient(size_t index, int tier, int64_t number, Scratch& scratch) const {
    if (tier < scratch.part->places) {
      scratch.head[index * Head::kShapes + tier] = Head::take(*scratch.part, tier, number);
      if (!number) return;
    }
    state_number(tier, number, scratch);
  }
  // The flag is on the column's tier that comes first in the codec.
  void state_flag(Scratch& scratch) const {
    scratch.atoms.add(scratch.place.frame, slots_.level_atom(scratch.place.lane, 0));
  }

  // For a whole position of a column that is not discrete.
  size_t nearest_level(size_t index, double position) const {
    return level_finders_[index](columns_[index], position);
  }

 private:
  int frame_of(int tier, const Scratch& scratch) const {
    if (tier < tiers_ && (tier -= scratch.part->shift) < 0) tier += tiers_;
    return tier * scratch.tier_frames + scratch.place.frame;
  }

  // Copies a column's values. Are they all within reach?
  template <typename Value>
  static bool gather(const Value* values, int frames, size_t stride, const Reach& reach,
                     double* targets);

  Folding folding(const std::vector<ColumnUse>& uses) const;

  // States the targets that are beyond reach, and leaves stand-ins for them. Throws if it cannot.
  void state_far_values(const ColumnUse& use, int frames, size_t chunk, Scratch& scratch) const;
  void note_far(size_t index, int far_tier, int64_t number, Reading& reading) const;

  int horizon_, tiers_, far_layers_ = 0;
  std::vector<Column> columns_;
  Head head_;
  Slots slots_;
  std::vector<LevelFinder> level_finders_;  // [column]
  std::vector<FarValues> far_;              // [column], if there is a gate
};

}  // namespace motionpiece
