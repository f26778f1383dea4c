#pragma once

// The fuzz targets that start from the stored tokenizers under MOTIONPIECE_FUZZ_FILES. Those have
// every layout, kind and rotation form, so the fuzzer need not find the format by itself.

#include <cmath>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <set>
#include <utility>

#include "c/tokenizer_file.h"
#include "fuzz/cases.h"
#include "motionpiece.h"

namespace motionpiece::fuzz {

struct Stored {
  std::string path, text;
  TokenizerFile file;
};

inline const Stored& pick_stored(Bytes& bytes) {
  static const auto all = [] {
    const char* folder = std::getenv("MOTIONPIECE_FUZZ_FILES");
    REQUIRE(folder);
    std::set<std::filesystem::path> paths{std::filesystem::path(folder) /
                                          "version-1/tokenizer.json"};
    for (const std::string version : {"/version-2", "/version-3"})
      for (const auto& entry : std::filesystem::directory_iterator(folder + version))
        if (entry.path().extension() == ".json") paths.insert(entry.path());
    std::vector<Stored> found;
    for (const auto& path : paths) {
      std::ifstream input(path);
      std::string text{std::istreambuf_iterator<char>(input), {}};
      REQUIRE(accepts([&] { found.push_back({path, text, read_tokenizer(text)}); }));
    }
    return found;
  }();
  return all[bytes.below(int(all.size()))];
}

inline std::vector<int64_t> pick_columns(Bytes& bytes, size_t count) {
  std::vector<int64_t> columns(count);
  std::iota(columns.begin(), columns.end(), 0);
  for (int edits = bytes.below(4) ? 0 : 1 + bytes.below(6); edits > 0; --edits) {
    std::swap(columns[bytes.below(int(columns.size()))], columns.back());
    if (bytes.below(8) == 7) columns.back() = bytes.mostly_below(int(count));
    if (columns.size() > 1 && bytes.below(2)) columns.pop_back();
  }
  return columns;
}

// One of the tokens that `mask` allows, or -1 if it allows none.
inline int pick_allowed(Bytes& bytes, const std::vector<uint32_t>& mask) {
  const int size = int(mask.size()) * 32, start = bytes.below(size);
  for (int n = 0; n < size; ++n)
    if (const int token = (start + n) % size; mask[token / 32] >> token % 32 & 1) return token;
  return -1;
}

inline bool all_finite(const std::vector<double>& values) {
  return std::all_of(values.begin(), values.end(), [](double v) { return std::isfinite(v); });
}

// What the mask allows decodes, a damaged row is refused or repaired, and what encodes decodes.
// `trusted` says that a fit made the tokenizer, so that its bound must hold.
inline void exercise(Bytes& bytes, const TokenizerFile& file, bool trusted) {
  const ActionCodec& codec = *file.codec;
  const std::vector<int64_t> columns = pick_columns(bytes, file.names.size());
  const auto uses = codec.quantizer().use(columns);
  const int horizon = codec.quantizer().horizon();
  std::vector<double> values(horizon * uses.size()), back(values.size());

  Stream stream = codec.stream(uses, 60 + 4 * int64_t(uses.size()));
  std::vector<uint32_t> mask((file.vocab_size + 31) / 32);
  for (int steps = bytes.below(60); steps > 0 || !stream.complete(); --steps) {
    stream.fill_mask(mask.data());
    const int token = pick_allowed(bytes, mask);
    REQUIRE(token >= 0 || stream.complete());
    if (token < 0) break;
    REQUIRE(accepts([&] { stream.push(token); }));
  }
  Row row(stream.tokens());
  REQUIRE(accepts([&] { codec.decode(row.view(), uses, values.data(), nullptr, 1); }));
  REQUIRE(!trusted || all_finite(values));

  for (int edits = bytes.below(4); edits > 0 && !row.ids.empty(); --edits) {
    row.ids[bytes.below(int(row.ids.size()))] = bytes.mostly_below(file.vocab_size + 1);
    accepts([&] { codec.decode(row.view(), uses, back.data(), nullptr, 1); });
    RowReport report;
    const bool cut_off = bytes.below(2);
    codec.decode(row.view(), uses, back.data(), &report, 1, &cut_off);
    REQUIRE(!trusted || all_finite(back));
  }

  for (int edits = bytes.below(8); edits > 0; --edits) {
    double& value = values[bytes.below(int(values.size()))];
    value = bytes.mostly(value + std::ldexp(bytes.below(200) - 100, bytes.below(30) - 20));
  }
  try {
    const Row again(codec.encode(values.data(), 1, horizon, uses, 1).tokens);
    std::vector<double> errors;
    REQUIRE(accepts([&] { errors = codec.largest_errors(values.data(), again.view(), uses); }));
    // Sums and angles of huge values have lost the precision in which the error is measured.
    const bool measurable =
        std::all_of(values.begin(), values.end(), [](double v) { return std::abs(v) < 1e6; });
    for (size_t n = 0; trusted && measurable && n < columns.size(); ++n)
      REQUIRE(errors[n] <= codec.quantizer().column(int(columns[n])).tolerance);
  } catch (const OutOfReach&) {
  }
}

inline void fuzz_decoder(Bytes& bytes) { exercise(bytes, pick_stored(bytes).file, true); }

// Replaces one value of the JSON text, or now and then any few bytes.
inline void damage(Bytes& bytes, std::string& text) {
  static const std::vector<std::string> kValues = {"0",
                                                   "-1",
                                                   "1",
                                                   "2",
                                                   "3",
                                                   "0.5",
                                                   "127",
                                                   "1024",
                                                   "65536",
                                                   "2147483647",
                                                   "-2147483647",
                                                   "1e-9",
                                                   "1e-320",
                                                   "1e150",
                                                   "1e308",
                                                   "-1e308",
                                                   "true",
                                                   "false",
                                                   "null",
                                                   "[]",
                                                   "{}",
                                                   "\"\"",
                                                   "\"\\ud83e\"",
                                                   "\"time\"",
                                                   "\"cosine\"",
                                                   "\"folded\"",
                                                   "\"angle\"",
                                                   "\"delta\"",
                                                   "\"discrete\"",
                                                   "\"rotation\"",
                                                   "\"turn\"",
                                                   "\"position\"",
                                                   "\"6d\"",
                                                   "\"wxyz\"",
                                                   "\"lines\""};
  // Most of a file is merges and samples. Starting at a field's name gives the others their turn.
  size_t at = text.size() * size_t(bytes.below(1 << 16)) >> 16;
  if (bytes.below(4)) at = std::min(text.rfind("\":", at), at);
  if (bytes.below(16) == 15) {
    text.replace(at, bytes.below(4), bytes.below(3), char(bytes.below(256)));
    return;
  }
  for (int skipped = bytes.below(2) * bytes.below(8); skipped >= 0 && at < text.size(); --skipped)
    at = text.find_first_not_of("[ ", std::min(text.find_first_of(":,[", at), text.size()) + 1);
  const size_t end = text.find_first_of(",]}", at);
  if (end == text.npos) return;
  const int choice = bytes.below(4);
  if (choice == 0) text.erase(at, end - at + 1);
  if (choice == 1) text.replace(at, end - at, std::to_string(bytes.below(40) - 4));
  if (choice >= 2) text.replace(at, end - at, kValues[bytes.below(int(kValues.size()))]);
}

// A damaged file is refused, or is safe to use. Whoever damaged it may have made its samples fit,
// so it is also used without them.
inline void fuzz_loader(Bytes& bytes) {
  std::string text = pick_stored(bytes).text;
  for (int edits = 1 + bytes.below(3); edits > 0; --edits) damage(bytes, text);
  if (bytes.below(4) == 3) return exercise(bytes, read_tokenizer(text), false);
  exercise(bytes, build_tokenizer(Json::parse(text)), false);
}

// Any sequence of calls, with missing arguments too, gives a result or an error.
inline void fuzz_c_interface(Bytes& bytes) {
  const auto or_null = [&](auto* pointer) { return bytes.below(32) == 31 ? nullptr : pointer; };
  const Stored& stored = pick_stored(bytes);
  std::vector<const char*> names;
  for (const int64_t column : pick_columns(bytes, stored.file.names.size()))
    names.push_back(size_t(column) < stored.file.names.size() ? stored.file.names[column].c_str()
                                                              : or_null("\xff"));
  motionpiece_tokenizer* tokenizer = motionpiece_load(
      or_null(stored.path.c_str()), or_null(names.data()), bytes.below(2) * names.size());
  REQUIRE(tokenizer || *motionpiece_error());
  REQUIRE((motionpiece_fingerprint(tokenizer) != nullptr) == (tokenizer != nullptr));
  const int size = motionpiece_vocab_size(tokenizer);
  std::vector<double> chunk(motionpiece_horizon(tokenizer) * motionpiece_action_dim(tokenizer));
  motionpiece_stream* stream = motionpiece_stream_new(
      tokenizer, bytes.below(2) ? MOTIONPIECE_NO_BUDGET : int(bytes.mostly_below(60)));

  std::vector<uint32_t> mask((std::max(size, 1) + 31) / 32);
  std::vector<int32_t> row;
  for (int steps = 0; steps < 100 && !bytes.empty(); ++steps) {
    if (bytes.below(128) == 127) motionpiece_free(std::exchange(tokenizer, nullptr));
    const int may_end = motionpiece_stream_mask(stream, mask.data());
    REQUIRE((may_end >= 0) == (stream != nullptr));
    const int decoded = motionpiece_decode(tokenizer, row.data(), row.size(), chunk.data());
    REQUIRE(!tokenizer || !stream || (decoded == 0) == (may_end == 1));
    REQUIRE(all_finite(chunk));

    const int32_t token =
        bytes.below(4) ? pick_allowed(bytes, mask) : int32_t(bytes.mostly_below(size + 2));
    const bool allowed = token >= 0 && token < size && (mask[token / 32] >> token % 32 & 1);
    REQUIRE((motionpiece_stream_push(stream, token) == 0) == allowed);
    row.push_back(token);
    motionpiece_decode(or_null(tokenizer), or_null(row.data()), row.size(), or_null(chunk.data()));
    motionpiece_stream_mask(or_null(stream), or_null(mask.data()));
    motionpiece_stream_finish(or_null(tokenizer), or_null(stream), or_null(chunk.data()));
    if (!allowed) row.pop_back();
  }
  motionpiece_stream_free(stream);
  motionpiece_free(tokenizer);
}

}  // namespace motionpiece::fuzz
