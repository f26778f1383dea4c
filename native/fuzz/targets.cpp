// The fuzz targets that make their own vocabularies. MOTIONPIECE_FUZZ names the one to run.

#include <map>
#include <string>

#include "codec/stream.h"
#include "fuzz/cases.h"
#include "fuzz/stored_targets.h"

namespace motionpiece::fuzz {
namespace {

// What was encoded decodes to the same cells, and damaged rows do no harm.
void fuzz_cells(Bytes& bytes) {
  const Layout layout = make_layout(bytes, true);
  const auto codec = make_codec(bytes, layout);
  const int horizon = 1 + bytes.below(bytes.below(4) ? 12 : 140);
  const std::vector<int32_t> cells = make_cells(bytes, layout, horizon);
  std::vector<uint8_t> active(layout.slot_count(), 1);
  std::vector<int32_t> back(cells.size());

  Row row(codec->encode(cells.data(), 1, horizon, 1).tokens);
  REQUIRE(accepts([&] { codec->decode(row.view(), horizon, {active}, back.data(), 1); }));
  REQUIRE(back == cells);

  // Chunks that are merged together get the tokens that each gets alone.
  const int chunks = bytes.below(4) == 3 ? 2 + bytes.below(10) : 0;
  const std::vector<int32_t> batch = make_cells(bytes, layout, chunks * horizon);
  std::vector<int32_t> in_turn;
  for (int n = 0; n < chunks; ++n)
    for (const int32_t token : codec->encode(&batch[n * cells.size()], 1, horizon, 1).tokens)
      in_turn.push_back(token);
  REQUIRE(codec->encode(batch.data(), chunks, horizon, 1).tokens == in_turn);

  for (int edits = 0; edits < 8 && !row.ids.empty(); ++edits) {
    row.ids[bytes.below(int(row.ids.size()))] = bytes.mostly_below(codec->vocabulary().size() + 1);
    active[bytes.below(layout.slot_count())] = bytes.below(8) != 7;
    if (bytes.below(16) == 15) row.offsets[bytes.below(2)] = bytes.mostly_below(64);
    accepts([&] { codec->decode(row.view(), horizon, {active}, back.data(), 1); });
  }
}

// The mask, `push`, `complete` and the decoder all agree, and there is no dead end.
void fuzz_stream(Bytes& bytes) {
  const Layout layout = make_layout(bytes, false);
  const auto codec = make_codec(bytes, layout);
  const int horizon = 1 + bytes.below(70), size = codec->vocabulary().size();
  std::vector<uint8_t> active;
  for (int slot = 0; slot < layout.slot_count(); ++slot) active.push_back(bytes.below(8) != 7);
  const int64_t budget = bytes.below(2) ? bytes.mostly_below(20) : Stream::kNoBudget;

  const Grammar grammar{bytes.below(2) ? Order::kAny : Order::kAsEncoded,
                        bytes.below(2) * bytes.below(4)};
  Stream stream(codec, horizon, active, budget, grammar);
  std::vector<uint32_t> mask((size + 31) / 32);
  std::vector<int32_t> cells(horizon * active.size());
  for (int steps = 0; steps < 200 && !bytes.empty(); ++steps) {
    stream.fill_mask(mask.data());
    REQUIRE(stream.complete() || std::any_of(mask.begin(), mask.end(), [](auto w) { return w; }));
    const int64_t token = bytes.mostly_below(size + 1);
    const bool allowed = token >= 0 && token < size && (mask[token / 32] >> token % 32 & 1);
    Stream branch = stream;
    REQUIRE(accepts([&] { branch.push(token); }) == allowed);
    stream = branch;
    REQUIRE(budget < 0 || int64_t(stream.tokens().size()) <= budget);
  }
  const Row row(stream.tokens());
  const bool decodes =
      accepts([&] { codec->decode(row.view(), horizon, {active}, cells.data(), 1); });
  REQUIRE((decodes && stream.settled_frames() >= grammar.least_closed) == stream.complete());
}

// Whatever loads keeps its promise: values that it encodes come back within tolerance.
void fuzz_vocabulary(Bytes& bytes) {
  if (bytes.below(4) == 3) {
    const Layout layout({bytes.mostly_below(6), 3}, {bytes.mostly_below(3), -bytes.below(4)});
    std::vector<std::array<int64_t, 2>> spatial(bytes.below(3));
    std::vector<std::array<int64_t, 3>> temporal(bytes.below(8));
    for (auto& merge : spatial) merge = {bytes.mostly_below(9), bytes.mostly_below(9)};
    for (auto& merge : temporal)
      merge = {bytes.mostly_below(12), bytes.mostly_below(12), bytes.mostly_below(33)};
    CellCodec(Vocabulary(layout, spatial, bytes.mostly_below(34), temporal)).mask_tables();
    return;
  }
  const auto quantizer = std::array{make_time_quantizer, make_cosine_quantizer,
                                    make_folded_quantizer}[bytes.below(3)](bytes);
  const Column& column = quantizer->column(0);
  const auto vocabulary = make_codec(bytes, quantizer->layout());
  const Envelope::Span span{bytes.mostly(-bytes.below(40) / 4.0),
                            bytes.mostly(bytes.below(40) / 4.0)};
  const ActionCodec codec(quantizer, vocabulary, {span});
  const auto uses = quantizer->use({0});
  std::vector<double> values(quantizer->horizon()), back(values.size());
  for (double& value : values) {
    const double share = bytes.below(2) ? bytes.below(2) : bytes.below(4096) / 4096.0;
    value = bytes.mostly(column.reach.lowest * (1 - share) + column.reach.highest * share);
  }
  try {
    const Row row(codec.encode(values.data(), 1, int(values.size()), uses, 1).tokens);
    REQUIRE(accepts([&] { codec.decode(row.view(), uses, back.data(), nullptr, 1); }));
    for (size_t t = 0; t < values.size(); ++t) back[t] -= values[t];
    column.kind->to_error(back.data(), back.size(), 1);
    // The error of an angle of a million turns or more cannot be measured by subtracting.
    const bool measurable = std::all_of(values.begin(), values.end(), [&](double value) {
      return std::abs(value) < 1e6 || column.kind->brought_near(value) == value;
    });
    for (const double error : back) REQUIRE(!measurable || std::abs(error) <= column.tolerance);
  } catch (const OutOfReach&) {
  }
  std::vector<int64_t> wild(bytes.below(40));
  for (int64_t& id : wild) id = bytes.mostly_below(vocabulary->vocabulary().size());
  RowReport report;
  const bool cut_off = bytes.below(2);
  codec.decode(Row(wild).view(), uses, back.data(), &report, 1, &cut_off);
  const bool free =
      column.kind->lap() || (!report.rejection && !wild.empty());  // an arc, or sealed
  for (const double value : back)
    REQUIRE(std::isfinite(value) && (free || (span.low <= value && value <= span.high)));
}

}  // namespace
}  // namespace motionpiece::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace motionpiece::fuzz;
  static const char* chosen = std::getenv("MOTIONPIECE_FUZZ");
  static const std::map<std::string, void (*)(Bytes&)> targets = {
      {"cells", fuzz_cells},   {"stream", fuzz_stream},   {"vocabulary", fuzz_vocabulary},
      {"loader", fuzz_loader}, {"decoder", fuzz_decoder}, {"c", fuzz_c_interface}};
  REQUIRE(chosen && targets.count(chosen));
  static const auto target = targets.at(chosen);
  Bytes bytes(data, size);
  accepts([&] { target(bytes); });
  return 0;
}
