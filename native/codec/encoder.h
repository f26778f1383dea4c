#pragma once

#include <vector>

#include "base/rows.h"
#include "base/vectors.h"
#include "codec/atoms.h"
#include "codec/vocabulary.h"

namespace motionpiece {

// Turns the atoms of one chunk after another into rows of tokens. Not shared between threads.
//
// Chunks are merged a batch at a time. A *site* is a token on one root frame, with a bit for each
// chunk that has it there, so one AND finds a rule's matches on that frame in the whole batch. Each
// token has a bit mask of the frames of its sites. Only the rules of tokens that appear are tested,
// and those that may match wait in a bit set ordered by rank.
class Encoder {
 public:
  explicit Encoder(const Vocabulary& vocabulary);

  // Atoms may come in any order, at most one per frame and slot. E is implied. The chunk closes
  // `least_closed` frames even if no atom follows them. Its row may have to wait for `flush`.
  void add_chunk(const Atoms& atoms, int least_closed, TokenRows& rows);

  // Appends the rows that are waiting.
  void flush(TokenRows& rows);

 private:
  // A bit for each chunk of a batch.
  struct alignas(32) Chunks {
    using Words = Vector<uint64_t, 32>;

    MOTIONPIECE_INLINE Chunks operator&(const Chunks& other) const { return {words & other.words}; }
    MOTIONPIECE_INLINE Chunks operator~() const { return {~words}; }
    MOTIONPIECE_INLINE void operator&=(const Chunks& other) { words &= other.words; }
    MOTIONPIECE_INLINE void operator|=(const Chunks& other) { words |= other.words; }
    MOTIONPIECE_INLINE void operator^=(const Chunks& other) { words ^= other.words; }
    MOTIONPIECE_INLINE explicit operator bool() const {
      return words[0] | words[1] | words[2] | words[3];
    }
    MOTIONPIECE_INLINE void add(size_t chunk) { words[chunk / 64] |= bit(chunk); }

    Words words;
  };
  static constexpr int kBatch = 8 * sizeof(Chunks);
  static constexpr size_t kMostAtoms = 1 << 16;  // a batch of large chunks ends early
  static constexpr uint32_t kNone = ~uint32_t{0};

  struct Added {
    uint32_t frame;
    uint16_t token, chunk;
  };

  struct Site {
    uint32_t frame;
    uint16_t token, order;  // `order` is its place among the tokens of a frame
  };

  // 64 frames of a token. Its sites lie together, in the order of their frames.
  struct Roots {
    MOTIONPIECE_INLINE size_t site(size_t frame) const {
      return first_site + count_bits(frames & (bit(frame) - 1));
    }

    uint64_t frames;
    uint32_t first_site;
  };

  // The sites of a rule's two parents, where some chunk has both.
  struct Meeting {
    uint32_t root, left, right;
  };

  // A site whose token touches later frames, in a list for its root.
  struct Reaching {
    uint32_t touches, site, next;
  };

  void make_room();
  MOTIONPIECE_INLINE void place_atoms();
  MOTIONPIECE_INLINE void place_ends();
  MOTIONPIECE_INLINE void wake_rules(int token);
  template <bool kOneWord>
  MOTIONPIECE_INLINE void apply(size_t rule);
  MOTIONPIECE_INLINE void count_open(size_t frame, const Chunks& chunks, bool down);
  MOTIONPIECE_INLINE void keep_valid_links(Chunks& matches, size_t root, int offset,
                                           uint32_t closes);
  MOTIONPIECE_INLINE void sort_sites();
  MOTIONPIECE_INLINE void write(TokenRows& rows);
  void clear();

  const Vocabulary& vocabulary_;
  const int slots_, planes_;

  int chunks_ = 0;
  uint32_t ends_[kBatch];        // [chunk]: its number of Es
  size_t starts_[kBatch + 1]{};  // [chunk]: the atoms and Es of the chunks before it
  size_t frames_ = 0, words_ = 0, added_count_ = 0, site_count_ = 0, appeared_count_ = 0;
  uint32_t reaching_count_ = 0;

  std::vector<Added> added_;
  std::vector<Site> sites_;
  std::vector<Chunks> holders_;     // [site]: the chunks that have it
  std::vector<Roots> roots_;        // [token][word], with a spare word so that shifts may read on
  std::vector<uint64_t> folded_;    // [token]: its words of frames, ORed
  std::vector<uint64_t> listed_;    // the atoms that appear, while they are placed
  std::vector<uint16_t> appeared_;  // the tokens that have a site
  std::vector<uint64_t> pending_;   // rules that may match
  std::vector<Chunks> open_;  // [frame][plane]: a bit of each chunk's count of tokens without E
  std::vector<Meeting> meetings_;
  std::vector<Reaching> reaching_;
  std::vector<uint32_t> first_reaching_;  // [frame]
  std::vector<uint32_t> sorted_, half_sorted_, by_order_, by_frame_;
  std::vector<uint16_t> written_;
};

}  // namespace motionpiece
