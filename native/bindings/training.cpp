#include "bindings/convert.h"
#include "train/copies.h"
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

// Changes (chunks, frames, columns) values in place. `gains` and `shifts` are (chunks, columns).
void vary(Array<double> values, const std::vector<Variation>& columns, const Array<double>& gains,
          const Array<double>& shifts) {
  const size_t width = columns.size(), frames = horizon_of(values, width), chunks = values.shape(0);
  if (size_t(gains.size()) != chunks * width || shifts.size() != gains.size())
    fail("each column of each chunk needs a gain and a shift");
  double* chunk = values.mutable_data();
  const double *gain = gains.data(), *shift = shifts.data();
  without_gil([&] {
    for (size_t left = chunks; left--; chunk += frames * width) {
      poll_interrupt();
      for (size_t place = 0; place < width; ++place)
        columns[place].apply(chunk + place, frames, width, *gain++, *shift++);
    }
  });
}

}  // namespace

// A Shard or a PairCounts has one user at a time; the Python trainer sees to that.
void bind_training(py::module_& module) {
  py::class_<Variation>(module, "Variation")
      .def(py::init<bool, double, double, double, std::vector<double>>());
  module.def("vary", vary, py::arg("values").noconvert(), py::arg("columns"), py::arg("gains"),
             py::arg("shifts"));

  py::class_<Shard>(module, "Shard")
      .def(py::init<Layout, int64_t, int64_t>())
      .def("add_cells", add_cells<int32_t>)
      .def("add_cells", add_cells<int64_t>)
      .def("census",
           [](Shard& self, int64_t span, int first, int end) {
             return to_array(without_gil([&] { return self.census(span, first, end); }));
           })
      .def("apply",
           [](Shard& self, const Triples& merges) {
             return to_array(without_gil([&] { return self.apply(to_merges(merges)); }));
           })
      .def("replay",
           [](Shard& self, const Triples& merges) {
             without_gil([&] { self.replay(to_merges(merges)); });
           })
      .def("__len__", &Shard::size)
      .def("length_counts", [](const Shard& self, size_t first, size_t end) {
        return to_array(self.length_counts(first, end));
      });
  module.def("add_reports", [](const std::vector<Array<uint8_t>>& reports) {
    return to_array(without_gil([readers = to_readers(reports)] { return add_reports(readers); }));
  });

  py::class_<PairCounts>(module, "PairCounts")
      .def(py::init<Layout, int64_t, int64_t, int64_t, double>())
      .def_static("most_pairs", &PairCounts::most_pairs)
      .def("adopt", [](PairCounts& self, const Triples& merges) { self.adopt(to_merges(merges)); })
      .def("read_census",
           [](PairCounts& self, const std::vector<Array<uint8_t>>& reports, int64_t span, int first,
              int end) {
             without_gil([&, readers = to_readers(reports)] {
               self.read_census(readers, span, first, end);
             });
           })
      .def("read_changes",
           [](PairCounts& self, const std::vector<Array<uint8_t>>& reports) {
             without_gil([&, readers = to_readers(reports)] { self.read_changes(readers); });
           })
      .def("needs_census", &PairCounts::needs_census)
      .def("pick",
           [](PairCounts& self, size_t limit, double overlap) {
             std::vector<std::tuple<int, int, int>> triples;
             for (const Merge merge : self.pick(limit, overlap))
               triples.emplace_back(merge.left, merge.right, merge.offset);
             return triples;
           });
}

}  // namespace motionpiece::bindings
