#include "codec/encoder.h"

#include <numeric>

namespace motionpiece {

Encoder::Encoder(const Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      slots_(vocabulary.layout().slot_count()),
      planes_(highest_bit(slots_) + 1),
      folded_(vocabulary.size()),
      listed_(words_for(vocabulary.size())),
      appeared_(vocabulary.size()),
      pending_(words_for(vocabulary.rules().size())) {}

void Encoder::add_chunk(const Atoms& atoms, int least_closed, TokenRows& rows) {
  grow(added_, added_count_ + atoms.size());
  Added* added = added_.data() + added_count_;
  int last = least_closed;
  for (const auto& [frame, atom] : atoms) {
    *added++ = {uint32_t(frame), uint16_t(vocabulary_.token_of_atom(atom)), uint16_t(chunks_)};
    last = std::max(last, frame);
  }
  added_count_ += atoms.size();
  frames_ = std::max(frames_, size_t(last) + 1);
  ends_[chunks_] = uint32_t(last);
  starts_[chunks_ + 1] = starts_[chunks_] + atoms.size() + last;
  if (++chunks_ == kBatch || starts_[chunks_] > kMostAtoms) flush(rows);
}

void Encoder::make_room() {
  const size_t atoms = starts_[chunks_];  // each join leaves one fewer
  words_ = frames_ <= 64 ? 1 : words_for(frames_) + 1;
  grow(roots_, vocabulary_.size() * words_);
  grow(sites_, 2 * atoms + 1), grow(holders_, 2 * atoms + 1);
  grow(reaching_, atoms), grow(meetings_, frames_);
  grow(sorted_, 2 * atoms + 1), grow(half_sorted_, 2 * atoms + 1), grow(written_, atoms);
  open_.assign(frames_ * planes_, Chunks{});
  first_reaching_.assign(frames_, kNone);
}

// Adds one to the count of each of these chunks, or takes one away.
void Encoder::count_open(size_t frame, const Chunks& counted, bool down) {
  Chunks chunks = counted;
  Chunks* planes = &open_[frame * planes_];
  for (int plane = 0; plane < planes_; ++plane) {
    planes[plane] ^= chunks;
    chunks &= down ? planes[plane] : ~planes[plane];
  }
}

void Encoder::place_atoms() {
  const Range<Added> added{added_.data(), added_.data() + added_count_};
  const size_t words = words_;
  size_t appeared = 0, count = 0;
  for (const auto [frame, token, chunk] : added) {
    roots_[token * words + frame / 64].frames |= bit(frame);
    folded_[token] |= bit(frame);
    listed_[token / 64] |= bit(token);
  }
  for (size_t i = 0; i < listed_.size(); ++i)
    for (; listed_[i]; listed_[i] &= listed_[i] - 1) {
      const size_t token = appeared_[appeared++] = uint16_t(i * 64 + lowest_bit(listed_[i]));
      for (size_t word = 0; word < words; ++word) {
        Roots& roots = roots_[token * words + word];
        roots.first_site = uint32_t(count);
        count += count_bits(roots.frames);
      }
    }
  std::fill_n(holders_.begin(), count, Chunks{});
  for (const auto [frame, token, chunk] : added) {
    const size_t site = roots_[token * words + frame / 64].site(frame);
    holders_[site].add(chunk);
    sites_[site] = {frame, token, vocabulary_.shape(token).lead};
  }
  for (size_t site = 0; site < count; ++site) count_open(sites_[site].frame, holders_[site], false);
  appeared_count_ = appeared, site_count_ = count;
}

void Encoder::place_ends() {
  const int token = vocabulary_.end_token();
  Chunks* holders = &holders_[site_count_];
  const size_t count = frames_ - 1;
  for (size_t frame = 0; frame < count; ++frame) {
    holders[frame] = Chunks();
    sites_[site_count_ + frame] = {uint32_t(frame), uint16_t(token), uint16_t(slots_)};
    Roots& roots = roots_[token * words_ + frame / 64];
    roots.frames |= bit(frame), roots.first_site = uint32_t(site_count_ + frame / 64 * 64);
    folded_[token] |= bit(frame);
  }
  for (int chunk = 0; chunk < chunks_; ++chunk)
    if (ends_[chunk]) holders[ends_[chunk] - 1].add(chunk);
  for (size_t frame = count; frame > 1; --frame) holders[frame - 2] |= holders[frame - 1];
  site_count_ += count;
  appeared_[appeared_count_++] = uint16_t(token);
}

// Rotating the folded masks can only add false alarms, which `apply` then finds empty.
void Encoder::wake_rules(int token) {
  const uint64_t mine = folded_[token];
  for (const auto& trigger : vocabulary_.triggers(token)) {
    const uint64_t other = folded_[trigger.other];
    const unsigned turn = unsigned(trigger.distance) & 63;
    const bool meet = (other >> turn | other << (-turn & 63)) & mine;
    pending_[trigger.rule / 64] |= uint64_t{meet} << trigger.rule % 64;
  }
}

// See `Shape` for when a link is valid.
void Encoder::keep_valid_links(Chunks& matches, size_t root, int offset, uint32_t closes) {
  const size_t target = root + offset;
  for (int plane = 0; plane < planes_; ++plane) matches &= ~open_[target * planes_ + plane];
  for (size_t frame = root + 1; frame < target && matches; ++frame)
    for (uint32_t i = first_reaching_[frame]; i != kNone; i = reaching_[i].next) {
      const bool crosses = reaching_[i].touches >> (target - frame) & closes;
      matches.words &= ~(holders_[reaching_[i].site].words & -uint64_t{crosses});
    }
}

template <bool kOneWord>
void Encoder::apply(size_t rule) {
  const auto [left, right, offset] = vocabulary_.rules()[rule];
  const size_t words = kOneWord ? 1 : words_;
  Chunks* holders = holders_.data();
  Meeting *meetings = meetings_.data(), *end = meetings;

  // Most frames that both parents have are no match. Finding the others without a branch spares
  // the processor a misprediction for each.
  for (size_t word = 0; word < (kOneWord ? 1 : words - 1); ++word) {
    const Roots lefts = roots_[left * words + word], *rights = &roots_[right * words + word];
    uint64_t later = rights[0].frames >> offset;
    if (!kOneWord) later |= rights[1].frames << 1 << (63 - offset);
    for (uint64_t both = lefts.frames & later; both; both &= both - 1) {
      const size_t root = lowest_bit(both), target = root + offset;
      const size_t first = lefts.site(root),
                   second = rights[kOneWord ? 0 : target / 64].site(target);
      *end = {uint32_t(word * 64 + root), uint32_t(first), uint32_t(second)};
      end += bool(holders[first] & holders[second]);
    }
  }
  if (end == meetings) return;

  const int token = vocabulary_.token_of_rule(rule);
  const Shape shape = vocabulary_.shape(token), right_shape = vocabulary_.shape(right);
  const bool link = is_link(right_shape, offset);
  const uint16_t order = shape.closes ? uint16_t(slots_) : shape.lead;
  uint32_t site = uint32_t(site_count_);
  uint64_t folded = 0;
  for (const auto [root, first, second] : Range<Meeting>{meetings, end}) {
    Chunks matches = holders[first] & holders[second];  // the last join may have taken some
    if (link)
      keep_valid_links(matches, root, offset, right_shape.closes);
    else
      count_open(root + offset, matches, true);  // the two had one token more without E
    if (!matches) continue;
    holders[first] ^= matches, holders[second] ^= matches, holders[site] = matches;
    sites_[site] = {root, uint16_t(token), order};
    Roots& roots = roots_[token * words + root / 64];
    roots.first_site = site - count_bits(roots.frames);
    roots.frames |= bit(root), folded |= bit(root);
    if (shape.span > 1) {
      reaching_[reaching_count_] = {shape.touches, site, first_reaching_[root]};
      first_reaching_[root] = reaching_count_++;
    }
    ++site;
  }
  if (!folded) return;
  site_count_ = site, folded_[token] = folded;
  appeared_[appeared_count_++] = uint16_t(token);
  wake_rules(token);
}

// Leaves in `sorted_` the sites that some chunk still has, by frame and then by order.
void Encoder::sort_sites() {
  const Site* sites = sites_.data();
  size_t count = 0;
  for (size_t i = 0; i < site_count_; ++i) sorted_[count] = uint32_t(i), count += bool(holders_[i]);
  by_order_.assign(slots_ + 2, 0), by_frame_.assign(frames_ + 1, 0);
  const Range<uint32_t> sorted{sorted_.data(), sorted_.data() + count},
      half_sorted{half_sorted_.data(), half_sorted_.data() + count};
  for (const uint32_t i : sorted) ++by_order_[sites[i].order + 1], ++by_frame_[sites[i].frame + 1];
  for (auto* starts : {&by_order_, &by_frame_})
    std::partial_sum(starts->begin(), starts->end(), starts->begin());
  for (const uint32_t i : sorted) half_sorted_[by_order_[sites[i].order]++] = i;
  for (const uint32_t i : half_sorted) sorted_[by_frame_[sites[i].frame]++] = i;
  site_count_ = count;
}

void Encoder::write(TokenRows& rows) {
  uint16_t* next[kBatch];
  for (int chunk = 0; chunk < chunks_; ++chunk) next[chunk] = written_.data() + starts_[chunk];
  for (size_t i = 0; i < site_count_; ++i) {
    const uint16_t token = sites_[sorted_[i]].token;
    const Chunks& holders = holders_[sorted_[i]];
    for (uint64_t words = bits_of(holders.words != 0); words; words &= words - 1) {
      const int word = lowest_bit(words);
      for (uint64_t rest = holders.words[word]; rest; rest &= rest - 1)
        *next[word * 64 + lowest_bit(rest)]++ = token;
    }
  }
  for (int chunk = 0; chunk < chunks_; ++chunk) {
    rows.tokens.insert(rows.tokens.end(), written_.data() + starts_[chunk], next[chunk]);
    rows.offsets.push_back(int64_t(rows.tokens.size()));
  }
}

void Encoder::clear() {
  for (size_t word = 0; word < words_; ++word)
    for (size_t i = 0; i < appeared_count_; ++i) roots_[appeared_[i] * words_ + word].frames = 0;
  for (size_t i = 0; i < appeared_count_; ++i) folded_[appeared_[i]] = 0;
  chunks_ = 0, frames_ = added_count_ = reaching_count_ = 0;
}

void Encoder::flush(TokenRows& rows) {
  if (!chunks_) return;
  make_room();
  vectorized([&](auto) MOTIONPIECE_KERNEL {
    place_atoms();
    place_ends();
    for (size_t i = 0; i < appeared_count_; ++i) wake_rules(appeared_[i]);
    // A rule wakes only later rules, so one pass in order of rank sees them all.
    for (size_t word = 0; word < pending_.size(); ++word) {
      while (const uint64_t waiting = pending_[word]) {
        pending_[word] = waiting & (waiting - 1);
        const size_t rule = word * 64 + lowest_bit(waiting);
        words_ == 1 ? apply<true>(rule) : apply<false>(rule);
      }
    }
    sort_sites();
    write(rows);
  });
  clear();
}

}  // namespace motionpiece
