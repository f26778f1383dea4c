#include "train/shard.h"

#include <algorithm>
#include <limits>

namespace motionpiece {

int checked_vocabulary_size(const Layout& layout, int64_t size) {
  if (size < layout.atom_count())
    fail("vocab_size ", size, " is too small for these slots; the smallest that works is ",
         layout.atom_count());
  if (size > kMaxVocabulary) fail("vocab_size can be at most ", kMaxVocabulary, ", not ", size);
  return int(size);
}

Shard::Shard(Layout layout, int64_t vocabulary_size, int64_t lookahead)
    : layout_(std::move(layout)),
      vocabulary_size_(checked_vocabulary_size(layout_, vocabulary_size)),
      lookahead_(checked_lookahead(lookahead)),
      shapes_(atom_shapes(layout_)),
      instances_(vocabulary_size_),
      around_(lookahead_) {}

void Shard::end_chunk(int least_closed) {
  if (!homes_.empty()) fail("chunks must be added before any census or merge");
  int last = std::min(least_closed, kTrainedFrames);
  for (const Atom atom : incoming_) last = std::max<int>(last, atom.frame);
  // No token has more instances than there are frames.
  const int end_atom = layout_.end_atom();
  if (instances_[end_atom] + last + corpus_.size() >= std::numeric_limits<uint32_t>::max())
    fail("a shard holds at most ", corpus_.size(), " such chunks; use more shards");

  // A counting sort by root, which leaves a place for each E, and an insertion sort on each root.
  int next[kTrainedFrames + 2];
  std::fill_n(next, last + 2, 0);
  for (const Atom atom : incoming_) ++next[atom.frame + 1];
  const Chunk chunk = corpus_.add(int(incoming_.size()) + last);
  for (int frame = 0; frame < last; ++frame) {
    const int closer = next[frame + 1] += next[frame];
    chunk.tokens[closer] = uint16_t(end_atom);
    chunk.roots[closer] = uint8_t(frame);
    ++next[frame + 1];
  }
  instances_[end_atom] += last;
  for (const Atom atom : incoming_) {
    int place = next[atom.frame]++;
    chunk.roots[place] = uint8_t(atom.frame);
    for (; place && (chunk.tokens[place - 1] > atom.id) & (chunk.tokens[place - 1] != end_atom);
         --place)
      chunk.tokens[place] = chunk.tokens[place - 1];
    chunk.tokens[place] = atom.id;
    ++instances_[atom.id];
  }
}

void Shard::find_homes() {
  if (!homes_.empty()) return;
  for (size_t token = 0; token < shapes_.size(); ++token)
    homes_.emplace_back(instances_[token], corpus_.size());
  marks_.resize(words_for(corpus_.size()));
  std::vector<uint32_t> last_seen(shapes_.size(), ~uint32_t{0});
  std::vector<uint16_t> distinct(corpus_.longest());
  for (uint32_t index = 0; index < corpus_.size(); ++index) {
    poll_interrupt();
    const Chunk chunk = corpus_[index];
    size_t count = 0;
    for (int i = 0; i < chunk.size; ++i) {
      const uint16_t token = distinct[count] = chunk.tokens[i];
      count += std::exchange(last_seen[token], index) != index;
    }
    for (size_t i = 0; i < count; ++i) homes_[distinct[i]].add(index);
  }
}

std::vector<uint8_t> Shard::census(int64_t span, int first, int end) {
  if (first < 0) fail("no token is negative");
  if (span < 1 || span > lookahead_) fail("a census spans from 1 to ", lookahead_, " frames");
  span_ = int(span);
  find_homes();
  around_.begin(shapes_, span_, corpus_.longest());
  end = std::max(first, std::min(end, int(shapes_.size())));
  const size_t counted = first ? 0 : shapes_.size();
  ReportWriter report({counted, 0, size_t(end - first), around_.indices_for(shapes_.size())});
  for (size_t token = 0; token < counted; ++token) report.number(instances_[token]);
  for (int token = first; token < end; ++token) {
    homes_[token].list(candidates_);
    const Rule itself{{}, shapes_[token], {}};
    corpus_.visit(candidates_, [&](uint32_t, const Chunk chunk) {
      for (int from = 0; from < chunk.size; from += Chunk::kWindow) {
        for (uint32_t found = chunk.find(from, token); found; found &= found - 1)
          around_.count_after(chunk, from + lowest_bit(found), itself.closes());
      }
    });
    around_.write(report, itself);
  }
  report.end_entries();
  return report.take();
}

void Shard::check(Merge merge) const {
  const int tokens = int(shapes_.size());
  if (tokens == vocabulary_size_) fail("the vocabulary is full");
  if (merge.left < 0 || merge.left >= tokens || merge.right < 0 || merge.right >= tokens ||
      merge.offset < 0 || merge.offset > span_ - shapes_[merge.right].span ||
      (merge.offset == 0 && shapes_[merge.left].lead >= shapes_[merge.right].lead) ||
      (is_link(shapes_[merge.right], merge.offset) && !shapes_[merge.left].closes))
    fail("merge (", merge.left, ", ", merge.right, ", ", merge.offset, ") can never match");
}

std::vector<uint8_t> Shard::apply(const std::vector<Merge>& merges) {
  find_homes();
  ReportWriter report({0, 1, merges.size(), around_.indices_for(shapes_.size() + merges.size())});
  for (const Merge merge : merges) {
    check(merge);
    const Rule rule{merge, shapes_[merge.left], shapes_[merge.right]};
    shapes_.push_back(rule.first.joined(rule.second, merge.offset));
    around_.begin(shapes_, span_, corpus_.longest());
    apply_everywhere(rule);
    report.number(instances_[shapes_.size() - 1]);
    around_.write(report, rule);
  }
  for (const auto& [key, count] : freed_links_.sorted()) report.entry(key, count);
  report.end_entries();
  freed_links_.clear();
  corpus_.tidy();
  return report.take();
}

void Shard::replay(const std::vector<Merge>& merges) {
  span_ = lookahead_;
  for (const Merge merge : merges) apply({merge});
}

void Shard::apply_everywhere(const Rule& rule) {
  // Reading a parent's homes is far cheaper than visiting a chunk that lacks it.
  const Homes *few = &homes_[rule.left], *many = &homes_[rule.right];
  if (few->size() > many->size()) std::swap(few, many);
  few->list(candidates_);
  if (many != few) many->filter(candidates_, marks_.data());

  for (Homes::List* list : {&joined_, &without_left_, &without_right_})
    list->resize(candidates_.size());
  size_t joined = 0, without_left = 0, without_right = 0;
  int64_t joins = 0;
  corpus_.visit(candidates_, [&](uint32_t index, Chunk chunk) {
    const int made = apply_in_chunk(chunk, rule);
    if (!made) return;
    joins += made;
    corpus_.shorten(index, chunk.size);
    joined_[joined++] = without_left_[without_left] = without_right_[without_right] = index;
    without_left += !chunk.holds(rule.left);
    without_right += !chunk.holds(rule.right);
  });
  joined_.resize(joined), without_left_.resize(without_left), without_right_.resize(without_right);

  homes_[rule.left].remove(without_left_, marks_.data());
  if (rule.right != rule.left) homes_[rule.right].remove(without_right_, marks_.data());
  homes_.emplace_back(joined_, corpus_.size());
  instances_[shapes_.size() - 1] = joins;
  for (const int parent : {rule.left, rule.right}) instances_[parent] -= joins;
}

inline int Shard::apply_in_chunk(Chunk& chunk, const Rule& rule) {
  int joins = 0;
  for (int first = 0; first < chunk.size; first += Chunk::kWindow) {
    for (uint32_t found = chunk.find(first, rule.left); found;) {
      const int left = first + lowest_bit(found), right = find_right(chunk, left, rule);
      found &= found - 1;
      if (right < 0) continue;
      join(chunk, left, right, rule);
      ++joins;
      first = left;  // what is there now is yet to be seen
      found = chunk.find(first, rule.left);
    }
  }
  return joins;
}

// The instance that makes a valid match with `left`, or -1.
inline int Shard::find_right(const Chunk& chunk, int left, const Rule& rule) const {
  if (rule.offset == 0 && rule.first.closes) {
    for (int i = left - 1; i >= 0 && chunk.distance(i, left) == 0; --i)
      if (chunk.tokens[i] == rule.right) return i;
    return -1;
  }
  if (!chunk.may_follow(left, rule.right, rule.offset)) return -1;
  const uint32_t linked = rule.offset ? rule.second.closes << rule.offset : 0;
  for (int i = left + 1; i < chunk.size; ++i) {
    const int distance = chunk.distance(left, i);
    if (distance > rule.offset) break;
    if ((chunk.tokens[i] == rule.right) & (distance == rule.offset)) return i;
    if (shapes_[chunk.tokens[i]].touches << distance & linked) break;
  }
  return -1;
}

inline void Shard::join(Chunk& chunk, int left, int right, const Rule& rule) {
  // The new instance takes the place of a closer on its root, so that closers stay last.
  int self = left, gone = right;
  if (rule.offset == 0 && rule.second.closes) std::swap(self, gone);
  chunk.remove(gone);
  self -= gone < self;
  chunk.tokens[self] = uint16_t(shapes_.size() - 1);

  around_.count_join(chunk, self, gone, rule);
  if (rule.offset && gone > self + 1) count_freed_links(chunk, self, gone, rule);
}

// The right parent's atoms now hang from an earlier root, so they no longer block the links that
// start between the parents.
void Shard::count_freed_links(const Chunk& chunk, int self, int after_right, const Rule& rule) {
  for (int closer = after_right; closer < chunk.size; ++closer) {
    const int past_right = chunk.distance(self, closer) - rule.offset;
    if (past_right >= rule.second.span) break;
    const Shape& shape = shapes_[chunk.tokens[closer]];
    if (!(rule.second.touches >> past_right & shape.closes)) continue;
    for (int i = closer - 1; i > self; --i) {
      const int distance = chunk.distance(i, closer);
      if (distance > span_ - shape.span) break;
      const Shape& other = shapes_[chunk.tokens[i]];
      if (i < after_right && other.closes)
        ++freed_links_[Merge{chunk.tokens[i], chunk.tokens[closer], distance}.key()];
      if (other.touches >> distance & shape.closes) break;
    }
  }
}

std::vector<int64_t> Shard::length_counts(size_t first, size_t end) const {
  std::vector<int64_t> counts;
  for (size_t index = first; index < std::min(end, corpus_.size()); ++index) {
    const size_t size = corpus_[index].size;
    if (size >= counts.size()) counts.resize(size + 1);
    ++counts[size];
  }
  return counts;
}

}  // namespace motionpiece
