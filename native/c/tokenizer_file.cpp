// The counterpart of `service/motionpiece/tokenizer/formats/`, whose constants it repeats. Those
// are frozen, and a file's sample tokens would show any difference.

#include "c/tokenizer_file.h"

#include <fstream>
#include <numeric>

#include "cosine_basis/cosine_quantizer.h"
#include "cosine_basis/folded_quantizer.h"
#include "kinds/angle.h"
#include "kinds/delta.h"
#include "time_basis/time_quantizer.h"

namespace motionpiece {
namespace {

constexpr size_t kMaxBytes = 16 << 20, kMaxColumns = 4096;
constexpr double kGridPerTolerance = 0.5 * (1 - 1.0 / 1024);
constexpr SearchWeights kTimeWeights{4, 1, 16, 4, 0.8f};

template <typename Number>
std::vector<Number> numbers(const Json& list) {
  std::vector<Number> values;
  for (const Json& item : list.items())
    values.push_back(std::is_integral_v<Number> ? Number(item.whole()) : Number(item.number()));
  return values;
}

template <typename Number, size_t kCount>
std::array<Number, kCount> exactly(const Json& list) {
  const std::vector<Number> values = numbers<Number>(list);
  if (values.size() != kCount) fail("a list has ", values.size(), " numbers, not ", kCount);
  std::array<Number, kCount> fixed{};
  std::copy(values.begin(), values.end(), fixed.begin());
  return fixed;
}

// `angle` holds the period, if the kind has one.
Column read_column(const Json& stored, const std::string& kind, const Json& angle) {
  const bool from_zero = kind == "delta" || kind == "turn",
             grouped = kind == "rotation" || kind == "turn";
  Column column{};
  column.kind = from_zero ? std::make_shared<Delta>() : std::make_shared<Kind>();
  if (kind == "angle")
    column.kind = std::make_shared<Angle>(angle["period"].number(), angle["wrap_from"].number());
  else if (!from_zero && !grouped && kind != "position" && kind != "discrete")
    fail("no column is of kind ", kind);
  column.tolerance = stored["tolerance"].number();
  column.step = column.tolerance * kGridPerTolerance;
  column.reach = {stored["lowest"].number(), stored["highest"].number(),
                  from_zero || grouped ? 0 : stored["median"].number()};
  column.discrete = kind == "discrete";
  column.levels = numbers<double>(stored["levels"]);
  column.bases = numbers<int64_t>(stored["bases"]);
  if (column.silent() && !grouped) fail("a column has no digits");
  column.states_level =
      !from_zero && !column.silent() && !(column.discrete && column.levels.size() == 1);
  return column;
}

std::shared_ptr<Quantizer> time_quantizer(const std::vector<Json>& stored, int horizon, bool ends) {
  const std::array<std::string, 4> schemes = {"held", "steps", "lines", "discrete"};
  std::vector<TimeColumn> columns;
  for (const Json& own : stored) {
    const auto scheme = std::find(schemes.begin(), schemes.end(), own["scheme"].text());
    if (scheme == schemes.end()) fail("a column's scheme is unknown");
    const char* kind = own["period"].number() != 0 ? "angle"
                       : own["delta"].flag()       ? "delta"
                       : *scheme == "discrete"     ? "discrete"
                                                   : "position";
    columns.emplace_back(read_column(own, kind, own), Scheme(scheme - schemes.begin()),
                         numbers<int32_t>(own["level_prices"]),
                         numbers<int32_t>(own["change_prices"]));
  }
  return std::make_shared<TimeQuantizer>(columns, horizon, kTimeWeights, ends);
}

std::shared_ptr<Quantizer> cosine_quantizer(const std::vector<Json>& stored, int horizon,
                                            bool folded, bool ends) {
  std::vector<CosineColumn> columns;
  for (const Json& own : stored) {
    const Json& how = own["rounding"];
    const Rounding rounding{how["unit"].number(), how["dead_zone"].number(), how["margin"].number(),
                            how["new_atom"].number(), how["rounds"].whole()};
    columns.emplace_back(read_column(own, own["kind"]["name"].text(), own["kind"]),
                         own["scheme"].text() != "cosine", rounding);
    CosineColumn& column = columns.back();
    if (own.has("head")) {
      column.head = numbers<int32_t>(own["head"]);
      column.head_reach = own["head_reach"].whole();
    }
    column.states_level &= !folded && (column.held || column.head.empty());
  }
  if (!folded) return std::make_shared<CosineQuantizer>(columns, horizon, ends);
  std::vector<int64_t> bases{13, 17};
  bases.resize(20, 3);
  return std::make_shared<FoldedQuantizer>(columns, horizon, 8, bases, ends);
}

std::vector<RotationGroup> read_rotations(const Json& stored) {
  std::vector<RotationGroup> groups;
  for (const Json& own : stored.items())
    groups.emplace_back(RotationForm(own["kind"].text(), own["unit"].text() == "degrees"),
                        numbers<int64_t>(own["columns"]), own["delta"].flag(),
                        own["frame"].text() == "world", exactly<double, 4>(own["reference"]));
  return groups;
}

std::vector<int64_t> read_atom_ids(const Json& runs) {
  std::vector<int64_t> ids;
  for (const Json& run : runs.items()) {
    const auto [first, end] = exactly<int64_t, 2>(run);
    for (int64_t id = first; id < end && ids.size() <= kMaxVocabulary; ++id) ids.push_back(id);
  }
  return ids;
}

std::vector<Envelope::Span> read_envelope(const Json& stored, const Quantizer& quantizer) {
  std::vector<Envelope::Span> spans;
  if (quantizer.slots().marks_end() || stored.has("envelope")) {
    for (const Json& span : stored["envelope"].items()) {
      const auto [low, high] = exactly<double, 2>(span);
      spans.push_back({low, high});
    }
    return spans;
  }
  for (const Json& own : stored["columns"].items()) {
    const Column& column = quantizer.column(spans.size());
    const std::string kind = own.has("kind") ? own["kind"]["name"].text() : "";
    const bool moves = column.kind->starts_at_zero() || own["relative"].flag();
    spans.push_back(Envelope::estimate(column, moves, kind == "rotation" || kind == "turn"));
  }
  return spans;
}

void replay(const ActionCodec& codec, const Json& checks) {
  std::vector<int64_t> all(codec.quantizer().column_count());
  std::iota(all.begin(), all.end(), 0);
  if (checks.items().empty()) fail("it has no sample chunks");
  for (const Json& check : checks.items()) {
    std::vector<double> values;
    const std::vector<Json>& frames = check["chunk"].items();
    for (const Json& frame : frames)
      for (const double value : numbers<double>(frame)) values.push_back(value);
    if (frames.empty() || frames.size() > size_t(codec.quantizer().horizon()) ||
        values.size() != frames.size() * all.size())
      fail("a sample chunk has the wrong shape");
    try {
      const TokenRows row =
          codec.encode(values.data(), 1, int(frames.size()), codec.quantizer().use(all), 1);
      if (row.tokens == numbers<int32_t>(check["tokens"])) continue;
    } catch (const OutOfReach&) {
    }
    fail("it is damaged, or this build tokenizes differently: its sample chunks give other tokens");
  }
}

}  // namespace

TokenizerFile build_tokenizer(const Json& stored) {
  if (stored["format"].text() != "motionpiece_tokenizer") fail("it is not a tokenizer");
  const int version = stored["format_version"].whole(), horizon = stored["horizon"].whole();
  if (version < 1 || version > 3) fail("it has format version ", version, "; upgrade this library");
  const std::string layout = version == 1 ? "time" : stored["layout"].text();
  if (layout != "time" && layout != "cosine" && layout != "folded") fail("its layout is unknown");
  const std::vector<Json>& columns = stored["columns"].items();
  if (columns.empty() || columns.size() > kMaxColumns) fail("it has ", columns.size(), " columns");

  const auto quantizer = layout == "time"
                             ? time_quantizer(columns, horizon, version == 3)
                             : cosine_quantizer(columns, horizon, layout == "folded", version == 3);
  std::vector<std::array<int64_t, 3>> merges;
  for (const Json& merge : stored["merges"].items()) merges.push_back(exactly<int64_t, 3>(merge));
  const auto cells = std::make_shared<CellCodec>(
      Vocabulary(quantizer->layout(), {}, stored["lookahead"].whole(), merges,
                 version == 1 ? std::vector<int64_t>() : read_atom_ids(stored["atom_ids"])));

  TokenizerFile file{
      std::make_unique<ActionCodec>(
          quantizer, cells, read_envelope(stored, *quantizer),
          version == 1 ? std::vector<RotationGroup>() : read_rotations(stored["rotations"])),
      {},
      stored["fingerprint"].text(),
      cells->vocabulary().size(),
      layout == "folded" && !stored["one_layout"].flag()};
  for (const Json& column : columns) file.names.push_back(column["name"].text());
  return file;
}

TokenizerFile read_tokenizer(std::string_view text) {
  const Json stored = Json::parse(text);
  TokenizerFile file = build_tokenizer(stored);
  replay(*file.codec, stored["checks"]);
  return file;
}

TokenizerFile load_tokenizer(const std::string& path) try {
  std::ifstream input(path, std::ios::binary | std::ios::ate);
  if (!input || size_t(input.tellg()) > kMaxBytes)
    fail("it is not a readable file of at most 16 MiB");
  std::string text(size_t(input.tellg()), '\0');
  input.seekg(0).read(text.data(), std::streamsize(text.size()));
  return read_tokenizer(text);
} catch (const InputError& error) {
  fail(path, " cannot be loaded: ", error.what());
}

}  // namespace motionpiece
