// The table of column kinds and bases.

#include "bindings/convert.h"
#include "cosine_basis/cosine_quantizer.h"
#include "cosine_basis/folded_quantizer.h"
#include "kinds/angle.h"
#include "kinds/delta.h"
#include "time_basis/time_quantizer.h"

namespace motionpiece::bindings {
namespace {

using namespace py::literals;

template <typename Class, typename... Parents>
using Shared = py::class_<Class, Parents..., std::shared_ptr<Class>>;

// Each row of (rows, frames) differences becomes its signed error.
Array<double> errors(const Kind& kind, const Array<double>& differences) {
  if (differences.ndim() != 2) fail("differences must have shape (rows, frames)");
  const size_t rows = differences.shape(0), frames = differences.shape(1);
  Array<double> result({rows, frames}, differences.data());
  double* values = result.mutable_data();
  without_gil([&] {
    for (size_t row = 0; row < rows; ++row) {
      poll_interrupt();
      kind.to_error(values + row * frames, frames, 1);
    }
  });
  return result;
}

void bind_kinds(py::module_& module) {
  Shared<Kind>(module, "Kind").def(py::init()).def("errors", errors);
  Shared<Delta, Kind>(module, "Delta").def(py::init());
  Shared<Angle, Kind>(module, "Angle").def(py::init<double, double>());
}

void bind_time_basis(py::module_& module) {
  module.attr("PRICED_CHANGES") = kPricedChanges;
  py::class_<SearchWeights>(module, "SearchWeights")
      .def(py::init<float, float, float, float, float>(), "timing"_a, "shared_timing"_a,
           "large_change"_a, "correction"_a, "error"_a);
  py::class_<TimeColumn>(module, "TimeColumn")
      .def(py::init([](const Column& column, int32_t scheme, std::vector<int32_t> level_prices,
                       std::vector<int32_t> change_prices) {
        return TimeColumn(column, Scheme(scheme), level_prices, change_prices);
      }))
      .def("largest_change", &TimeColumn::largest_change);
  Shared<TimeQuantizer, Quantizer>(module, "TimeQuantizer")
      .def(py::init<std::vector<TimeColumn>, int64_t, SearchWeights, bool>());
}

void bind_cosine_basis(py::module_& module) {
  py::class_<Rounding>(module, "Rounding")
      .def(py::init<double, double, double, double, int>(), "unit"_a, "dead_zone"_a, "margin"_a,
           "new_atom"_a, "rounds"_a);
  py::class_<CosineColumn>(module, "CosineColumn")
      .def(py::init<Column, bool, Rounding>())
      .def("largest_number", &CosineColumn::largest_number);
  Shared<CosineQuantizer, Quantizer>(module, "CosineQuantizer")
      .def(py::init<std::vector<CosineColumn>, int64_t, bool>());
  Shared<FoldedQuantizer, Quantizer>(module, "FoldedQuantizer")
      .def(py::init<std::vector<CosineColumn>, int64_t, int, std::vector<int64_t>, bool>())
      .def_static("largest_number", FoldedQuantizer::largest_number);
}

}  // namespace

void bind_columns(py::module_& module) {
  bind_kinds(module);
  py::class_<Column>(module, "Column")
      .def(py::init([](std::shared_ptr<Kind> kind, double tolerance, double step, double lowest,
                       double highest, double origin, bool discrete, bool states_level,
                       std::vector<double> levels, std::vector<int64_t> bases,
                       std::vector<int32_t> head, int32_t head_reach) {
        return Column{kind,     tolerance,    step,   {lowest, highest, origin},
                      discrete, states_level, levels, bases,
                      head,     head_reach};
      }));
  bind_time_basis(module);
  bind_cosine_basis(module);
}

}  // namespace motionpiece::bindings
