#include "codec/stream.h"

#include <limits>

namespace motionpiece {
namespace {

void unite(uint64_t* __restrict into, const uint64_t* __restrict set, size_t words) {
  for (size_t i = 0; i < words; ++i) into[i] |= set[i];
}

}  // namespace

template <typename Visit>
void Stream::for_each_missing_slot(Visit visit) const {
  for (size_t word = 0; word < placer_.words(); ++word) {
    const uint64_t missing = placer_.needed(0)[word] & ~placer_.filled(0)[word];
    for_each_bit(&missing, 1, [&](size_t index) { visit(word * 64 + index); });
  }
}

Stream::Stream(std::shared_ptr<const CellCodec> codec, int horizon,
               const std::vector<uint8_t>& active, int64_t budget, const Grammar& grammar)
    : codec_(std::move(codec)),
      placer_(codec_->vocabulary(), horizon, active, grammar),
      budget_(budget) {
  const Vocabulary& vocabulary = codec_->vocabulary();
  for (int slot = 0; slot < vocabulary.layout().slot_count(); ++slot)
    if (vocabulary.layout().slot(slot).zero == kDenseSlot) fail("a stream cannot have dense slots");
  if (budget < kNoBudget) fail("max_tokens cannot be negative");
  if (spare_tokens() < 0)
    fail("max_tokens is ", budget, ", but the shortest row may take ", budget - spare_tokens(),
         " tokens");

  const MaskTables& tables = codec_->mask_tables();
  never_.resize(tables.words());
  for (size_t id = vocabulary.size(); id < tables.words() * 64; ++id) set_bit(never_.data(), id);
  if (grammar.gate >= 0) set_bit(never_.data(), size_t(grammar.gate));
  if (grammar.ends) set_bit(never_.data(), kPadMarker);
  for (int id = kMarkers; id < kMarkers + grammar.head_ids; ++id) set_bit(never_.data(), id);
  for_each_bit(placer_.inactive(), placer_.words(), [&](size_t slot) {
    for (int offset = 0; offset < vocabulary.lookahead(); ++offset)
      unite(never_.data(), tables.filling(offset, slot), tables.words());
  });
}

int64_t Stream::spare_tokens() const {
  if (budget_ == kNoBudget) return std::numeric_limits<int64_t>::max();
  int64_t spare = budget_ - int64_t(tokens_.size()) - placer_.frames_to_close();
  spare -= placer_.grammar().ends && !placer_.ended();
  spare -= placer_.head_left();
  for_each_missing_slot([&](size_t) { --spare; });
  return spare;
}

void Stream::ban_out_of_order(uint64_t* banned) const {
  const MaskTables& tables = codec_->mask_tables();
  const size_t words = tables.words();
  uint64_t needed[kMaxVocabulary / 64];
  std::fill_n(needed, words, 0);
  for_each_missing_slot([&](size_t slot) { unite(needed, tables.filling(0, slot), words); });
  const uint64_t *behind = tables.leading_below(placer_.lowest_lead()),
                 *near = tables.leading_below(placer_.highest_lead() + 1),
                 *closing = tables.closing(0);
  for (size_t i = 0; i < words; ++i)
    banned[i] |= (behind[i] & ~needed[i]) | ~(near[i] | closing[i]);
}

void Stream::fill_mask(uint32_t* mask) const {
  const size_t size = size_t(vocabulary_size() + 31) / 32;
  if (placer_.head_left()) {
    const auto [first, last] = placer_.next_of_head();
    std::fill_n(mask, size, 0);
    std::fill(mask + first / 32, mask + last / 32 + 1, ~uint32_t{0});
    mask[first / 32] &= ~uint32_t{0} << first % 32;
    mask[last / 32] &= ~uint32_t{0} >> (31 - last % 32);
    return;
  }
  const MaskTables& tables = codec_->mask_tables();
  const size_t words = tables.words();
  uint64_t banned[kMaxVocabulary / 64];
  std::copy(never_.begin(), never_.end(), banned);

  for (int offset = 0; offset < codec_->vocabulary().lookahead(); ++offset) {
    const int frame = placer_.open_frame() + offset;
    if (frame >= placer_.horizon() || placer_.closed() >> offset & 1) {
      unite(banned, tables.touching(offset), words);
      continue;
    }
    if (frame == placer_.horizon() - 1) unite(banned, tables.closing(offset), words);
    for_each_bit(placer_.filled(frame), placer_.words(),
                 [&](size_t slot) { unite(banned, tables.filling(offset, slot), words); });
  }
  for_each_missing_slot([&](size_t slot) {
    const uint64_t *closing = tables.closing(0), *filling = tables.filling(0, slot);
    for (size_t i = 0; i < words; ++i) banned[i] |= closing[i] & ~filling[i];
  });
  if (placer_.ordered()) ban_out_of_order(banned);
  if (spare_tokens() == 0) {
    std::vector<uint64_t> useful(words);
    if (placer_.frames_to_close()) unite(useful.data(), tables.closing(0), words);
    for_each_missing_slot(
        [&](size_t slot) { unite(useful.data(), tables.filling(0, slot), words); });
    for (size_t i = 0; i < words; ++i) banned[i] |= ~useful[i];
  }
  if (placer_.grammar().ends)
    placer_.may_end() ? clear_bit(banned, kEndMarker) : set_bit(banned, kEndMarker);
  if (placer_.ended()) std::fill_n(banned, words, ~uint64_t{0});
  for (size_t i = 0; i < size; ++i) mask[i] = ~uint32_t(banned[i / 2] >> i % 2 * 32);
}

void Stream::push(int64_t token) {
  const Rejection rejection = placer_.check(token);
  if (rejection != Rejection::kNone)
    fail("position ", tokens_.size(), " (id ", token, "): ", describe(rejection));
  if (spare_tokens() == 0 && !placer_.head_left() &&
      !(placer_.grammar().ends && token == kEndMarker)) {
    bool useful = placer_.frames_to_close() && codec_->vocabulary().shape(int(token)).closes & 1;
    for_each_missing_slot([&](size_t slot) {
      useful |= test_bit(codec_->mask_tables().filling(0, slot), size_t(token));
    });
    if (!useful)
      fail("position ", tokens_.size(), " (id ", token, "): the chunk might not end within ",
           budget_, " tokens");
  }
  placer_.place(int(token), [](int, const Vocabulary::Atom&) {});
  tokens_.push_back(int32_t(token));
}

}  // namespace motionpiece
