#include "bindings/convert.h"

namespace motionpiece::bindings {
namespace {

// Python runs signal handlers on its main thread only. Other threads are stopped by a flag.
struct StopFlag {
  std::atomic<bool> raised{false};
};

unsigned long main_thread;
thread_local std::shared_ptr<const StopFlag> obeyed;

bool told_to_stop() { return obeyed && obeyed->raised; }

}  // namespace

void check_interrupt() {
  if (told_to_stop() || PyErr_CheckSignals()) throw Interrupted();
}

bool python_wants_stop() {
  if (PyThread_get_thread_ident() != main_thread) return told_to_stop();
  const py::gil_scoped_acquire held;
  return PyErr_CheckSignals();
}

void bind_interrupts(py::module_& module) {
  main_thread =
      py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>();
  py::register_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const Interrupted&) {
      // What a signal handler raised has stayed pending while the core unwound.
      if (!PyErr_Occurred()) PyErr_SetNone(PyExc_KeyboardInterrupt);
    }
  });

  py::class_<StopFlag, std::shared_ptr<StopFlag>>(module, "StopFlag")
      .def(py::init<>())
      .def("obey", [](std::shared_ptr<StopFlag> self) { obeyed = std::move(self); })
      .def("set", [](StopFlag& self) { self.raised = true; });
  module.def("check_interrupt", check_interrupt);
}

}  // namespace motionpiece::bindings
