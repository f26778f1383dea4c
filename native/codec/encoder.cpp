#include "codec/encoder.h"

namespace motionpiece {

Encoder::Encoder(const Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      slots_(vocabulary.layout().slot_count()),
      lead_words_(words_for(slots_)),
      folded_(vocabulary.size()),
      pending_(words_for(vocabulary.rules().size())),
      woken_(vocabulary.rules().size() + 1),
      appeared_(vocabulary.size() + 1),
      listed_(vocabulary.size()) {}

void Encoder::set_horizon(int horizon) {
  if (horizon == horizon_) return;
  horizon_ = horizon;
  root_words_ = horizon <= 64 ? 1 : words_for(horizon) + 1;
  roots_.assign(vocabulary_.size() * root_words_, 0);
  closer_.assign(horizon, kNone);
  leads_.assign(horizon * lead_words_, 0);
  by_lead_.assign(horizon * slots_, 0);
}

void Encoder::finish(std::vector<int32_t>& tokens) {
  const int end_token = vocabulary_.end_token();
  for (int frame = 0; frame < last_frame_; ++frame) closer_[frame] = end_token;
  for (int frame = 0; frame < last_frame_; frame += 64) {
    const uint64_t word = last_frame_ - frame >= 64 ? ~uint64_t{0} : bit(last_frame_) - 1;
    roots_[end_token * root_words_ + frame / 64] = word;
    folded_[end_token] |= word;
  }
  appeared_[appeared_count_++] = uint16_t(end_token);
  for (size_t i = 0; i < appeared_count_; ++i) wake_rules(appeared_[i]);

  // A rule wakes only later rules, so one pass in order of rank sees them all.
  for (size_t word = 0; word < pending_.size(); ++word) {
    while (const uint64_t waiting = pending_[word]) {
      pending_[word] = waiting & (waiting - 1);
      const size_t rule = word * 64 + lowest_bit(waiting);
      last_frame_ < 64 ? apply<true>(rule) : apply<false>(rule);
    }
  }
  write(tokens);
}

// Rotating the folded masks can only add false alarms, which `apply` then finds empty.
inline void Encoder::wake_rules(int token) {
  const uint64_t* folded = folded_.data();
  const uint64_t mine = folded[token];
  uint16_t* woken = woken_.data();
  size_t count = 0;
  for (const auto& trigger : vocabulary_.triggers(token)) {
    const uint64_t other = folded[trigger.other];
    const unsigned turn = unsigned(trigger.distance) & 63;
    woken[count] = trigger.rule;
    count += ((other >> turn | other << (-turn & 63)) & mine) != 0;
  }
  for (size_t i = 0; i < count; ++i) set_bit(pending_.data(), woken[i]);
}

inline void Encoder::lift(int root, const Shape& shape) {
  if (shape.closes)
    closer_[root] = kNone;
  else
    clear_bit(&leads_[root * lead_words_], shape.lead);
}

template <bool kOneWord>
inline void Encoder::apply(size_t rule) {
  const auto [left, right, offset] = vocabulary_.rules()[rule];
  const int token = vocabulary_.token_of_rule(rule);
  const size_t stride = root_words_;
  uint64_t *left_roots = &roots_[left * stride], *right_roots = &roots_[right * stride];
  bool joined = false;

  for (size_t word = 0; word < (kOneWord ? 1 : size_t(last_frame_ / 64 + 1)); ++word) {
    uint64_t later = right_roots[word] >> offset;
    if (!kOneWord && offset) later |= right_roots[word + 1] << (64 - offset);
    for (uint64_t matches = left_roots[word] & later; matches; matches &= matches - 1) {
      const int root = int(word * 64) + lowest_bit(matches);
      if (left == right && !test_bit(left_roots, root)) continue;  // the last join took it
      const Shape& right_shape = vocabulary_.shape(right);
      if (is_link(right_shape, offset) && !link_is_valid(root, offset, right_shape.closes))
        continue;
      clear_bit(left_roots, root);
      clear_bit(right_roots, root + offset);
      set_bit(&roots_[token * stride], root);
      folded_[token] |= bit(root);
      lift(root, vocabulary_.shape(left));
      lift(root + offset, right_shape);
      place(root, token, vocabulary_.shape(token));
      joined = true;
    }
  }
  if (!joined) return;
  if (kOneWord) folded_[left] = *left_roots, folded_[right] = *right_roots;
  appeared_[appeared_count_++] = uint16_t(token);
  wake_rules(token);
}

inline bool Encoder::link_is_valid(int root, int offset, uint32_t closes) const {
  const int target = root + offset;
  for (size_t word = 0; word < lead_words_; ++word)
    if (leads_[target * lead_words_ + word]) return false;
  for (int frame = root + 1; frame < target; ++frame) {
    uint32_t touched = closer_[frame] == kNone ? 0 : vocabulary_.shape(closer_[frame]).touches;
    for_each_bit(&leads_[frame * lead_words_], lead_words_, [&](size_t lead) {
      touched |= vocabulary_.shape(by_lead_[frame * slots_ + lead]).touches;
    });
    if (touched >> (target - frame) & closes) return false;
  }
  return true;
}

void Encoder::write(std::vector<int32_t>& tokens) {
  for (int root = 0; root <= last_frame_; ++root) {
    uint64_t* leads = &leads_[root * lead_words_];
    for (size_t word = 0; word < lead_words_; ++word)
      for (; leads[word]; leads[word] &= leads[word] - 1)
        tokens.push_back(by_lead_[root * slots_ + word * 64 + lowest_bit(leads[word])]);
    if (closer_[root] != kNone) tokens.push_back(closer_[root]);
    closer_[root] = kNone;
  }
  for (size_t i = 0; i < appeared_count_; ++i) {
    const size_t token = appeared_[i];
    folded_[token] = 0;
    listed_[token] = false;
    if (last_frame_ < 64)
      roots_[token * root_words_] = 0;
    else
      std::fill_n(&roots_[token * root_words_], last_frame_ / 64 + 1, 0);
  }
  appeared_count_ = 0;
  last_frame_ = -1;
}

}  // namespace motionpiece
