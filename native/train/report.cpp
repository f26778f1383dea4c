#include "train/report.h"

#include <utility>

#include "base/interrupt.h"
#include "codec/layout.h"
#include "train/neighbours.h"
#include "train/pair_table.h"

namespace motionpiece {

std::vector<uint8_t> add_reports(std::vector<ReportReader> reports) {
  if (reports.empty()) fail("there are no reports to add");
  const Outline outline = reports[0].outline();
  for (size_t i = 1; i < reports.size(); ++i)
    if (reports[i].outline() != outline) fail("the shards' reports are of different rounds");
  const auto [first_numbers, numbers_each, sections, indices] = outline;
  if (indices > uint64_t{kMaxVocabulary} * 3 * kMaxLookahead) fail("a shard's report is damaged");

  ReportWriter sum(outline);
  const auto add_numbers = [&](uint64_t count) {
    while (count--) {
      uint64_t total = 0;
      for (ReportReader& report : reports) total += report.number();
      sum.number(total);
    }
  };
  add_numbers(first_numbers);
  // Kept between calls: clearing new memory for it would take longer than most rounds' sums.
  thread_local Neighbours<Tally> kept(1);
  Neighbours<Tally> tallies = std::exchange(kept, Neighbours<Tally>(1));
  tallies.make_room(indices);
  for (uint64_t section = 0; section < sections; ++section) {
    poll_interrupt();
    add_numbers(numbers_each);
    for (ReportReader& report : reports)
      report.add_section([sums = tallies.view(), end = tallies.size()](uint64_t index) -> Tally& {
        if (index >= end) fail("a shard's report is damaged");
        return sums[ptrdiff_t(index)];
      });
    for (const uint32_t index : tallies.take_used()) sum.entry(index, tallies[index]);
    sum.end_entries();
    tallies.clear();
  }
  kept = std::move(tallies);

  PairTable freed;
  for (ReportReader& report : reports)
    report.entries([&](uint64_t key, uint64_t count) { freed[key] += count; });
  for (const auto& [key, count] : freed.sorted()) sum.entry(key, count);
  sum.end_entries();
  return sum.take();
}

}  // namespace motionpiece
