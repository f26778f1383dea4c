#pragma once

// Moves arrays and token rows between NumPy and the core.

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <memory>
#include <vector>

#include "base/interrupt.h"
#include "base/rows.h"

namespace motionpiece::bindings {

namespace py = pybind11;

template <typename T>
using Array = py::array_t<T, py::array::c_style>;

void bind_codec(py::module_& module);
void bind_training(py::module_& module);
void bind_surveying(py::module_& module);
void bind_quantizing(py::module_& module);
void bind_columns(py::module_& module);
void bind_rotations(py::module_& module);
void bind_interrupts(py::module_& module);

// Hands a vector's memory to NumPy.
template <typename T>
Array<T> to_array(std::vector<T> values) {
  auto owner = std::make_unique<std::vector<T>>(std::move(values));
  const py::capsule release(owner.get(), [](void* p) { delete static_cast<std::vector<T>*>(p); });
  const auto* kept = owner.release();
  return Array<T>(py::ssize_t(kept->size()), kept->data(), release);
}

inline py::tuple to_arrays(TokenRows rows) {
  return py::make_tuple(to_array(std::move(rows.tokens)), to_array(std::move(rows.offsets)));
}

// Lists of Python integers. Each id has one object, made once and shared by all lists.
py::list to_lists(const TokenRows& rows);

inline RowsView view_rows(const Array<int64_t>& tokens, const Array<int64_t>& offsets) {
  if (tokens.ndim() != 1 || offsets.ndim() != 1 || offsets.size() < 1)
    fail("tokens and offsets must be flat arrays, with one more offset than rows");
  return {tokens.data(), size_t(tokens.size()), offsets.data(), size_t(offsets.size() - 1)};
}

// Raises if Ctrl-C was pressed, or this thread's pool was stopped. For loops that hold the GIL.
void check_interrupt();

// The same question, from a thread that has released the GIL.
bool python_wants_stop();

template <typename Work>
auto without_gil(Work work) {
  check_interrupt();
  const Watch watch(python_wants_stop);
  const py::gil_scoped_release released;
  return work();
}

// The horizon of a (chunks, horizon, width) array.
int horizon_of(const py::array& chunks, size_t width);

}  // namespace motionpiece::bindings
