#pragma once

#include <vector>

#include "codec/vocabulary.h"

namespace motionpiece {

// Turns the atoms of one chunk after another into tokens. Not shared between threads.
//
// Each token has a bit mask of its roots, so a rule's matches are one shift and one AND. Only the
// rules of tokens that appear are tested, and those that match wait in a bit set ordered by rank.
class Encoder {
 public:
  explicit Encoder(const Vocabulary& vocabulary);

  void set_horizon(int horizon);

  // Atoms may come in any order, at most one per frame and slot. E is implied.
  void add(int frame, int atom) {
    const int token = vocabulary_.token_of_atom(atom);
    place(frame, token, vocabulary_.shape(token));
    set_bit(&roots_[token * root_words_], frame);
    folded_[token] |= bit(frame);
    appeared_[appeared_count_] = uint16_t(token);
    appeared_count_ += !listed_[token];
    listed_[token] = true;
    last_frame_ = std::max(last_frame_, frame);
  }

  // Closes the first frames even if no atom follows them.
  void close(int frames) { last_frame_ = std::max(last_frame_, frames); }

  // Appends the chunk's tokens, and is ready for the next chunk.
  void finish(std::vector<int32_t>& tokens);

 private:
  static constexpr int32_t kNone = -1;

  void place(int root, int token, const Shape& shape) {
    if (shape.closes) {
      closer_[root] = token;
    } else {
      by_lead_[root * slots_ + shape.lead] = uint16_t(token);
      set_bit(&leads_[root * lead_words_], shape.lead);
    }
  }
  void lift(int root, const Shape& shape);
  void wake_rules(int token);
  template <bool kOneWord>
  void apply(size_t rule);
  bool link_is_valid(int root, int offset, uint32_t closes) const;
  void write(std::vector<int32_t>& tokens);

  const Vocabulary& vocabulary_;
  const size_t slots_, lead_words_;
  int horizon_ = 0, last_frame_ = -1;
  size_t root_words_ = 0, appeared_count_ = 0;

  std::vector<uint64_t> roots_;     // [token][word], with a spare word so that shifts may read on
  std::vector<uint64_t> folded_;    // [token]: its root words ORed; may keep roots that are gone
  std::vector<uint64_t> pending_;   // rules that may match
  std::vector<uint16_t> woken_;     // scratch for wake_rules
  std::vector<uint16_t> appeared_;  // the tokens seen in this chunk
  std::vector<uint8_t> listed_;     // [token]: is it in appeared_?
  std::vector<int32_t> closer_;     // [root]
  std::vector<uint64_t> leads_;     // [root][word]: lead slots of the other instances
  std::vector<uint16_t> by_lead_;   // [root][lead slot]
};

}  // namespace motionpiece
