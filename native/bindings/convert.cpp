#include "bindings/convert.h"

#include "codec/layout.h"

namespace motionpiece::bindings {

py::list to_lists(const TokenRows& rows) {
  static PyObject* ids[kMaxVocabulary];  // guarded by the GIL, and kept for good
  struct PausedCollector {  // it would go through the new lists again and again, in vain
    ~PausedCollector() {
      if (was_on) PyGC_Enable();
    }
    const bool was_on = PyGC_Disable();
  } paused;
  py::list lists(rows.offsets.size() - 1);
  for (size_t row = 0; row + 1 < rows.offsets.size(); ++row) {
    if (row % 1024 == 1023) check_interrupt();
    const int32_t* tokens = rows.tokens.data() + rows.offsets[row];
    const py::ssize_t size = rows.offsets[row + 1] - rows.offsets[row];
    py::list list(size);
    for (py::ssize_t i = 0; i < size; ++i) {
      PyObject*& id = ids[tokens[i]];
      if (!id) id = py::int_(tokens[i]).release().ptr();
      Py_INCREF(id);
      PyList_SET_ITEM(list.ptr(), i, id);
    }
    PyList_SET_ITEM(lists.ptr(), py::ssize_t(row), list.release().ptr());
  }
  return lists;
}

int horizon_of(const py::array& chunks, size_t width) {
  if (chunks.ndim() != 3 || size_t(chunks.shape(2)) != width)
    fail("expected an array of shape (chunks, horizon, ", width, "), not ",
         std::string(py::str(chunks.attr("shape"))));
  return checked_horizon(chunks.shape(1));
}

}  // namespace motionpiece::bindings
