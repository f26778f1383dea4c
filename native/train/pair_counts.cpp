#include "train/pair_counts.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <unordered_map>

#include "train/shard.h"

namespace motionpiece {

PairCounts::PairCounts(const Layout& layout, int64_t vocabulary_size, int64_t lookahead,
                       int64_t min_count, double share)
    : vocabulary_size_(checked_vocabulary_size(layout, vocabulary_size)),
      lookahead_(checked_lookahead(lookahead)),
      min_count_(min_count),
      share_(share),
      most_pairs_(most_pairs(vocabulary_size_)),
      shapes_(atom_shapes(layout)),
      instances_(vocabulary_size_),
      neighbours_(lookahead_),
      edges_(vocabulary_size_) {
  if (min_count < 1) fail("min_count must be at least 1, not ", min_count);
  if (!(share >= 0 && share <= 1)) fail("share must be from 0 to 1");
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

// A token's matches with itself overlap, and a run of them joins only every other one.
inline int64_t PairCounts::score(const Pair& pair) const {
  const Merge merge = Merge::from_key(pair.key);
  if (pair.valid < floor_) return 0;
  return merge.left == merge.right ? (pair.valid + 1) / 2 : pair.valid;
}

inline void PairCounts::nominate(uint32_t pair) {
  if (const int64_t now = score(pairs_[pair]); now >= bar_)
    leaders_.push({now, pairs_[pair].key, pair});
}

void PairCounts::clear_pairs() {
  bar_ = std::numeric_limits<int64_t>::max();
  pairs_.clear();
  edges_.assign(vocabulary_size_, {});
  links_.clear();
  leaders_ = {};
}

void PairCounts::keep(const Pair& pair) {
  const uint32_t index = uint32_t(pairs_.size());
  const auto [left, right, offset] = Merge::from_key(pair.key);
  const bool link = is_link(shapes_[right], offset);
  pairs_.push_back(pair);
  edges_[left].push_back({index, uint32_t(neighbours_.index(right, offset)), link});
  edges_[right].push_back({index, uint32_t(neighbours_.index(left, -offset)), link});
  if (link) links_[pair.key] = index;
  nominate(index);
}

// From the tallies around `token`, without the pairs that are too rare, too long or never valid.
void PairCounts::add_pairs(int token) {
  for (const uint32_t index : neighbours_.take_used()) {
    const Tally& tally = neighbours_[index];
    const int64_t matches = int64_t(tally[kMatches]);
    if (matches < floor_) continue;
    Merge merge{token, neighbours_.token(index), neighbours_.distance(index)};
    if (merge.offset < 0 || (merge.offset == 0 && shapes_[merge.right].lead < shapes_[token].lead))
      merge = {merge.right, token, -merge.offset};
    const bool link = is_link(shapes_[merge.right], merge.offset);
    if (merge.offset + shapes_[merge.right].span <= span_ && (!link || shapes_[merge.left].closes))
      keep({merge.key(), matches, matches - link * int64_t(tally[kWithSelf])});
  }
}

// Takes the tallies around a new token from the pairs of its parent, rooted `offset` frames later.
void PairCounts::lower_pairs(int parent, int offset, int blocked) {
  const std::vector<Edge>& edges = edges_[parent];
  if (lowered_.size() < edges.size()) lowered_.resize(edges.size());
  size_t count = 0;
  for (const Edge edge : edges) {
    lowered_[count] = edge;
    count += neighbours_.is_used(edge.neighbour + offset);
  }
  for (size_t i = 0; i < count; ++i) {
    const Edge edge = lowered_[i];
    const Tally& tally = neighbours_[edge.neighbour + offset];
    pairs_[edge.pair].matches -= int64_t(tally[kMatches]);
    pairs_[edge.pair].valid -= int64_t(tally[kMatches] - edge.link * tally[blocked]);
  }
}

void PairCounts::sum_section(std::vector<ReportReader>& reports, size_t tokens) {
  poll_interrupt();
  neighbours_.make_room(tokens);
  for (ReportReader& report : reports) {
    report.add_section([sums = neighbours_.view(), first = -ptrdiff_t(neighbours_.index(0, 0)),
                        end = neighbours_.size()](uint64_t index) -> Tally& {
      if (index >= end) fail("a shard's report is damaged");
      return sums[first + ptrdiff_t(index)];
    });
  }
}

void PairCounts::begin_census(std::vector<ReportReader>& reports, int64_t span) {
  if (span < 1 || span > lookahead_) fail("a census spans from 1 to ", lookahead_, " frames");
  const bool ran_dry = span == span_ && floor_ > 0;
  span_ = int(span);
  clear_pairs();

  std::fill(instances_.begin(), instances_.end(), 0);
  for (ReportReader& report : reports)
    for (size_t token = 0; token < shapes_.size(); ++token)
      instances_[token] += int64_t(report.number());
  // The last merge typically joins a few times as many matches as this floor, so a second census
  // is rare.
  const int64_t tokens = std::accumulate(instances_.begin(), instances_.end(), int64_t{0});
  const int64_t floor = tokens / (vocabulary_size_ * int64_t{48});
  floor_ = std::max(min_count_, ran_dry ? std::min(floor, floor_ / 4) : floor);
}

void PairCounts::read_census(std::vector<ReportReader> reports, int64_t span, int first, int end) {
  for (ReportReader& report : reports) report.outline();
  if (first <= 0) begin_census(reports, span);
  for (int token = std::max(first, 0); token < std::min(end, int(shapes_.size())); ++token) {
    sum_section(reports, shapes_.size());
    add_pairs(token);
    neighbours_.clear();
    forget_rare_pairs();
  }
}

void PairCounts::read_changes(std::vector<ReportReader> reports) {
  for (ReportReader& report : reports) report.outline();
  int token = int(shapes_.size() - picked_.size());
  for (const Merge merge : picked_) read_merge(reports, token++, merge);
  picked_.clear();

  std::vector<uint32_t> risen;
  for (ReportReader& report : reports) {
    report.entries([&](uint64_t key, uint64_t freed) {
      if (const uint64_t* found = links_.find(key)) {
        pairs_[*found].valid += int64_t(freed);
        risen.push_back(uint32_t(*found));
      }
    });
  }
  std::sort(risen.begin(), risen.end());
  risen.erase(std::unique(risen.begin(), risen.end()), risen.end());
  for (const uint32_t index : risen) nominate(index);
  forget_rare_pairs();
}

void PairCounts::read_merge(std::vector<ReportReader>& reports, int token, Merge merge) {
  int64_t joins = 0;
  for (ReportReader& report : reports) joins += int64_t(report.number());
  instances_[token] = joins;
  instances_[merge.left] -= joins;
  instances_[merge.right] -= joins;

  // Gains come first: a later join can consume a neighbour of an earlier one.
  sum_section(reports, token + 1);
  add_pairs(token);
  lower_pairs(merge.left, 0, kWithLeft);
  lower_pairs(merge.right, merge.offset, kWithRight);
  neighbours_.clear();
}

// Raises the floor until half of the room is free, so memory does not follow the square of the
// number of columns. The next round's pairs stay, or no census would ever be enough.
void PairCounts::forget_rare_pairs() {
  if (pairs_.size() < most_pairs_) return;
  const int64_t highest_floor = cutoff();
  std::vector<Pair> pairs = std::move(pairs_);
  const size_t half = most_pairs(vocabulary_size_) / 2;
  if (pairs.size() > half) {
    std::nth_element(pairs.begin(), pairs.begin() + half, pairs.end(),
                     [](const Pair& a, const Pair& b) { return a.matches > b.matches; });
    floor_ = std::max(floor_, std::min(pairs[half].matches + 1, highest_floor));
  }
  clear_pairs();
  for (const Pair& pair : pairs)
    if (pair.matches >= floor_ && !learned_.count(pair.key)) keep(pair);
  most_pairs_ = 2 * std::max(half, pairs_.size());
}

// Brings the best pair to the top of the heap, with its present score.
bool PairCounts::find_leader() {
  while (!leaders_.empty()) {
    const Candidate top = leaders_.top();
    const int64_t now = score(pairs_[top.pair]);
    if (now == top.score && !learned_.count(top.key)) return true;
    leaders_.pop();
    if (now < top.score) nominate(top.pair);
  }
  return false;
}

// The lowest score that the next round may take. All pairs that reach it are then in the heap.
int64_t PairCounts::cutoff() {
  const auto below = [&](int64_t best) {
    return std::max(min_count_, int64_t(std::ceil(double(best) * share_)));
  };
  if (find_leader() && below(leaders_.top().score) >= bar_) return below(leaders_.top().score);
  int64_t best = 0;
  for (const Pair& pair : pairs_)
    if (score(pair) > best && !learned_.count(pair.key)) best = score(pair);
  bar_ = below(best / 2);
  leaders_ = {};
  for (uint32_t pair = 0; pair < pairs_.size(); ++pair) nominate(pair);
  return below(best);
}

bool PairCounts::needs_census() { return cutoff() < floor_; }

std::vector<Merge> PairCounts::pick(size_t limit, double overlap) {
  if (!picked_.empty()) fail("the last merges have not been reported on");
  const int64_t lowest = cutoff();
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
