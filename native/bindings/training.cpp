#include "bindings/convert.h"
#include "train/pair_counts.h"
#include "train/shard.h"

namespace motionpiece::bindings {
namespace {

using Triples = std::vector<std::array<int32_t, 3>>;

std::vector<Merge> to_merges(const Triples& triples) {
  std::vector<Merge> merges;
  for (const auto& [left, right, offset] : triples) merges.push_back({left, right, offset});
  return merges;
}

std::vector<ReportReader> to_readers(const std::vector<Array<uint8_t>>& reports) {
  std::vector<ReportReader> readers;
  for (const auto& report : reports) readers.emplace_back(report.data(), size_t(report.size()));
  return readers;
}

template <typename Cell>
void add_cells(Shard& shard, const Array<Cell>& cells, size_t first_chunk) {
  const size_t width = shard.layout().slot_count();
  const int horizon = horizon_of(cells, width);
  const size_t chunks = cells.shape(0);
  without_gil([&] {
    for (size_t chunk = 0; chunk < chunks; ++chunk) {
      poll_interrupt();
      shard.begin_chunk();
      shard.layout().find_atoms(cells.data() + chunk * horizon * width, horizon,
                                first_chunk + chunk,
                                [&](int frame, int atom) { shard.add_atom(frame, atom); });
      shard.end_chunk();
    }
  });
}

}  // namespace

// A Shard or a PairCounts has one user at a time; the Python trainer sees to that.
void bind_training(py::module_& module) {
  py::class_<Shard>(module, "Shard")
      .def(py::init<Layout, int64_t, int64_t>())
      .def("add_cells", add_cells<int32_t>)
      .def("add_cells", add_cells<int64_t>)
      .def("census",
           [](Shard& self, int64_t span) {
             return to_array(without_gil([&] { return self.census(span); }));
           })
      .def("apply",
           [](Shard& self, const Triples& merges) {
             return to_array(without_gil([&] { return self.apply(to_merges(merges)); }));
           })
      .def("replay",
           [](Shard& self, const Triples& merges) {
             without_gil([&] { self.replay(to_merges(merges)); });
           })
      .def("length_counts", [](const Shard& self) { return to_array(self.length_counts()); });

  py::class_<PairCounts>(module, "PairCounts")
      .def(py::init<Layout, int64_t, int64_t, int64_t>())
      .def("adopt", [](PairCounts& self, const Triples& merges) { self.adopt(to_merges(merges)); })
      .def("read_census", [](PairCounts& self, const std::vector<Array<uint8_t>>& reports,
                             int64_t span) { self.read_census(to_readers(reports), span); })
      .def("read_changes",
           [](PairCounts& self, const std::vector<Array<uint8_t>>& reports) {
             self.read_changes(to_readers(reports));
           })
      .def("needs_census", &PairCounts::needs_census)
      .def("pick",
           [](PairCounts& self, size_t limit, double share, double overlap) {
             std::vector<std::tuple<int, int, int>> triples;
             for (const Merge merge : self.pick(limit, share, overlap))
               triples.emplace_back(merge.left, merge.right, merge.offset);
             return triples;
           })
      .def_property_readonly("token_count", &PairCounts::token_count);
}

}  // namespace motionpiece::bindings
