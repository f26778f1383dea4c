#include "quantize/action_codec.h"

namespace motionpiece {

ActionCodec::ActionCodec(std::shared_ptr<const Quantizer> quantizer,
                         std::shared_ptr<const CellCodec> codec)
    : quantizer_(std::move(quantizer)), codec_(std::move(codec)) {
  if (!(quantizer_->layout() == codec_->vocabulary().layout()))
    fail("the vocabulary was not made for this quantizer");
}

void ActionCodec::decode(const RowsView& rows, const std::vector<ColumnUse>& uses, double* values,
                         int64_t* outcomes, size_t threads) const {
  const int horizon = quantizer_->horizon();
  const std::vector<uint8_t> active = quantizer_->active_slots(uses);
  for_each_block(rows.rows, threads, [&](size_t, size_t first, size_t end) {
    Placer placer(codec_->vocabulary(), horizon, active);
    std::vector<Quantizer::Statement> statements(quantizer_->column_count() * horizon);
    for (size_t row = first; row < end; ++row) {
      const auto tokens = rows[row];
      const Outcome outcome = placer.read(tokens, [&](int frame, const Vocabulary::Atom& atom) {
        quantizer_->note(frame, atom.id, statements.data());
      });
      if (outcomes) {
        outcomes[3 * row] = int64_t(outcome.rejection);
        outcomes[3 * row + 1] = int64_t(outcome.position);
        outcomes[3 * row + 2] = placer.open_frame();
      } else if (outcome.rejection != Rejection::kNone) {
        reject(row, tokens, outcome);
      }
      quantizer_->restore(statements.data(), uses, values + row * horizon * uses.size());
    }
  });
}

}  // namespace motionpiece
