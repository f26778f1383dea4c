#pragma once

// Python's integers as token ids.

#include <limits>

#include "bindings/convert.h"

namespace motionpiece::bindings {

// An integer too large for 64 bits is no token either way, so it becomes the largest that fits.
inline int64_t id_of(py::handle item) {
  int overflow = 0;
  const int64_t id = PyLong_AsLongLongAndOverflow(item.ptr(), &overflow);  // by __index__
  if (id == -1 && PyErr_Occurred()) throw py::error_already_set();
  return overflow ? overflow * std::numeric_limits<int64_t>::max() : id;
}

// A list of plain integers can be read in place, since no Python code runs that could change it.
// For anything else this appends nothing and returns false.
inline bool append_plain_ids(py::handle row, std::vector<int64_t>& ids) {
  if (!PyList_CheckExact(row.ptr())) return false;
  const size_t first = ids.size(), count = PyList_GET_SIZE(row.ptr());
  for (size_t i = 0; i < count; ++i) {
    PyObject* item = PyList_GET_ITEM(row.ptr(), i);
    if (!PyLong_CheckExact(item)) return ids.resize(first), false;
    ids.push_back(id_of(item));
  }
  return true;
}

}  // namespace motionpiece::bindings
