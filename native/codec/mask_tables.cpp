#include "codec/mask_tables.h"

namespace motionpiece {

MaskTables::MaskTables(const Vocabulary& vocabulary)
    : words_(words_for(vocabulary.size())),
      slots_(vocabulary.layout().slot_count()),
      touching_(vocabulary.lookahead()),
      closing_(vocabulary.lookahead()),
      filling_(vocabulary.lookahead() * slots_),
      sets_(words_),
      leading_below_((slots_ + 1) * words_) {
  const auto add = [&](uint32_t& index, int token) {
    if (!index) {
      index = uint32_t(sets_.size() / words_);
      sets_.resize(sets_.size() + words_);
    }
    set_bit(&sets_[index * words_], token);
  };
  for (int token = 0; token < vocabulary.size(); ++token) {
    const Shape& shape = vocabulary.shape(token);
    for (int offset = 0; offset < shape.span; ++offset) {
      if (shape.touches >> offset & 1) add(touching_[offset], token);
      if (shape.closes >> offset & 1) add(closing_[offset], token);
    }
    for (const auto& atom : vocabulary.atoms(token))
      add(filling_[atom.offset * slots_ + atom.slot], token);
    if (!(shape.closes & 1)) set_bit(&leading_below_[(shape.lead + 1) * words_], token);
  }
  for (size_t i = words_; i < leading_below_.size(); ++i)
    leading_below_[i] |= leading_below_[i - words_];
}

}  // namespace motionpiece
