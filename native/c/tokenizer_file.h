#pragma once

#include <string>
#include <string_view>

#include "c/json.h"
#include "quantize/action_codec.h"

namespace motionpiece {

// What tokenizer.json holds, in formats 1 to 3.
struct TokenizerFile {
  std::unique_ptr<ActionCodec> codec;
  std::vector<std::string> names;
  std::string fingerprint;
  int vocab_size;
  bool needs_columns;  // several robots share their tokens, so a row does not say whose it is
};

TokenizerFile build_tokenizer(const Json& stored);

// Both throw unless the file's sample chunks give its sample tokens.
TokenizerFile read_tokenizer(std::string_view text);
TokenizerFile load_tokenizer(const std::string& path);

}  // namespace motionpiece
