#include "motionpiece.h"

#include <numeric>

#include "c/tokenizer_file.h"

struct motionpiece_tokenizer {
  motionpiece::TokenizerFile file;
  std::vector<motionpiece::ColumnUse> uses;
};

struct motionpiece_stream {
  motionpiece::Stream stream;
};

namespace {

using motionpiece::fail;

thread_local std::string last_error;

// No exception may cross into C.
template <typename Result, typename Work>
Result guarded(Result on_failure, Work work) {
  try {
    return work();
  } catch (const std::exception& error) {
    last_error = error.what();
    return on_failure;
  }
}

template <typename T>
T* given(T* pointer, const char* name) {
  if (!pointer) fail(name, " is NULL");
  return pointer;
}

std::vector<int64_t> columns_in_use(const motionpiece::TokenizerFile& file,
                                    const char* const* names, size_t count) {
  if (!count && file.needs_columns) fail("the tokenizer has several robots; name the columns");
  std::vector<int64_t> columns(count ? count : file.names.size());
  std::iota(columns.begin(), columns.end(), 0);
  for (size_t i = 0; i < count; ++i) {
    const char* name = given(given(names, "columns")[i], "a column's name");
    const auto found = std::find(file.names.begin(), file.names.end(), name);
    if (found == file.names.end()) fail("the tokenizer has no column ", name);
    columns[i] = found - file.names.begin();
  }
  return columns;
}

}  // namespace

const char* motionpiece_error(void) { return last_error.c_str(); }

motionpiece_tokenizer* motionpiece_load(const char* path, const char* const* columns,
                                        size_t count) {
  return guarded<motionpiece_tokenizer*>(nullptr, [&] {
    motionpiece::TokenizerFile file = motionpiece::load_tokenizer(given(path, "path"));
    auto uses = file.codec->quantizer().use(columns_in_use(file, columns, count));
    file.codec->stream(uses,
                       MOTIONPIECE_NO_BUDGET);  // builds the mask's tables before they are due
    return new motionpiece_tokenizer{std::move(file), std::move(uses)};
  });
}

void motionpiece_free(motionpiece_tokenizer* tokenizer) { delete tokenizer; }

int motionpiece_horizon(const motionpiece_tokenizer* tokenizer) {
  return guarded(-1,
                 [&] { return given(tokenizer, "tokenizer")->file.codec->quantizer().horizon(); });
}

int motionpiece_action_dim(const motionpiece_tokenizer* tokenizer) {
  return guarded(-1, [&] { return int(given(tokenizer, "tokenizer")->uses.size()); });
}

int motionpiece_vocab_size(const motionpiece_tokenizer* tokenizer) {
  return guarded(-1, [&] { return given(tokenizer, "tokenizer")->file.vocab_size; });
}

const char* motionpiece_fingerprint(const motionpiece_tokenizer* tokenizer) {
  return guarded<const char*>(
      nullptr, [&] { return given(tokenizer, "tokenizer")->file.fingerprint.c_str(); });
}

int motionpiece_decode(const motionpiece_tokenizer* tokenizer, const int32_t* tokens, size_t count,
                       double* chunk) {
  return guarded(-1, [&] {
    if (count) given(tokens, "tokens");
    const std::vector<int64_t> ids(tokens, tokens + count);
    const int64_t offsets[] = {0, int64_t(count)};
    given(tokenizer, "tokenizer");
    tokenizer->file.codec->decode({ids.data(), count, offsets, 1}, tokenizer->uses,
                                  given(chunk, "chunk"), nullptr, 1);
    return 0;
  });
}

motionpiece_stream* motionpiece_stream_new(const motionpiece_tokenizer* tokenizer, int max_tokens) {
  return guarded<motionpiece_stream*>(nullptr, [&] {
    given(tokenizer, "tokenizer");
    return new motionpiece_stream{tokenizer->file.codec->stream(tokenizer->uses, max_tokens)};
  });
}

void motionpiece_stream_free(motionpiece_stream* stream) { delete stream; }

int motionpiece_stream_mask(const motionpiece_stream* stream, uint32_t* words) {
  return guarded(-1, [&] {
    given(stream, "stream")->stream.fill_mask(given(words, "words"));
    return int(stream->stream.complete());
  });
}

int motionpiece_stream_push(motionpiece_stream* stream, int32_t token) {
  return guarded(-1, [&] {
    given(stream, "stream")->stream.push(token);
    return 0;
  });
}

int motionpiece_stream_finish(const motionpiece_tokenizer* tokenizer,
                              const motionpiece_stream* stream, double* chunk) {
  return guarded(-1, [&] {
    const std::vector<int32_t>& tokens = given(stream, "stream")->stream.tokens();
    const std::vector<int64_t> ids(tokens.begin(), tokens.end());
    const int64_t offsets[] = {0, int64_t(ids.size())};
    const motionpiece::ActionCodec& codec = *given(tokenizer, "tokenizer")->file.codec;
    std::vector<double> values(codec.quantizer().horizon() * tokenizer->uses.size());
    motionpiece::RowReport report;
    codec.decode({ids.data(), ids.size(), offsets, 1}, tokenizer->uses, values.data(), &report, 1);
    if (report.rejection) fail(describe(motionpiece::Rejection(report.rejection)));
    std::copy(values.begin(), values.end(), given(chunk, "chunk"));
    return 0;
  });
}
