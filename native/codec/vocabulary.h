#pragma once

#include <array>
#include <vector>

#include "codec/shape.h"

namespace motionpiece {

// Bounds the memory that a hostile list of merges can claim.
constexpr size_t kMaxSpelledAtoms = size_t{1} << 24;

template <typename T>
struct Range {
  const T *first, *last;
  const T* begin() const { return first; }
  const T* end() const { return last; }
};

// A checked, immutable set of tokens, with the tables that encoding and decoding read.
class Vocabulary {
 public:
  struct Atom {
    uint16_t offset, slot, id, cell;  // `id` is its number in the layout
  };

  // A rule to test when the token that lists it appears: it can match only where `other` is rooted
  // `distance` frames later (or earlier, if negative).
  struct Trigger {
    uint16_t other, rule;
    int32_t distance;
  };

  // Atoms have the first ids, unless `atom_ids` gives each its own, as in a vocabulary that gained
  // slots after its first merges. The merges take the other ids, in order.
  Vocabulary(Layout layout, const std::vector<std::array<int64_t, 2>>& spatial, int64_t lookahead,
             const std::vector<std::array<int64_t, 3>>& temporal,
             const std::vector<int64_t>& atom_ids = {});

  const Layout& layout() const { return layout_; }
  int size() const { return static_cast<int>(shapes_.size()); }
  int lookahead() const { return lookahead_; }
  const Shape& shape(int token) const { return shapes_[token]; }

  // A spatial merge is a rule of offset 0.
  const std::vector<Merge>& rules() const { return rules_; }
  int token_of_rule(size_t rule) const { return tokens_[layout_.atom_count() + rule]; }
  int token_of_atom(int atom) const { return tokens_[atom]; }
  int end_token() const { return tokens_[layout_.end_atom()]; }

  // A token's atoms, E apart, by offset and then slot.
  Range<Atom> atoms(int token) const {
    return {atoms_.data() + atom_start_[token], atoms_.data() + atom_start_[token + 1]};
  }
  Range<Trigger> triggers(int token) const {
    return {triggers_.data() + trigger_start_[token], triggers_.data() + trigger_start_[token + 1]};
  }

  // The slots that some token fills on the frame that it closes, as a bit set.
  const uint64_t* filled_by_closers() const { return filled_by_closers_.data(); }

 private:
  Merge checked(const char* stage, size_t index, int64_t left, int64_t right, int64_t offset) const;
  void add_atom(int atom, const Shape& shape);
  void add(const char* stage, size_t index, Merge merge);
  void list_triggers();
  void list_closers();

  Layout layout_;
  int lookahead_;
  std::vector<uint16_t> tokens_;  // the id of each atom, and then of each rule
  std::vector<Shape> shapes_;
  std::vector<Merge> rules_;
  std::vector<Atom> atoms_;
  std::vector<uint32_t> atom_start_{0};
  std::vector<Trigger> triggers_;
  std::vector<uint32_t> trigger_start_{0};
  std::vector<uint64_t> filled_by_closers_;
};

}  // namespace motionpiece
