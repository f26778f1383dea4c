#include <numeric>

#include "bindings/convert.h"
#include "kinds/rotation.h"

namespace motionpiece::bindings {
namespace {

void check_now_and_then(size_t count) {
  if (count % 256 == 255) check_interrupt();
}

size_t rows_of(const Array<double>& array, int width) {
  if (array.ndim() != 2 || array.shape(1) != width) fail("expected rows of ", width, " numbers");
  return array.shape(0);
}

// Rows that are no rotation give NaN.
Array<double> to_quaternions(const RotationForm& form, const Array<double>& numbers) {
  const size_t rows = rows_of(numbers, form.width());
  Array<double> result({rows, size_t{4}});
  const RotationForm wxyz("wxyz", false);
  for (size_t row = 0; row < rows; ++row) {
    check_now_and_then(row);
    wxyz.write(form.read(numbers.data(row)).value_or(Quaternion{}.times(NAN)),
               result.mutable_data(row));
  }
  return result;
}

Array<double> from_quaternions(const RotationForm& form, const Array<double>& quaternions) {
  const size_t rows = rows_of(quaternions, 4);
  Array<double> result({rows, size_t(form.width())});
  for (size_t row = 0; row < rows; ++row) {
    check_now_and_then(row);
    const double* q = quaternions.data(row);
    const Quaternion given{q[0], {q[1], q[2], q[3]}};
    form.write(given.times(1 / given.length()), result.mutable_data(row));
  }
  return result;
}

// A copy of (chunks, frames, the group's columns), to be changed in place.
struct Chunks {
  Chunks(const RotationGroup& group, const Array<double>& given)
      : places(group.columns().size()),
        frames(horizon_of(given, places.size())),
        count(given.shape(0)),
        array({count, size_t(frames), places.size()}, given.data()) {
    std::iota(places.begin(), places.end(), 0);
  }
  RotationGroup::View operator[](size_t chunk) {
    check_now_and_then(chunk);
    return {array.mutable_data(chunk), frames, places.size(), places.data()};
  }

  std::vector<size_t> places;
  int frames;
  size_t count;
  Array<double> array;
};

Array<double> to_signals(const RotationGroup& group, const Array<double>& given) {
  Chunks chunks(group, given);
  for (size_t n = 0; n < chunks.count; ++n)
    if (group.to_signals(chunks[n]) != RotationGroup::kAllValid) fail("a frame holds no rotation");
  return chunks.array;
}

Array<double> from_signals(const RotationGroup& group, const Array<double>& given) {
  Chunks chunks(group, given);
  for (size_t n = 0; n < chunks.count; ++n) group.from_signals(chunks[n]);
  return chunks.array;
}

Array<double> angles_between(const RotationGroup& group, const Array<double>& first,
                             const Array<double>& second) {
  Chunks original(group, first), decoded(group, second);
  if (first.size() != second.size() || original.count != decoded.count) fail("the shapes differ");
  for (size_t n = 0; n < original.count; ++n) group.to_errors(original[n], decoded[n]);
  return decoded.array;
}

}  // namespace

void bind_rotations(py::module_& module) {
  module.attr("SIGNAL_PER_RADIAN") = RotationGroup::kSignalPerRadian;
  py::class_<RotationForm>(module, "RotationForm")
      .def(py::init<std::string, bool>())
      .def_property_readonly("width", &RotationForm::width)
      .def("to_quaternions", to_quaternions)
      .def("from_quaternions", from_quaternions);
  py::class_<RotationGroup>(module, "RotationGroup")
      .def(py::init<RotationForm, std::vector<int64_t>, bool, bool, std::array<double, 4>>())
      .def("to_signals", to_signals)
      .def("from_signals", from_signals)
      .def("errors", angles_between);
}

}  // namespace motionpiece::bindings
