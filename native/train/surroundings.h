#pragma once

// Counting what lies around the instances of a token, and which of their links are blocked.
//
// A link is blocked by any instance between its two that touches a frame which its right closes.
// So a walk away from an instance gathers the frames touched so far, and each neighbour falls into
// one of four cases. One count for each case costs a single addition, and gives the whole Tally.

#include "codec/shape.h"
#include "train/corpus.h"
#include "train/neighbours.h"
#include "train/report.h"

namespace motionpiece {

// A merge, with the shapes of its parents.
struct Rule : Merge {
  bool closes() const { return first.closes | second.closes; }

  Shape first, second;
};

class Surroundings {
 public:
  explicit Surroundings(int lookahead) : neighbours_(lookahead) {}

  size_t indices_for(size_t tokens) const { return tokens * neighbours_.width(); }

  // Starts on a token. `shapes` must not move until `write`. No chunk is longer than `longest`.
  void begin(const std::vector<Shape>& shapes, int span, int longest);

  // Around a token's instance, for a census: each pair is met from the one that is stored first.
  void count_after(const Chunk& chunk, int self, bool closes);

  // Around the instance that a join made. Its right parent was stored before `beyond`.
  void count_join(const Chunk& chunk, int self, int beyond, const Rule& rule);

  // Writes a section. In a census, `rule` has the token itself as its left parent.
  void write(ReportWriter& report, const Rule& rule);

 private:
  // Shard::end_chunk keeps every count within 32 bits.
  using Cases = std::array<uint32_t, 4>;

  static Tally tally(const Cases& cases, bool earlier, const Rule& rule);
  int32_t* room();
  void add_up();
  void note_plain(const Chunk& chunk, int first, int farthest, uint8_t root);
  void walk_back(const Chunk& chunk, int self, int farthest, const Rule& rule);
  template <bool kApart>
  void walk_on(const Chunk& chunk, int first, uint8_t root, int offset, uint32_t past_self,
               uint32_t past_left);

  Neighbours<Cases> neighbours_;
  const Shape* shapes_ = nullptr;
  int span_ = 1;

  // Walks only note which counts to raise. Raising them in a loop of its own takes half the time,
  // since no load of a walk then waits for a store.
  std::vector<int32_t> notes_;
  int32_t* next_note_ = nullptr;
};

}  // namespace motionpiece
