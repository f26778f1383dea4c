#include "train/surroundings.h"

namespace motionpiece {
namespace {

constexpr int kNotes = 2048, kCases = 4;

}  // namespace

void Surroundings::begin(const std::vector<Shape>& shapes, int span, int longest) {
  neighbours_.make_room(shapes.size());
  shapes_ = shapes.data();
  span_ = span;
  notes_.resize(kNotes + longest + Chunk::kWindow);
  next_note_ = notes_.data();
}

// For the notes of one walk. A note is kCases * (token * width + distance) + case.
inline int32_t* Surroundings::room() {
  if (next_note_ > notes_.data() + kNotes) add_up();
  return next_note_;
}

void Surroundings::add_up() {
  const auto counts = neighbours_.view();
  for (const int32_t *note = notes_.data(), *end = next_note_; note != end; ++note)
    ++counts[*note >> 2][*note & 3];
  next_note_ = notes_.data();
}

// Where there are no links: notes the instances from `first` on whose distance from `root` is at
// most `farthest`, sixteen at a time.
inline void Surroundings::note_plain(const Chunk& chunk, int first, int farthest, uint8_t root) {
  int32_t* out = room();
  const uint16_t width = uint16_t(kCases * neighbours_.width());
  for (int count = 16; count == 16; first += 16, out += count) {
    uint8_t distances[16];
    uint16_t tokens[16];
    std::memcpy(distances, chunk.roots + first, sizeof distances);
    std::memcpy(tokens, chunk.tokens + first, sizeof tokens);
#pragma GCC unroll 1
    for (int i = 0; i < 16; ++i)
      out[i] =
          int32_t(uint32_t{tokens[i]} * width) + uint16_t(kCases * uint8_t(distances[i] - root));
    count = chunk.run_within(first, root, farthest);
  }
  next_note_ = out;
}

// Case bit 0 says that an instance passed touches a frame that the left parent closes, and bit 1
// the same of the right parent.
inline void Surroundings::walk_back(const Chunk& chunk, int self, int farthest, const Rule& rule) {
  int32_t* out = room();
  const Shape* const shapes = shapes_;
  const uint32_t width = kCases * neighbours_.width();
  const uint16_t* token = chunk.tokens + self;
  const uint8_t *next = chunk.roots + self, *const end = chunk.roots, root = *next;
  const uint32_t left = rule.first.closes, right = rule.second.closes << rule.offset;
  for (uint32_t touched = 0; next != end;) {
    const int distance = uint8_t(root - *--next);
    if (distance > farthest) break;
    const uint32_t other = *--token;
    *out++ = int32_t(other * width) - kCases * distance + bool(touched & left) +
             2 * bool(touched & right);
    touched |= shapes[other].touches >> distance;
  }
  next_note_ = out;
}

// Walks on from the right parent's root, `offset` frames after the new instance's. The case is how
// many are blocked of the links from the left parent, the new instance and the right parent, since
// each of those is blocked if the next one is. They differ only if the roots are apart.
template <bool kApart>
inline void Surroundings::walk_on(const Chunk& chunk, int first, uint8_t root, int offset,
                                  uint32_t past_self, uint32_t past_left) {
  int32_t* out = room();
  const Shape* const shapes = shapes_;
  const uint32_t width = kCases * neighbours_.width(), too_far = span_;
  const uint16_t* token = chunk.tokens + first;
  const uint8_t *next = chunk.roots + first, *const end = chunk.roots + chunk.size;
  for (uint32_t touched = 0; next != end;) {
    const uint32_t distance = uint8_t(*next++ - root);
    if (distance >= too_far) break;
    const uint32_t other = *token++, closes = shapes[other].closes << distance;
    const uint32_t blocked = kApart
                                 ? bool(closes & touched) + bool(closes & (touched | past_self)) +
                                       bool(closes & (touched | past_left))
                                 : 3 * bool(closes & touched);
    *out++ = int32_t(other * width + kCases * (distance + offset) + blocked);
    touched |= shapes[other].touches << distance;
  }
  next_note_ = out;
}

void Surroundings::count_after(const Chunk& chunk, int self, bool closes) {
  if (closes)
    walk_on<false>(chunk, self + 1, chunk.roots[self], 0, 0, 0);
  else
    note_plain(chunk, self + 1, span_ - 1, chunk.roots[self]);
}

void Surroundings::count_join(const Chunk& chunk, int self, int beyond, const Rule& rule) {
  const int farthest = span_ - std::min<int>(rule.first.span, rule.offset + rule.second.span);
  const uint8_t root = chunk.roots[self];
  walk_back(chunk, self, farthest, rule);
  if (!rule.closes()) return note_plain(chunk, self + 1, rule.offset + span_ - 1, root);
  if (rule.offset == 0) return walk_on<false>(chunk, self + 1, root, 0, 0, 0);

  int32_t* out = room();
  uint32_t between = 0;
  for (int i = self + 1; i < beyond; ++i) {
    const Shape shape = shapes_[chunk.tokens[i]];
    const int distance = chunk.distance(self, i);
    // Its link into the right parent is not blocked, or the parents' own would have been.
    *out++ = kCases * (chunk.tokens[i] * neighbours_.width() + distance) +
             2 * bool(between >> distance & shape.closes);
    between |= shape.touches << distance;
  }
  next_note_ = out;
  between >>= rule.offset;
  walk_on<true>(chunk, beyond, uint8_t(root + rule.offset), rule.offset, between,
                between | rule.second.touches);
}

// For a neighbour that is a closer.
inline Tally Surroundings::tally(const Cases& cases, bool earlier, const Rule& rule) {
  const uint64_t one = cases[1], two = cases[2], three = cases[3];
  const uint64_t any = one + two + three, all = cases[0] + any;
  Tally tally =
      earlier ? Tally{all, one + three, two + three, any} : Tally{all, any, three, two + three};
  // One parent may block all links into the other by itself.
  if (earlier && rule.offset == 0) tally[kWithLeft] = all;
  if (earlier && rule.first.touches >> rule.offset & rule.second.closes) tally[kWithRight] = all;
  if (!rule.first.closes) tally[kWithLeft] = 0;
  if (!rule.second.closes) tally[kWithRight] = 0;
  return tally;
}

void Surroundings::write(ReportWriter& report, const Rule& rule) {
  add_up();
  for (const uint32_t index : neighbours_.take_used()) {
    const Cases& cases = neighbours_[index];
    if (rule.closes() && shapes_[neighbours_.token(index)].closes)
      report.entry(index, tally(cases, neighbours_.distance(index) < 0, rule));
    else
      report.entry(index, Tally{uint64_t{cases[0]} + cases[1] + cases[2] + cases[3]});
  }
  report.end_entries();
  neighbours_.clear();
}

}  // namespace motionpiece
