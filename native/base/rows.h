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

// Gathers the rows that write(scratch, row, tokens) appends, on several threads.
template <typename Scratch, typename Make, typename Write>
TokenRows collect_rows(size_t rows, size_t threads, Pool<Scratch>& pool, Make make, Write write) {
  TokenRows result;
  result.offsets.assign(rows + 1, 0);
  std::vector<std::vector<int32_t>> blocks(blocks_for(rows));
  for_each_block(rows, threads, [&](size_t block, size_t first, size_t end) {
    std::vector<int32_t> tokens;
    tokens.reserve((end - first) * 32);
    pool.borrow(make, [&](Scratch& scratch) {
      for (size_t row = first; row < end; ++row) {
        const size_t before = tokens.size();
        write(scratch, row, tokens);
        result.offsets[row + 1] = static_cast<int64_t>(tokens.size() - before);
      }
    });
    blocks[block] = std::move(tokens);
  });
  for (size_t row = 0; row < rows; ++row) result.offsets[row + 1] += result.offsets[row];
  result.tokens.reserve(static_cast<size_t>(result.offsets.back()));
  for (const auto& block : blocks)
    result.tokens.insert(result.tokens.end(), block.begin(), block.end());
  return result;
}

}  // namespace motionpiece
