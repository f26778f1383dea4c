#include "quantize/action_codec.h"

#include "quantize/reader.h"

namespace motionpiece {
namespace {

// Unlike std::max, this never loses a NaN.
double larger(double a, double b) { return ((b > a) | (b != b)) ? b : a; }

}  // namespace

ActionCodec::ActionCodec(std::shared_ptr<const Quantizer> quantizer,
                         std::shared_ptr<const CellCodec> codec,
                         std::vector<RotationGroup> rotations)
    : quantizer_(std::move(quantizer)), codec_(std::move(codec)), rotations_(std::move(rotations)) {
  const Vocabulary& vocabulary = codec_->vocabulary();
  if (!(quantizer_->layout() == vocabulary.layout()))
    fail("the vocabulary was not made for this quantizer");
  if (quantizer_->gate_atom() < 0) return;
  const int gate = vocabulary.token_of_atom(quantizer_->gate_atom());
  for (const Merge& rule : vocabulary.rules())
    if (rule.left == gate || rule.right == gate) fail("no merge may take the gate");
}

std::vector<ActionCodec::PlacedRotation> ActionCodec::place_rotations(
    const std::vector<ColumnUse>& uses) const {
  std::vector<PlacedRotation> placed;
  for (const RotationGroup& group : rotations_) {
    std::vector<size_t> places;
    for (const int64_t column : group.columns())
      for (const ColumnUse& use : uses)
        if (int64_t(use.column) == column) places.push_back(use.input);
    if (places.empty()) continue;
    if (places.size() != group.columns().size())
      fail("column ", group.columns()[0],
           " is part of a rotation, whose columns are used all or none");
    placed.push_back({&group, uses.size(), std::move(places)});
  }
  return placed;
}

Grammar ActionCodec::grammar(const std::vector<ColumnUse>& uses) const {
  const int gate = quantizer_->gate_atom();
  return {quantizer_->order(), quantizer_->least_closed(uses),
          gate < 0 ? gate : codec_->vocabulary().token_of_atom(gate), quantizer_->far_frames(uses)};
}

Stream ActionCodec::stream(const std::vector<ColumnUse>& uses, int64_t budget) const {
  place_rotations(uses);  // to refuse half a rotation now, and not once the row is generated
  return Stream(codec_, quantizer_->near_frames(uses), quantizer_->active_slots(uses), budget,
                grammar(uses));
}

template <typename Value>
TokenRows ActionCodec::encode(const Value* values, size_t chunks, int frames,
                              const std::vector<ColumnUse>& uses, size_t threads) const {
  const std::vector<PlacedRotation> rotations = place_rotations(uses);
  const int closed = quantizer_->least_closed(uses);
  const size_t size = frames * uses.size();
  const auto quantize = [&](Worker& worker, size_t chunk) {
    const Value* given = values + chunk * size;
    if (rotations.empty()) return quantizer_->quantize(given, frames, uses, chunk, *worker.scratch);
    worker.signals.assign(given, given + size);
    for (const PlacedRotation& rotation : rotations) {
      const int frame = rotation.group->to_signals(rotation.in(worker.signals.data(), frames));
      if (frame != RotationGroup::kAllValid) throw OutOfReach(chunk, frame, rotation.places[0]);
    }
    quantizer_->quantize(worker.signals.data(), frames, uses, chunk, *worker.scratch);
  };
  return collect_rows(
      chunks, threads, workers_, [&] { return std::make_unique<Worker>(*this); },
      [&](Worker& worker, size_t first, size_t end, TokenRows& rows) {
        for (size_t chunk = first; chunk < end; ++chunk) {
          poll_interrupt();
          quantize(worker, chunk);
          worker.encoder.add_chunk(worker.scratch->atoms, closed, rows);
        }
        worker.encoder.flush(rows);
      });
}

void ActionCodec::decode(const RowsView& rows, const std::vector<ColumnUse>& uses, double* values,
                         int64_t* outcomes, size_t threads, const bool* cut_off) const {
  for_each_block(rows.rows, threads, [&](size_t, size_t first, size_t end) {
    Reader reader(*this, uses);
    for (size_t row = first; row < end; ++row) {
      const Outcome outcome = reader.read(rows[row]);
      const bool rejected = outcome.rejection != Rejection::kNone;
      if (outcomes) {
        int64_t* out = outcomes + row * (3 + uses.size());
        out[0] = int64_t(outcome.rejection);
        out[1] = int64_t(outcome.position);
        reader.tell_progress(out + 2);
        if (rejected || (cut_off && cut_off[row])) reader.drop_unfinished();
      } else if (rejected) {
        reject(row, rows[row], outcome);
      }
      reader.restore(values + row * quantizer_->horizon() * uses.size());
    }
  });
}

template <typename Value>
std::vector<double> ActionCodec::largest_errors(const Value* values, const RowsView& rows,
                                                const std::vector<ColumnUse>& uses) const {
  const int horizon = quantizer_->horizon();
  const size_t width = uses.size(), size = horizon * width;
  const std::vector<PlacedRotation> rotations = place_rotations(uses);
  Reader reader(*this, uses);
  // A maximum for each value of a chunk lets the loops below use vector instructions.
  std::vector<double> decoded(size), errors(size), largest(size), original;
  for (size_t row = 0; row < rows.rows; ++row, values += size) {
    const Outcome outcome = reader.read(rows[row]);
    if (outcome.rejection != Rejection::kNone) reject(row, rows[row], outcome);
    reader.restore(decoded.data());
    vectorized([&](auto) MOTIONPIECE_KERNEL {
      for (size_t i = 0; i < size; ++i) errors[i] = decoded[i] - values[i];
    });
    for (const ColumnUse& use : uses)
      quantizer_->column(use.column).kind->to_error(&errors[use.input], horizon, width);
    for (const PlacedRotation& rotation : rotations) {
      original.assign(values, values + size);
      rotation.group->to_errors(rotation.in(original.data(), horizon),
                                rotation.in(decoded.data(), horizon));
      for (const size_t place : rotation.places)
        for (size_t i = place; i < size; i += width) errors[i] = decoded[i];
    }
    vectorized([&](auto) MOTIONPIECE_KERNEL {
      for (size_t i = 0; i < size; ++i) largest[i] = larger(largest[i], std::abs(errors[i]));
    });
  }
  for (size_t i = width; i < size; ++i) largest[i % width] = larger(largest[i % width], largest[i]);
  largest.resize(width);
  return largest;
}

template TokenRows ActionCodec::encode(const float*, size_t, int, const std::vector<ColumnUse>&,
                                       size_t) const;
template TokenRows ActionCodec::encode(const double*, size_t, int, const std::vector<ColumnUse>&,
                                       size_t) const;
template std::vector<double> ActionCodec::largest_errors(const float*, const RowsView&,
                                                         const std::vector<ColumnUse>&) const;
template std::vector<double> ActionCodec::largest_errors(const double*, const RowsView&,
                                                         const std::vector<ColumnUse>&) const;

}  // namespace motionpiece
