#include "quantize/action_codec.h"

namespace motionpiece {
namespace {

// Unlike std::max, this never loses a NaN.
double larger(double a, double b) { return (b > a) | (b != b) ? b : a; }

}  // namespace

ActionCodec::ActionCodec(std::shared_ptr<const Quantizer> quantizer,
                         std::shared_ptr<const CellCodec> codec)
    : quantizer_(std::move(quantizer)), codec_(std::move(codec)) {
  if (!(quantizer_->layout() == codec_->vocabulary().layout()))
    fail("the vocabulary was not made for this quantizer");
}

void ActionCodec::decode(const RowsView& rows, const std::vector<ColumnUse>& uses, double* values,
                         int64_t* outcomes, size_t threads, const bool* cut_off) const {
  const int horizon = quantizer_->horizon();
  const std::vector<uint8_t> active = quantizer_->active_slots(uses);
  for_each_block(rows.rows, threads, [&](size_t, size_t first, size_t end) {
    Placer placer(codec_->vocabulary(), quantizer_->tiers(), active, quantizer_->order());
    Quantizer::Reading reading(*quantizer_);
    for (size_t row = first; row < end; ++row) {
      const auto tokens = rows[row];
      const Outcome outcome = placer.read(tokens, [&](int tier, const Vocabulary::Atom& atom) {
        quantizer_->note(tier, atom.id, reading);
      });
      const bool rejected = outcome.rejection != Rejection::kNone;
      if (outcomes) {
        int64_t* out = outcomes + row * (3 + uses.size());
        out[0] = int64_t(outcome.rejection);
        out[1] = int64_t(outcome.position);
        out[2] = placer.open_frame();
        for (const ColumnUse& use : uses)
          out[3 + use.input] = quantizer_->has_begun(use.column, reading);
        if (rejected || (cut_off && cut_off[row]))
          quantizer_->drop_unfinished(placer.open_frame(), reading);
      } else if (rejected) {
        reject(row, tokens, outcome);
      }
      quantizer_->restore(reading, uses, values + row * horizon * uses.size());
    }
  });
}

template <typename Value>
std::vector<double> ActionCodec::largest_errors(const Value* values, const RowsView& rows,
                                                const std::vector<ColumnUse>& uses) const {
  const int horizon = quantizer_->horizon();
  const size_t width = uses.size(), size = horizon * width;
  Placer placer(codec_->vocabulary(), quantizer_->tiers(), quantizer_->active_slots(uses),
                quantizer_->order());
  Quantizer::Reading reading(*quantizer_);
  // A maximum for each value of a chunk lets the loops below use vector instructions.
  std::vector<double> errors(size), largest(size);
  for (size_t row = 0; row < rows.rows; ++row, values += size) {
    const auto tokens = rows[row];
    const Outcome outcome = placer.read(tokens, [&](int tier, const Vocabulary::Atom& atom) {
      quantizer_->note(tier, atom.id, reading);
    });
    if (outcome.rejection != Rejection::kNone) reject(row, tokens, outcome);
    quantizer_->restore(reading, uses, errors.data());
    for (size_t i = 0; i < size; ++i) errors[i] -= values[i];
    for (const ColumnUse& use : uses)
      quantizer_->column(use.column).kind->to_error(&errors[use.input], horizon, width);
    for (size_t i = 0; i < size; ++i) largest[i] = larger(largest[i], std::abs(errors[i]));
  }
  for (size_t i = width; i < size; ++i) largest[i % width] = larger(largest[i % width], largest[i]);
  largest.resize(width);
  return largest;
}

template std::vector<double> ActionCodec::largest_errors(const float*, const RowsView&,
                                                         const std::vector<ColumnUse>&) const;
template std::vector<double> ActionCodec::largest_errors(const double*, const RowsView&,
                                                         const std::vector<ColumnUse>&) const;

}  // namespace motionpiece
