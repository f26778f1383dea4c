#pragma once

#include <string>
#include <vector>

#include "base/rows.h"
#include "codec/vocabulary.h"

namespace motionpiece {

enum class Rejection : int32_t {
  kNone,
  kUnknownId,
  kPastHorizon,
  kClosedFrame,
  kInactiveSlot,
  kFilledCell,
  kMissingAtom,
  kOutOfOrder,
  kNoEnd,
  kAfterEnd,
  kUnsealed,
  kNotOfHead,
  kPastHead,
};

// The encoder writes a frame's tokens by their lowest slot, and the one that closes it last. With
// kAsEncoded, a token that does not close its frame may neither go back to a lower slot, unless it
// brings an atom that the frame must have, nor pass over such an atom if no closer could bring it.
//
// A policy has never seen a row out of order. One that skips an atom, and so cannot close the
// frame, would otherwise go on to fill the slots that are left, the highest digits among them.
enum class Order { kAny, kAsEncoded };

// The first ids of format 3. They are the atoms of its first slot, and take part in no merge.
constexpr int kPadMarker = 0;  // never in a row, so that padding cannot pass for a token
constexpr int kEndMarker = 1, kGateMarker = 2, kMarkers = 3;

struct IdRange {
  int first, last;
};

// What a quantizer asks of a row, beyond what the codec does.
struct Grammar {
  Order order = Order::kAny;
  int least_closed = 0;  // a row closes at least this many frames
  int gate = -1;         // a token after which the horizon is `far_horizon`
  int far_horizon = 0;
  bool ends = false;  // the first ids are the markers, and a row has the end marker last
  int head_ids = 0;   // so many ids after the markers are for the head alone
  std::vector<IdRange> head =
      {};  // what each of a row's first tokens may be; the gate comes sooner
};

const char* describe(Rejection rejection);

// What reading a row came to.
struct Outcome {
  Rejection rejection;
  size_t position;        // of the rejected token; the row's length if all were placed
  bool at_token = false;  // is a token to blame, and not the end of the row?
};

[[noreturn]] void reject(size_t row, RowsView::Row tokens, Outcome outcome);

// The decoder's state: it places tokens one by one on the lowest open frame.
class Placer {
 public:
  // `active` has one flag per slot.
  Placer(const Vocabulary& vocabulary, int horizon, const std::vector<uint8_t>& active,
         const Grammar& grammar = {});

  void reset();

  // Why `token` cannot be placed next. A frame that closes without an atom it needs can never get
  // it, so that is reported here, at the token to blame.
  Rejection check(int64_t token) const;

  // Places a token that `check` accepts, calling sink(frame, atom) for each of its atoms. The
  // "frame" of a token of the head is the complement of its place.
  template <typename Sink>
  void place(int token, Sink sink) {
    if (grammar_.ends && token == kEndMarker) return void(ended_ = true);
    if (head_left() && token != grammar_.gate)
      return sink(~head_placed_++, *vocabulary_->atoms(token).begin());
    for (const auto& atom : vocabulary_->atoms(token)) {
      set_bit(&filled_[(open_ + atom.offset) * words_], atom.slot);
      sink(open_ + atom.offset, atom);
    }
    if (token == grammar_.gate) open_gate();
    const Shape& shape = vocabulary_->shape(token);
    lowest_lead_ = shape.closes & 1 ? 0 : std::max(lowest_lead_, shape.lead + 1);
    closed_ |= shape.closes;
    const int advance = lowest_bit(~closed_);
    open_ += advance;
    closed_ >>= advance;
  }

  // Starts over, and places tokens until one is rejected. The gate is one unless `admits_gate`.
  template <typename Sink>
  Outcome read(RowsView::Row row, Sink sink, bool admits_gate = false) {
    reset();
    admits_gate_ = admits_gate;
    for (size_t position = 0; position < row.size; ++position) {
      const int64_t token = row.ids[position];
      const Rejection rejection = check(token);
      if (rejection != Rejection::kNone) return {rejection, position, true};
      place(int(token), sink);
    }
    if (complete()) return {Rejection::kNone, row.size};
    return {may_end() ? Rejection::kNoEnd : Rejection::kMissingAtom, row.size};
  }

  // Have the tokens so far stated all that a chunk must have?
  bool may_end() const;

  // Are they a whole row?
  bool complete() const { return grammar_.ends ? ended_ : may_end(); }
  bool ended() const { return ended_; }
  const Grammar& grammar() const { return grammar_; }

  // The lowest slots that are in order for the next token, if it does not close the frame.
  bool ordered() const { return grammar_.order == Order::kAsEncoded; }
  int lowest_lead() const { return lowest_lead_; }
  int highest_lead() const;

  int head_left() const { return int(grammar_.head.size()) - head_placed_; }
  IdRange next_of_head() const { return grammar_.head[head_placed_]; }
  int frames_to_close() const { return std::max(0, grammar_.least_closed - open_); }
  int horizon() const { return horizon_; }
  int open_frame() const { return open_; }
  uint64_t closed() const { return closed_; }  // bit k: frame open_frame() + k
  size_t words() const { return words_; }
  const uint64_t* filled(int frame) const { return &filled_[frame * words_]; }
  const uint64_t* inactive() const { return inactive_.data(); }
  const uint64_t* needed(int frame) const { return frame ? dense_.data() : first_.data(); }

 private:
  void open_gate();
  bool closes_too_early(int token) const;
  bool in_order(int token) const;

  const Vocabulary* vocabulary_;
  Grammar grammar_;
  int near_horizon_, horizon_, open_ = 0, lowest_lead_ = 0, head_placed_ = 0;
  uint64_t closed_ = 0;
  size_t words_;
  bool any_dense_ = false, ended_ = false, admits_gate_ = false;
  std::vector<uint64_t> filled_;                    // [frame][word]
  std::vector<uint64_t> inactive_, first_, dense_;  // slots; first_ need an atom on frame 0
};

}  // namespace motionpiece
