#pragma once

#include <vector>

#include "codec/shape.h"
#include "train/pair_table.h"
#include "train/report.h"

namespace motionpiece {

constexpr int kTrainedFrames = 2048;  // what `Instance::root` can hold

int checked_vocabulary_size(const Layout& layout, int64_t size);

// A range of the corpus that starts and ends at safe frames, that is, whole chunks. It applies
// merges, and reports enough for the driver to keep every pair's valid count exact.
//
// A join changes only the pairs of its two instances, so one histogram of its neighbours gives
// both the new token's pairs and what its parents' pairs lost. Links (see Shape) are the exception,
// since a join elsewhere can make one valid. They are counted one by one.
class Shard {
 public:
  Shard(Layout layout, int64_t vocabulary_size, int64_t lookahead);

  const Layout& layout() const { return layout_; }

  // A chunk is begin_chunk, its atoms in any order and without E, and end_chunk. Atoms past
  // kTrainedFrames are left out of the counts.
  void add_atom(int frame, int atom) {
    if (frame < kTrainedFrames) incoming_.push_back({uint16_t(atom), uint16_t(frame), 0});
  }
  void begin_chunk() { incoming_.clear(); }
  void end_chunk(int least_closed = 0);

  // Counts every pair that spans at most `span` frames. Later reports keep to that span.
  std::vector<uint8_t> census(int64_t span);

  // Applies merges in order, and reports what changed.
  std::vector<uint8_t> apply(const std::vector<Merge>& merges);

  // Applies merges without a report, as when resuming. A census must follow.
  void replay(const std::vector<Merge>& merges);

  // How many chunks have each number of tokens.
  std::vector<int64_t> length_counts() const;

 private:
  struct Instance {
    uint16_t token;
    uint16_t root : 11;
    uint16_t reach : 5;  // of a closer: the largest offset at which a link may take it
  };
  // A chunk's instances are ordered by root, with each root's closer last.
  struct Chunk {
    Instance* items;
    int size;
  };

  Instance* allocate(size_t count);
  void set_span(int span);
  void check(Merge merge) const;
  const std::vector<uint32_t>& candidates(Merge merge);
  void forget_stale_chunks(int token);
  int64_t apply_in_chunk(Chunk& chunk, Merge merge, int token);
  void join(Chunk& chunk, int left, int right, Merge merge, int token);
  void count_neighbours(const Chunk& chunk, int left, int right, Merge merge);
  int find_reach(const Chunk& chunk, int closer) const;
  void count_links_into(const Chunk& chunk, int closer, int beyond, int sign);
  void count_links_from(const Chunk& chunk, int closer, int sign);
  void write_neighbours(ReportWriter& report, int64_t total);
  void write_links(ReportWriter& report);

  Layout layout_;
  int vocabulary_size_, lookahead_, span_ = 1;
  std::vector<Shape> shapes_;

  std::vector<std::vector<Instance>> slabs_;  // never moved, so the corpus is never copied
  std::vector<Chunk> chunks_;
  std::vector<std::vector<uint32_t>> homes_;  // [token]: the chunks that hold it, or once did
  std::vector<int64_t> instances_;            // [token]

  Neighbours neighbours_;
  PairTable links_;
  std::vector<Instance> incoming_;
  std::vector<uint32_t> candidates_;
  std::vector<uint64_t> marks_;
};

}  // namespace motionpiece
