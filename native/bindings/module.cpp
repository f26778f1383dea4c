#include "bindings/convert.h"
#include "codec/layout.h"

PYBIND11_MODULE(_native, module) {
  using namespace motionpiece;
  namespace py = pybind11;

  py::register_exception<InputError>(
      module, "InputError", py::module_::import("motionpiece.errors").attr("MotionPieceError"));
  module.attr("MAX_SLOTS") = kMaxSlots;
  module.attr("MAX_HORIZON") = kMaxHorizon;
  module.attr("MAX_VOCABULARY") = kMaxVocabulary;
  module.attr("SOURCE_DIGEST") = MOTIONPIECE_SOURCE_DIGEST;
  bindings::bind_interrupts(module);
  bindings::bind_codec(module);
  bindings::bind_training(module);
  bindings::bind_surveying(module);
  bindings::bind_rotations(module);
  bindings::bind_quantizing(module);
  bindings::bind_columns(module);
}
