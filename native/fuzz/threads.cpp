// Every threaded path at once, for ThreadSanitizer: shards side by side, then one codec shared by
// callers that each use several threads.

#include <random>
#include <thread>

#include "codec/stream.h"
#include "fuzz/cases.h"
#include "train/pair_counts.h"
#include "train/shard.h"

using namespace motionpiece;

namespace {

constexpr int kHorizon = 16, kChunks = 600, kCallers = 3, kVocabulary = 200, kLookahead = 8;

template <typename Work>
void side_by_side(Work work) {
  std::vector<std::thread> threads;
  for (int index = 0; index < kCallers; ++index) threads.emplace_back(work, index);
  for (auto& thread : threads) thread.join();
}

std::shared_ptr<CellCodec> train(const Quantizer& quantizer, const std::vector<double>& values) {
  std::vector<std::unique_ptr<Shard>> shards(kCallers);
  std::vector<std::vector<uint8_t>> reports(kCallers);
  const auto readers = [&] {
    std::vector<ReportReader> all;
    for (const auto& report : reports) all.emplace_back(report.data(), report.size());
    return all;
  };
  side_by_side([&](int index) {
    auto& shard = shards[index] =
        std::make_unique<Shard>(quantizer.layout(), kVocabulary, kLookahead);
    const auto scratch = quantizer.make_scratch();
    for (int chunk = index; chunk < kChunks; chunk += kCallers) {
      quantizer.quantize(&values[chunk * kHorizon], kHorizon, quantizer.use({0}), chunk, *scratch);
      shard->begin_chunk();
      for (const auto& [frame, atom] : scratch->atoms) shard->add_atom(frame, atom);
      shard->end_chunk();
    }
    reports[index] = shard->census(kLookahead);
  });
  PairCounts counts(quantizer.layout(), kVocabulary, kLookahead, 2, 0.8);
  counts.read_census(readers(), kLookahead);
  std::vector<std::array<int64_t, 3>> merges;
  for (std::vector<Merge> picked; !(picked = counts.pick(8, 0.1)).empty();) {
    side_by_side([&](int index) { reports[index] = shards[index]->apply(picked); });
    counts.read_changes(readers());
    for (const Merge merge : picked) merges.push_back({merge.left, merge.right, merge.offset});
  }
  REQUIRE(!merges.empty());
  return std::make_shared<CellCodec>(Vocabulary(quantizer.layout(), {}, kLookahead, merges));
}

}  // namespace

int main() {
  const Column column{
      std::make_shared<Kind>(), 0.1, 0.049, {-20, 20, 0}, false, true, {0}, {9, 9, 9, 9}};
  const TimeColumn timed(column, Scheme::kLines, {0},
                         std::vector<int32_t>(2 * kPricedChanges + 1, 8));
  const auto quantizer = std::make_shared<TimeQuantizer>(std::vector{timed}, kHorizon,
                                                         SearchWeights{4, 1, 16, 4, 0.8f}, false);
  std::mt19937 random(1);
  std::vector<double> values(kChunks * kHorizon);
  for (double& value : values) value = double(random() % 40) / 100;

  const auto cells = train(*quantizer, values);
  const ActionCodec actions(quantizer, cells, {{-1, 1}});
  const auto uses = quantizer->use({0});
  const auto active = quantizer->active_slots(uses);
  side_by_side([&](int) {
    const TokenRows rows = actions.encode(values.data(), kChunks, kHorizon, uses, 3);
    const std::vector<int64_t> ids(rows.tokens.begin(), rows.tokens.end());
    const RowsView view{ids.data(), ids.size(), rows.offsets.data(), kChunks};
    std::vector<double> back(values.size());
    actions.decode(view, uses, back.data(), nullptr, 3);
    for (size_t i = 0; i < back.size(); ++i) REQUIRE(std::abs(back[i] - values[i]) <= 0.1);

    std::vector<int32_t> grid(values.size() * active.size());
    cells->decode(view, kHorizon, {active}, grid.data(), 3);
    REQUIRE(cells->encode(grid.data(), kChunks, kHorizon, 3).tokens == rows.tokens);
    REQUIRE(!fuzz::accepts([&] { cells->decode(view, 1, {active}, grid.data(), 3); }));

    uint32_t mask[(kVocabulary + 31) / 32];
    Stream(cells, kHorizon, active, Stream::kNoBudget).fill_mask(mask);
  });
  std::puts("threads: done");
}
