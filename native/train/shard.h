#pragma once

#include <vector>

#include "codec/shape.h"
#include "train/corpus.h"
#include "train/homes.h"
#include "train/pair_table.h"
#include "train/surroundings.h"

namespace motionpiece {

constexpr int kTrainedFrames = 2048;  // so that any chunk fits a slab of the Corpus

int checked_vocabulary_size(const Layout& layout, int64_t size);

// A range of the corpus that starts and ends at safe frames, that is, whole chunks. It applies
// merges, and reports enough for the driver to keep every pair's valid count exact.
//
// A join changes only the pairs of its two instances, so one histogram of its neighbours gives
// both the new token's pairs and what its parents' pairs lost. Links (see Shape) add two things:
// the histogram says how many were blocked, and a join can free a link between two others.
class Shard {
 public:
  Shard(Layout layout, int64_t vocabulary_size, int64_t lookahead);

  const Layout& layout() const { return layout_; }

  // A chunk is begin_chunk, its atoms in any order and without E, and end_chunk. Atoms past
  // kTrainedFrames are left out of the counts.
  void add_atom(int frame, int atom) {
    if (frame < kTrainedFrames) incoming_.push_back({uint16_t(atom), uint16_t(frame)});
  }
  void begin_chunk() { incoming_.clear(); }
  void end_chunk(int least_closed = 0);

  // Counts every pair that spans at most `span` frames. Later reports keep to that span.
  // A census may come in pages, each of the pairs that start with tokens from `first` to `end`.
  std::vector<uint8_t> census(int64_t span, int first = 0, int end = kMaxVocabulary);

  // Applies merges in order, and reports what changed.
  std::vector<uint8_t> apply(const std::vector<Merge>& merges);

  // Applies merges without a report, as when resuming. A census must follow.
  void replay(const std::vector<Merge>& merges);

  size_t size() const { return corpus_.size(); }

  // How many of the chunks from `first` to `end` have each number of tokens.
  std::vector<int64_t> length_counts(size_t first, size_t end) const;

 private:
  struct Atom {
    uint16_t id, frame;
  };

  void find_homes();
  void check(Merge merge) const;
  void apply_everywhere(const Rule& rule);
  int apply_in_chunk(Chunk& chunk, const Rule& rule);
  int find_right(const Chunk& chunk, int left, const Rule& rule) const;
  void join(Chunk& chunk, int left, int right, const Rule& rule);
  void count_freed_links(const Chunk& chunk, int self, int after_right, const Rule& rule);

  Layout layout_;
  int vocabulary_size_, lookahead_, span_ = 1;
  std::vector<Shape> shapes_;

  Corpus corpus_;
  std::vector<Homes> homes_;        // [token], from the first census or merge on
  std::vector<int64_t> instances_;  // [token]

  Surroundings around_;
  PairTable freed_links_;
  std::vector<Atom> incoming_;
  Homes::List candidates_, joined_, without_left_, without_right_;
  std::vector<uint64_t> marks_;
};

}  // namespace motionpiece
