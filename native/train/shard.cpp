#include "train/shard.h"

#include <algorithm>
#include <limits>

namespace motionpiece {
namespace {

constexpr size_t kSlabInstances = size_t{1} << 18;
constexpr size_t kPrefetchAhead = 8;

// Visits chunks[i] for each listed i, asking for their memory early.
template <typename Chunks, typename Visit>
void visit_chunks(Chunks& chunks, const std::vector<uint32_t>& list, Visit visit) {
  for (size_t i = 0; i < list.size(); ++i) {
    if (i + 2 * kPrefetchAhead < list.size())
      __builtin_prefetch(&chunks[list[i + 2 * kPrefetchAhead]]);
    if (i + kPrefetchAhead < list.size()) {
      const char* items = reinterpret_cast<const char*>(chunks[list[i + kPrefetchAhead]].items);
      __builtin_prefetch(items);
      __builtin_prefetch(items + 64);
    }
    visit(list[i], chunks[list[i]]);
  }
}

}  // namespace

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
      homes_(vocabulary_size_),
      instances_(vocabulary_size_),
      neighbours_(vocabulary_size_, lookahead_) {}

Shard::Instance* Shard::allocate(size_t count) {
  if (slabs_.empty() || slabs_.back().size() + count > slabs_.back().capacity())
    slabs_.emplace_back().reserve(std::max(count + 64, kSlabInstances));
  auto& slab = slabs_.back();
  slab.resize(slab.size() + count);
  return slab.data() + slab.size() - count;
}

void Shard::end_chunk(int least_closed) {
  if (int(shapes_.size()) > layout_.atom_count()) fail("chunks must be added before any merge");
  if (chunks_.size() == std::numeric_limits<uint32_t>::max())
    fail("a shard holds at most ", chunks_.size(), " chunks; use more shards");
  int last = least_closed;
  for (const Instance& atom : incoming_) last = std::max<int>(last, atom.root);
  for (int frame = 0; frame < last; ++frame) add_atom(frame, layout_.end_atom());

  // A counting sort by root. It is stable, which leaves each E last.
  int next[kTrainedFrames + 1];
  std::fill_n(next, last + 2, 0);
  for (const Instance& atom : incoming_) ++next[atom.root + 1];
  for (int frame = 0; frame < last; ++frame) next[frame + 1] += next[frame];
  const Chunk chunk{allocate(incoming_.size()), int(incoming_.size())};
  const uint32_t index = uint32_t(chunks_.size());
  for (const Instance& atom : incoming_) {
    chunk.items[next[atom.root]++] = atom;
    ++instances_[atom.token];
    auto& homes = homes_[atom.token];
    if (homes.empty() || homes.back() != index) homes.push_back(index);
  }
  chunks_.push_back(chunk);
}

void Shard::set_span(int span) {
  span_ = span;
  for (const Chunk& chunk : chunks_)
    for (int i = 0; i < chunk.size; ++i)
      if (shapes_[chunk.items[i].token].closes) chunk.items[i].reach = find_reach(chunk, i) & 31;
}

std::vector<uint8_t> Shard::census(int64_t span) {
  if (span < 1 || span > lookahead_) fail("a census spans from 1 to ", lookahead_, " frames");
  set_span(int(span));
  ReportWriter report;
  for (int token = 0; token < int(shapes_.size()); ++token) {
    homes_[token].shrink_to_fit();
    visit_chunks(chunks_, homes_[token], [&](uint32_t, const Chunk& chunk) {
      const Instance *begin = chunk.items, *end = begin + chunk.size;
      for (const Instance* self = begin; self != end; ++self) {
        if (self->token != token) continue;
        const int root = self->root;
        // Each pair is met once, from the instance that is stored first.
        for (const Instance* other = self + 1; other != end && other->root < root + span_; ++other)
          neighbours_.add(neighbours_.index(other->token, other->root - root), 1);
      }
    });
    write_neighbours(report, instances_[token]);
  }
  for (const Chunk& chunk : chunks_)
    for (int i = 0; i < chunk.size; ++i)
      if (chunk.items[i].reach) count_links_into(chunk, i, 0, +1);
  write_links(report);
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
  ReportWriter report;
  for (const Merge merge : merges) {
    check(merge);
    const int token = int(shapes_.size());
    shapes_.push_back(shapes_[merge.left].joined(shapes_[merge.right], merge.offset));
    visit_chunks(chunks_, candidates(merge), [&](uint32_t index, Chunk& chunk) {
      if (const int64_t joins = apply_in_chunk(chunk, merge, token)) {
        instances_[token] += joins;
        homes_[token].push_back(index);
      }
    });
    homes_[token].shrink_to_fit();
    for (const int parent : {merge.left, merge.right}) instances_[parent] -= instances_[token];
    for (const int parent : {merge.left, merge.right}) forget_stale_chunks(parent);
    write_neighbours(report, instances_[token]);
  }
  write_links(report);
  return report.take();
}

void Shard::replay(const std::vector<Merge>& merges) {
  if (span_ != lookahead_) set_span(lookahead_);
  for (const Merge merge : merges) apply({merge});
}

// Chunks that may hold both parents. Reading a list is far cheaper than visiting a chunk, so the
// two lists are intersected unless one is much the longer.
const std::vector<uint32_t>& Shard::candidates(Merge merge) {
  const auto *few = &homes_[merge.left], *many = &homes_[merge.right];
  if (few->size() > many->size()) std::swap(few, many);
  if (few == many || many->size() > 32 * few->size()) return *few;
  marks_.resize(words_for(chunks_.size()));
  for (const uint32_t index : *few) set_bit(marks_.data(), index);
  candidates_.resize(few->size() + 1);
  size_t count = 0;
  for (const uint32_t index : *many) {
    candidates_[count] = index;
    count += test_bit(marks_.data(), index);
  }
  candidates_.resize(count);
  for (const uint32_t index : *few) marks_[index / 64] = 0;
  return candidates_;
}

void Shard::forget_stale_chunks(int token) {
  if (int64_t(homes_[token].size()) <= instances_[token] * 3 / 2) return;
  std::vector<uint32_t> kept;
  visit_chunks(chunks_, homes_[token], [&](uint32_t index, const Chunk& chunk) {
    bool found = false;
    for (int i = 0; i < chunk.size; ++i) found |= chunk.items[i].token == token;
    if (found) kept.push_back(index);
  });
  homes_[token].assign(kept.begin(), kept.end());
  homes_[token].shrink_to_fit();
}

int64_t Shard::apply_in_chunk(Chunk& chunk, Merge merge, int token) {
  const bool link = is_link(shapes_[merge.right], merge.offset);
  const Instance* items = chunk.items;
  int64_t joins = 0;
  for (int left = 0; left < chunk.size; ++left) {
    if (items[left].token != merge.left) continue;
    const int target = items[left].root + merge.offset;
    int right = left;
    while (right > 0 && items[right - 1].root == target) --right;
    for (; right < chunk.size && items[right].root <= target; ++right) {
      if (items[right].token != merge.right || items[right].root != target) continue;
      if (!link || merge.offset <= items[right].reach) {
        join(chunk, left--, right, merge, token);  // what is at `left` now is yet to be seen
        ++joins;
      }
      break;
    }
  }
  return joins;
}

void Shard::join(Chunk& chunk, int left, int right, Merge merge, int token) {
  count_neighbours(chunk, left, right, merge);
  Instance* items = chunk.items;
  const int right_root = items[right].root;

  // The new instance takes the place of a closer on its root, so that closers stay last.
  int kept = left, gone = right;
  if (merge.offset == 0 && shapes_[merge.right].closes) std::swap(kept, gone);
  const auto count_links = [&](int index, int sign) {
    if (!shapes_[items[index].token].closes) return;
    count_links_into(chunk, index, 0, sign);
    count_links_from(chunk, index, sign);
  };
  count_links(gone, -1);
  std::copy(items + gone + 1, items + chunk.size--, items + gone);
  kept -= gone < kept;
  count_links(kept, -1);
  items[kept].token = uint16_t(token);
  if (shapes_[token].closes) items[kept].reach = find_reach(chunk, kept) & 31;
  count_links(kept, +1);

  // The right parent's atoms now hang from an earlier root, so they block fewer links.
  if (merge.offset == 0) return;
  const int end_root = right_root + shapes_[merge.right].span;
  for (int i = gone; i < chunk.size && items[i].root < end_root; ++i) {
    if (!shapes_[items[i].token].closes) continue;
    const int before = items[i].reach;
    items[i].reach = find_reach(chunk, i) & 31;
    if (items[i].reach > before) count_links_into(chunk, i, before, +1);
  }
}

void Shard::count_neighbours(const Chunk& chunk, int left, int right, Merge merge) {
  const Instance* items = chunk.items;
  const int root = items[left].root;
  const int shorter =
      std::min<int>(shapes_[merge.left].span, merge.offset + shapes_[merge.right].span);
  const int first_root = root + shorter - span_, last_root = root + merge.offset + span_ - 1;
  const auto count = [&](int i) {
    if (i != right) neighbours_.add(neighbours_.index(items[i].token, items[i].root - root), 1);
  };
  for (int i = left - 1; i >= 0 && items[i].root >= first_root; --i) count(i);
  for (int i = left + 1; i < chunk.size && items[i].root <= last_root; ++i) count(i);
}

int Shard::find_reach(const Chunk& chunk, int closer) const {
  const Shape& shape = shapes_[chunk.items[closer].token];
  const int root = chunk.items[closer].root, limit = std::max(0, span_ - shape.span);
  for (int i = closer - 1; i >= 0; --i) {
    const int distance = root - chunk.items[i].root;
    if (distance >= limit) break;
    if (shapes_[chunk.items[i].token].touches >> distance & shape.closes) return distance;
  }
  return limit;
}

// The valid links that take `closer` at an offset above `beyond`.
void Shard::count_links_into(const Chunk& chunk, int closer, int beyond, int sign) {
  const Instance right = chunk.items[closer];
  for (int i = closer - 1; i >= 0; --i) {
    const Instance left = chunk.items[i];
    const int offset = right.root - left.root;
    if (offset > right.reach) break;
    if (offset > beyond && shapes_[left.token].closes)
      links_[Merge{left.token, right.token, offset}.key()] += sign;
  }
}

void Shard::count_links_from(const Chunk& chunk, int closer, int sign) {
  const Instance left = chunk.items[closer];
  for (int i = closer + 1; i < chunk.size; ++i) {
    const Instance right = chunk.items[i];
    const int offset = right.root - left.root;
    if (offset >= span_) break;
    if (offset <= right.reach) links_[Merge{left.token, right.token, offset}.key()] += sign;
  }
}

void Shard::write_neighbours(ReportWriter& report, int64_t total) {
  report.number(uint64_t(total));
  neighbours_.drain(shapes_.size(), [&](size_t index, uint64_t n) { report.entry(index, n); });
  report.end_entries();
}

void Shard::write_links(ReportWriter& report) {
  auto changes = links_.nonzero();
  links_.clear();
  std::sort(changes.begin(), changes.end(), [](auto& a, auto& b) { return a.key < b.key; });
  for (const auto& change : changes) report.signed_entry(change.key, change.count);
  report.end_entries();
}

std::vector<int64_t> Shard::length_counts() const {
  std::vector<int64_t> counts;
  for (const Chunk& chunk : chunks_) {
    if (size_t(chunk.size) >= counts.size()) counts.resize(chunk.size + 1);
    ++counts[chunk.size];
  }
  return counts;
}

}  // namespace motionpiece
