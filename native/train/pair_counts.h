#pragma once

#include <queue>
#include <unordered_set>
#include <vector>

#include "codec/shape.h"
#include "train/pair_table.h"
#include "train/report.h"

namespace motionpiece {

// The driver's side of training: it sums the shards' reports into the valid count of every pair
// that can matter, and picks merges. All it holds is a function of those sums.
class PairCounts {
 public:
  PairCounts(const Layout& layout, int64_t vocabulary_size, int64_t lookahead, int64_t min_count);

  // Adds merges without counts, as when resuming. A census must follow.
  void adopt(const std::vector<Merge>& merges);

  void read_census(std::vector<ReportReader> reports, int64_t span);

  // True when a pair that was too rare to keep might now be picked. A new census cures it.
  bool needs_census(double share);

  // The best pair and up to `limit` - 1 more, by score, that reach `share` of its score and do
  // not compete with a pair taken before them. Empty when no pair reaches min_count.
  std::vector<Merge> pick(size_t limit, double share, double overlap);

  // Reads the reports on the merges picked last.
  void read_changes(std::vector<ReportReader> reports);

  int64_t token_count() const;

 private:
  struct Candidate {
    int64_t score;
    uint64_t key;
    bool operator<(const Candidate& other) const {
      return score != other.score ? score < other.score : key > other.key;
    }
  };

  static constexpr uint64_t kNoPair = ~uint64_t{0};

  uint64_t plain_pair(int token, int other, int distance) const;
  static int64_t score(uint64_t key, int64_t count);
  void set_count(uint64_t key, int64_t count);
  void lower_count(uint64_t key, int64_t by);
  int64_t sum_section(std::vector<ReportReader>& reports, size_t tokens);
  void read_links(std::vector<ReportReader>& reports);
  bool find_leader();
  int64_t cutoff(double share);

  int vocabulary_size_, lookahead_, span_ = 1;
  int64_t min_count_;
  int64_t floor_ = 0;  // pairs below it are forgotten, links apart, since only links can grow
  std::vector<Shape> shapes_;
  std::vector<int64_t> instances_;
  std::vector<Merge> picked_;
  std::unordered_set<uint64_t> learned_;
  Neighbours neighbours_;
  PairTable pairs_, links_;
  std::priority_queue<Candidate> leaders_;  // a score here may be higher than the pair's is now
};

}  // namespace motionpiece
