#pragma once

#include <cstdint>
#include <vector>

#include "base/error.h"
#include "base/parallel.h"

namespace motionpiece {

// Token rows in Arrow's list layout: row i is tokens[offsets[i]..offsets[i + 1]).
struct TokenRows {
  std::vector<int32_t> tokens;
  std::vector<int64_t> offsets;
};

// The same layout over a caller's memory. Ids are 64-bit, since any integer may be passed.
struct RowsView {
  const int64_t* tokens;
  size_t token_count;
  const int64_t* offsets;
  size_t rows;

  struct Row {
    const int64_t* ids;
    size_t size;
  };

  Row operator[](size_t row) const {
    const int64_t begin = offsets[row], end = offsets[row + 1];
    if (begin < 0 || end < begin || static_cast<size_t>(end) > token_count)
      fail("offsets must not decrease and must lie within the tokens; see row ", row);
    return {tokens + begin, static_cast<size_t>(end - begin)};
  }
};

// Gathers the rows that write(scratch, first row, end row, rows) appends, on several threads.
template <typename Scratch, typename Make, typename Write>
TokenRows collect_rows(size_t rows, size_t threads, Pool<Scratch>& pool, Make make, Write write) {
  std::vector<TokenRows> blocks(blocks_for(rows));
  for_each_block(rows, threads, [&](size_t block, size_t first, size_t end) {
    TokenRows written;
    written.tokens.reserve((end - first) * 32);
    written.offsets.reserve(end - first + 1);
    written.offsets.push_back(0);
    pool.borrow(make, [&](Scratch& scratch) { write(scratch, first, end, written); });
    blocks[block] = std::move(written);
  });
  if (blocks.size() == 1) return std::move(blocks[0]);
  size_t total = 0;
  for (const TokenRows& block : blocks) total += block.tokens.size();
  TokenRows result{{}, {0}};
  result.tokens.reserve(total), result.offsets.reserve(rows + 1);
  for (const TokenRows& block : blocks) {
    for (size_t row = 1; row < block.offsets.size(); ++row)
      result.offsets.push_back(int64_t(result.tokens.size()) + block.offsets[row]);
    result.tokens.insert(result.tokens.end(), block.tokens.begin(), block.tokens.end());
  }
  return result;
}

}  // namespace motionpiece
