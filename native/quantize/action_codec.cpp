#include "quantize/action_codec.h"

#include "quantize/reader.h"

namespace motionpiece {
namespace {

// Unlike std::max, this never loses a NaN.
double larger(double a, double b) { return ((b > a) | (b != b)) ? b : a; }

}  // namespace

ActionCodec::ActionCodec(std::shared_ptr<const Quantizer> quantizer,
                         std::shared_ptr<const CellCodec> codec,
                         const std::vector<Envelope::Span>& envelope,
                         std::vector<RotationGroup> rotations)
    : quantizer_(std::move(quantizer)),
      codec_(std::move(codec)),
      envelope_(*quantizer_, envelope),
      rotations_(std::move(rotations)) {
  const Vocabulary& vocabulary = codec_->vocabulary();
  if (!(quantizer_->layout() == vocabulary.layout()))
    fail("the vocabulary was not made for this quantizer");
  if (quantizer_->gate_atom() < 0) return;
  const int gate = vocabulary.token_of_atom(quantizer_->gate_atom());
  const bool ends = quantizer_->slots().marks_end();
  const int head_ids = quantizer_->head().ids(), unmerged = ends ? kMarkers + head_ids : 0;
  for (const Merge& rule : vocabulary.rules())
    for (const int part : {rule.left, rule.right})
      if (part == gate || part < unmerged) fail("no merge may take a marker, or an id of the head");
  if (!ends) return;
  for (int marker = 0; marker < unmerged; ++marker)
    if (vocabulary.token_of_atom(marker) != marker)
      fail("the markers and the head must have the first ids");
  const int digits = head_ids ? head_ids : quantizer_->slots().first_lane_atoms();
  if (digits < 2) fail("at least one column must have digits");
  seal_.emplace(digits);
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
  const Head& head = quantizer_->head();
  std::vector<IdRange> ranges;
  for (const Head::Place place : head.places(uses)) ranges.push_back(head.tokens(place));
  return {quantizer_->order(),
          quantizer_->least_closed(uses),
          gate < 0 ? gate : codec_->vocabulary().token_of_atom(gate),
          quantizer_->far_frames(uses),
          seal_.has_value(),
          head.ids(),
          std::move(ranges)};
}

Stream ActionCodec::stream(const std::vector<ColumnUse>& uses, int64_t budget) const {
  place_rotations(uses);  // to refuse half a rotation now, and not once the row is generated
  return Stream(codec_, quantizer_->near_frames(uses), quantizer_->active_slots(uses), budget,
                grammar(uses));
}

template <typename Value, typename Use>
void ActionCodec::with_signals(const Value* given, int frames, size_t width, size_t chunk,
                               const std::vector<PlacedRotation>& rotations,
                               std::vector<double>& signals, Use use) {
  if (rotations.empty()) return use(given);
  signals.assign(given, given + frames * width);
  for (const PlacedRotation& rotation : rotations) {
    const int frame = rotation.group->to_signals(rotation.in(signals.data(), frames));
    if (frame != RotationGroup::kAllValid) throw OutOfReach(chunk, frame, rotation.places[0]);
  }
  use(signals.data());
}

void ActionCodec::finish_rows(TokenRows& rows, const Worker& worker, size_t places) const {
  const std::vector<uint8_t>& outside = worker.outside;
  std::vector<int32_t> ended;
  ended.reserve(rows.tokens.size() + worker.heads.size() + outside.size());
  int64_t begin = 0;
  auto head = worker.heads.begin();
  for (size_t row = 0; row < outside.size(); ++row, head += places) {
    const size_t first = ended.size();
    const int64_t end = rows.offsets[row + 1];
    if (begin < end && rows.tokens[begin] == kGateMarker) ended.push_back(rows.tokens[begin++]);
    ended.insert(ended.end(), head, head + places);
    ended.insert(ended.end(), rows.tokens.begin() + begin, rows.tokens.begin() + end);
    if (outside[row]) seal_->append(ended, first);
    ended.push_back(kEndMarker);
    begin = end, rows.offsets[row + 1] = int64_t(ended.size());
  }
  rows.tokens = std::move(ended);
}

template <typename Value>
TokenRows ActionCodec::encode(const Value* values, size_t chunks, int frames,
                              const std::vector<ColumnUse>& uses, size_t threads,
                              const int64_t* starts, double* errors) const {
  const std::vector<PlacedRotation> rotations = place_rotations(uses);
  const int closed = quantizer_->least_closed(uses);
  const size_t width = uses.size();
  const Envelope::OfChunks envelope(envelope_, frames, uses);
  const Head& head = quantizer_->head();
  const std::vector<Head::Place> places = head.places(uses);
  const size_t measured = errors ? width : 0;
  if (!rotations.empty()) std::fill_n(errors, measured, HUGE_VAL);  // the basis sees only signals
  return collect_rows(
      chunks, threads, workers_, [&] { return std::make_unique<Worker>(*this); },
      [&](Worker& worker, size_t first, size_t end, TokenRows& rows) {
        Quantizer::Scratch& scratch = *worker.scratch;
        const auto measure = [&](const ColumnUse& use) {
          if (use.input >= measured) return;
          const double error = quantizer_->largest_error(use.column, frames, scratch);
          errors[use.input] = larger(errors[use.input], error);
        };
        worker.outside.clear();
        worker.heads.resize((end - first) * places.size());
        int32_t* heads = worker.heads.data();
        for (size_t chunk = first; chunk < end; ++chunk) {
          poll_interrupt();
          const auto quantize = [&](const auto* seen) {
            quantizer_->quantize(seen, frames, uses, chunk, scratch, measure);
            worker.outside.push_back(seal_ && (scratch.far || !envelope.contains(seen)));
          };
          const size_t start = starts ? size_t(starts[chunk]) : chunk * frames;
          with_signals(values + start * width, frames, width, chunk, rotations, worker.signals,
                       quantize);
          for (const auto [column, shape] : places)
            *heads++ = head.token(scratch.head[column * Head::kShapes + shape]);
          worker.encoder.add_chunk(scratch.atoms, closed, rows);
        }
        worker.encoder.flush(rows);
        if (seal_) finish_rows(rows, worker, places.size());
      });
}

template <typename Value>
void ActionCodec::within_envelope(const Value* values, size_t chunks, int frames,
                                  const std::vector<ColumnUse>& uses, bool* flags) const {
  const std::vector<PlacedRotation> rotations = place_rotations(uses);
  const Envelope::OfChunks envelope(envelope_, frames, uses);
  std::vector<double> signals;
  for (size_t chunk = 0; chunk < chunks; ++chunk) {
    poll_interrupt();
    with_signals(values + chunk * frames * uses.size(), frames, uses.size(), chunk, rotations,
                 signals, [&](const auto* seen) { flags[chunk] = envelope.contains(seen); });
  }
}

void ActionCodec::decode(const RowsView& rows, const std::vector<ColumnUse>& uses, double* values,
                         RowReport* reports, size_t threads, const bool* cut_off) const {
  for_each_block(rows.rows, threads, [&](size_t, size_t first, size_t end) {
    Reader reader(*this, uses);
    for (size_t row = first; row < end; ++row) {
      Outcome outcome = reader.read(rows[row]);
      double* chunk = values + row * quantizer_->horizon() * uses.size();
      if (!reports) {
        if (outcome.rejection != Rejection::kNone) reject(row, rows[row], outcome);
        reader.restore(chunk, false);
        continue;
      }
      if (cut_off && cut_off[row] && !seal_ && !outcome.at_token)
        outcome.rejection = Rejection::kNoEnd;
      RowReport& report = reports[row] = {int64_t(outcome.rejection), int64_t(outcome.position)};
      reader.tell_progress(report);
      if (report.rejection) reader.drop_unfinished();
      report.clamped = reader.restore(chunk, true);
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
    reader.restore(decoded.data(), false);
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
                                       size_t, const int64_t*, double*) const;
template TokenRows ActionCodec::encode(const double*, size_t, int, const std::vector<ColumnUse>&,
                                       size_t, const int64_t*, double*) const;
template void ActionCodec::within_envelope(const float*, size_t, int, const std::vector<ColumnUse>&,
                                           bool*) const;
template void ActionCodec::within_envelope(const double*, size_t, int,
                                           const std::vector<ColumnUse>&, bool*) const;
template std::vector<double> ActionCodec::largest_errors(const float*, const RowsView&,
                                                         const std::vector<ColumnUse>&) const;
template std::vector<double> ActionCodec::largest_errors(const double*, const RowsView&,
                                                         const std::vector<ColumnUse>&) const;

}  // namespace motionpiece
