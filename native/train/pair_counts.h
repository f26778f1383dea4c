#pragma once

#include <queue>
#include <unordered_set>
#include <vector>

#include "codec/shape.h"
#include "train/neighbours.h"
#include "train/pair_table.h"
#include "train/report.h"

namespace motionpiece {

// The driver's side of training: it sums the shards' reports into the valid count of every pair
// that can matter, and picks merges. All it holds is a function of those sums.
class PairCounts {
 public:
  // A round takes only pairs that reach `share` of its best score.
  PairCounts(const Layout& layout, int64_t vocabulary_size, int64_t lookahead, int64_t min_count,
             double share);

  // How many pairs it keeps, unless more than that compete for one round.
  static size_t most_pairs(size_t vocabulary_size) { return (1 << 16) + 128 * vocabulary_size; }

  // Adds merges without counts, as when resuming. A census must follow.
  void adopt(const std::vector<Merge>& merges);

  // Reads a page, as Shard::census describes. They come in order, with nothing else between them.
  void read_census(std::vector<ReportReader> reports, int64_t span, int first = 0,
                   int end = kMaxVocabulary);

  // True when a pair that was too rare to keep might now be picked. A new census cures it.
  bool needs_census();

  // The best pair and up to `limit` - 1 more, by score, that do
  // not compete with a pair taken before them. Empty when no pair reaches min_count.
  std::vector<Merge> pick(size_t limit, double overlap);

  // Reads the reports on the merges picked last.
  void read_changes(std::vector<ReportReader> reports);

 private:
  struct Candidate {
    int64_t score;
    uint64_t key;
    uint32_t pair;
    bool operator<(const Candidate& other) const {
      return score != other.score ? score < other.score : key > other.key;
    }
  };

  // A pair's matches can only fall, while the valid ones of a link can rise too.
  struct Pair {
    uint64_t key;
    int64_t matches, valid;
  };
  // One of a token's pairs, and where a tally around that token counts it.
  struct Edge {
    uint32_t pair, neighbour : 31, link : 1;
  };

  void begin_census(std::vector<ReportReader>& reports, int64_t span);
  void clear_pairs();
  void add_pairs(int token);
  void keep(const Pair& pair);
  int64_t score(const Pair& pair) const;
  void nominate(uint32_t pair);
  void lower_pairs(int parent, int offset, int blocked);
  void sum_section(std::vector<ReportReader>& reports, size_t tokens);
  void read_merge(std::vector<ReportReader>& reports, int token, Merge merge);
  void forget_rare_pairs();
  bool find_leader();
  int64_t cutoff();

  int vocabulary_size_, lookahead_, span_ = 1;
  int64_t min_count_;
  double share_;
  int64_t floor_ = 0;  // pairs with fewer matches are forgotten
  int64_t bar_ = 1;    // pairs with a lower score wait outside the heap
  size_t most_pairs_;
  std::vector<Shape> shapes_;
  std::vector<int64_t> instances_;
  std::vector<Merge> picked_;
  std::unordered_set<uint64_t> learned_;
  Neighbours<Tally> neighbours_;
  std::vector<Pair> pairs_;
  std::vector<std::vector<Edge>> edges_;  // [token]
  std::vector<Edge> lowered_;
  PairTable links_;                         // the index in `pairs_`
  std::priority_queue<Candidate> leaders_;  // a score here may be higher than the pair's is now
};

}  // namespace motionpiece
