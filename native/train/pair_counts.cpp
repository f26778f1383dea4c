#include "train/pair_counts.h"

#include <cmath>
#include <numeric>
#include <unordered_map>

#include "train/shard.h"

namespace motionpiece {

PairCounts::PairCounts(const Layout& layout, int64_t vocabulary_size, int64_t lookahead,
                       int64_t min_count)
    : vocabulary_size_(checked_vocabulary_size(layout, vocabulary_size)),
      lookahead_(checked_lookahead(lookahead)),
      min_count_(min_count),
      shapes_(atom_shapes(layout)),
      instances_(vocabulary_size_),
      neighbours_(vocabulary_size_, lookahead_) {
  if (min_count < 1) fail("min_count must be at least 1, not ", min_count);
}

void PairCounts::adopt(const std::vector<Merge>& merges) {
  for (const Merge merge : merges) {
    const int tokens = int(shapes_.size());
    if (tokens == vocabulary_size_ || merge.left < 0 || merge.left >= tokens || merge.right < 0 ||
        merge.right >= tokens || merge.offset < 0 ||
        merge.offset > lookahead_ - shapes_[merge.right].span)
      fail("merge (", merge.left, ", ", merge.right, ", ", merge.offset, ") does not fit");
    shapes_.push_back(shapes_[merge.left].joined(shapes_[merge.right], merge.offset));
    learned_.insert(merge.key());
  }
}

int64_t PairCounts::token_count() const {
  return std::accumulate(instances_.begin(), instances_.end(), int64_t{0});
}

// The rule that joins `token` with `other`, rooted `distance` frames later; kNoPair where that is
// too long, or a link.
inline uint64_t PairCounts::plain_pair(int token, int other, int distance) const {
  if (distance < 0 || (distance == 0 && shapes_[other].lead < shapes_[token].lead))
    std::swap(token, other), distance = -distance;
  if (distance + shapes_[other].span > span_ || is_link(shapes_[other], distance)) return kNoPair;
  return Merge{token, other, distance}.key();
}

// A token's matches with itself overlap, and a run of them joins only every other one.
int64_t PairCounts::score(uint64_t key, int64_t count) {
  const Merge merge = Merge::from_key(key);
  return merge.left == merge.right ? (count + 1) / 2 : count;
}

inline void PairCounts::set_count(uint64_t key, int64_t count) {
  if (key == kNoPair) return;
  pairs_[key] = count;
  leaders_.push({score(key, count), key});
}

inline void PairCounts::lower_count(uint64_t key, int64_t by) {
  if (key == kNoPair) return;
  if (int64_t* count = pairs_.find(key)) *count = *count - by < floor_ ? 0 : *count - by;
}

int64_t PairCounts::sum_section(std::vector<ReportReader>& reports, size_t tokens) {
  const size_t end = neighbours_.index(int(tokens), 1 - lookahead_);
  uint64_t total = 0;
  for (ReportReader& report : reports) {
    total += report.number();
    report.entries([&](uint64_t index, uint64_t count) {
      if (index >= end) fail("a shard's report is damaged");
      neighbours_.add(index, count);
    });
  }
  return int64_t(total);
}

void PairCounts::read_links(std::vector<ReportReader>& reports) {
  PairTable changes;
  for (ReportReader& report : reports)
    report.entries([&](uint64_t key, uint64_t n) { changes[key] += ReportReader::to_signed(n); });
  for (const auto& [key, change] : changes.nonzero()) {
    const Merge merge = Merge::from_key(key);
    if (merge.key() != key || size_t(std::max(merge.left, merge.right)) >= shapes_.size())
      fail("a shard's report is damaged");
    const int64_t count = links_[key] += change;
    if (change > 0 && count >= floor_ && !learned_.count(key))
      leaders_.push({score(key, count), key});
  }
}

void PairCounts::read_census(std::vector<ReportReader> reports, int64_t span) {
  if (span < 1 || span > lookahead_) fail("a census spans from 1 to ", lookahead_, " frames");
  const bool ran_dry = span == span_ && floor_ > 0;
  span_ = int(span);
  pairs_.clear();
  links_.clear();
  leaders_ = {};

  // The totals come first, to set the floor. The last merge typically joins a few times as many
  // matches as this floor, so a second census is rare.
  std::vector<ReportReader> preview = reports;
  std::fill(instances_.begin(), instances_.end(), 0);
  for (ReportReader& report : preview) {
    for (size_t token = 0; token < shapes_.size(); ++token) {
      instances_[token] += int64_t(report.number());
      report.entries([](uint64_t, uint64_t) {});
    }
  }
  const int64_t floor = token_count() / (vocabulary_size_ * int64_t{48});
  floor_ = std::max(min_count_, ran_dry ? std::min(floor, floor_ / 4) : floor);

  // Two tokens on one root are met from either side, so their counts are gathered first.
  PairTable same_root;
  for (int token = 0; token < int(shapes_.size()); ++token) {
    sum_section(reports, shapes_.size());
    neighbours_.drain(shapes_.size(), [&](size_t index, uint64_t count) {
      const int distance = neighbours_.distance(index);
      const uint64_t key = plain_pair(token, neighbours_.token(index), distance);
      if (distance == 0 && key != kNoPair)
        same_root[key] += int64_t(count);
      else if (int64_t(count) >= floor_)
        set_count(key, int64_t(count));
    });
  }
  for (const auto& [key, count] : same_root.nonzero())
    if (count >= floor_) set_count(key, count);
  read_links(reports);
}

void PairCounts::read_changes(std::vector<ReportReader> reports) {
  struct Neighbour {
    uint64_t with_left, with_right;  // its pairs with the parents
    int64_t count;
  };
  std::vector<Neighbour> around;
  int token = int(shapes_.size() - picked_.size());
  for (const Merge merge : picked_) {
    const int64_t joins = instances_[token] = sum_section(reports, token + 1);
    instances_[merge.left] -= joins;
    instances_[merge.right] -= joins;
    around.clear();
    // Gains come first: a later join can consume a neighbour of an earlier one.
    neighbours_.drain(token + 1, [&](size_t index, uint64_t count) {
      const int other = neighbours_.token(index), distance = neighbours_.distance(index);
      if (int64_t(count) >= floor_) set_count(plain_pair(token, other, distance), int64_t(count));
      around.push_back({plain_pair(merge.left, other, distance),
                        plain_pair(merge.right, other, distance - merge.offset), int64_t(count)});
      pairs_.prefetch(around.back().with_left);
      pairs_.prefetch(around.back().with_right);
    });
    for (const auto& [with_left, with_right, count] : around) {
      lower_count(with_left, count);
      lower_count(with_right, count);
    }
    lower_count(plain_pair(merge.left, merge.right, merge.offset), joins);
    ++token;
  }
  picked_.clear();
  read_links(reports);
}

// Brings the best pair to the top of the heap, with its present score.
bool PairCounts::find_leader() {
  while (!leaders_.empty()) {
    const Candidate top = leaders_.top();
    const Merge merge = Merge::from_key(top.key);
    const int64_t* count =
        (is_link(shapes_[merge.right], merge.offset) ? links_ : pairs_).find(top.key);
    const int64_t now = count && *count >= floor_ ? score(top.key, *count) : 0;
    if (now == top.score && !learned_.count(top.key)) return true;
    leaders_.pop();
    if (now > 0 && now < top.score) leaders_.push({now, top.key});
  }
  return false;
}

int64_t PairCounts::cutoff(double share) {
  if (!(share >= 0 && share <= 1)) fail("share must be from 0 to 1");
  const int64_t best = find_leader() ? leaders_.top().score : 0;
  return std::max(min_count_, int64_t(std::ceil(double(best) * share)));
}

bool PairCounts::needs_census(double share) { return cutoff(share) < floor_; }

std::vector<Merge> PairCounts::pick(size_t limit, double share, double overlap) {
  if (!picked_.empty()) fail("the last merges have not been reported on");
  const int64_t lowest = cutoff(share);
  limit = std::min(limit, vocabulary_size_ - shapes_.size());
  std::vector<Candidate> passed_over;
  std::unordered_map<int, int64_t> claimed;  // instances of a token that picked merges may take
  const auto contested = [&](int token) {
    const auto found = claimed.find(token);
    return found != claimed.end() && double(found->second) > overlap * double(instances_[token]);
  };
  while (picked_.size() < limit && find_leader() && leaders_.top().score >= lowest) {
    const Candidate top = leaders_.top();
    leaders_.pop();
    const Merge merge = Merge::from_key(top.key);
    if (contested(merge.left) || contested(merge.right)) {
      passed_over.push_back(top);
      continue;
    }
    claimed[merge.left] += top.score;
    claimed[merge.right] += top.score;
    picked_.push_back(merge);
    adopt({merge});
  }
  for (const Candidate& candidate : passed_over) leaders_.push(candidate);
  return picked_;
}

}  // namespace motionpiece
