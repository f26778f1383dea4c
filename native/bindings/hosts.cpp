// A short cut for the exported processor. Hosts call it once a chunk, and its general code would
// spend most of such a call setting up.

#include <cmath>

#include "bindings/convert.h"
#include "bindings/ids.h"
#include "quantize/reader.h"

namespace motionpiece::bindings {
namespace {

using namespace py::literals;
using Numbers = std::vector<double>;

// Takes a few sound rows or chunks, as the host normalizes and pads them. It answers anything else
// with None, and leaves the message to the general code. It holds the GIL, which is what keeps its
// users apart.
class QuickCodec {
 public:
  // `padding` has the value of each host's column after `columns`, and `slack` is its tolerance.
  QuickCodec(const ActionCodec& writing, const ActionCodec& reading,
             const std::vector<int64_t>& columns, Numbers centre, Numbers spread, Numbers padding,
             double slack, std::optional<int32_t> end_token)
      : writing_(writing),
        uses_(writing.quantizer().use(columns)),
        reader_(reading, reading.quantizer().use(columns)),
        horizon_(reading.quantizer().horizon()),
        width_(columns.size()),
        padded_(width_ + padding.size()),
        centre_(std::move(centre)),
        spread_(std::move(spread)),
        padding_(std::move(padding)),
        slack_(slack),
        end_token_(end_token),
        actions_(horizon_ * width_) {
    if (centre_.size() != width_ || spread_.size() != width_)
      fail("there must be one centre and one spread for each column");
    if (size_t(writing.quantizer().horizon()) != horizon_) fail("the codecs' horizons differ");
  }

  py::object encode(py::handle chunks) {
    const size_t count = py::isinstance<Array<float>>(chunks)    ? restore<float>(chunks)
                         : py::isinstance<Array<double>>(chunks) ? restore<double>(chunks)
                                                                 : 0;
    if (count == 0) return py::none();
    try {
      py::list rows = to_lists(writing_.encode(actions_.data(), count, int(horizon_), uses_, 1));
      if (end_token_)
        for (const py::handle row : rows) row.cast<py::list>().append(*end_token_);
      return std::move(rows);
    } catch (const OutOfReach&) {
      return py::none();
    }
  }

  py::object decode(py::handle rows) {
    const size_t count = PyList_CheckExact(rows.ptr()) ? PyList_GET_SIZE(rows.ptr()) : 0;
    if (count == 0 || count > kMostRows) return py::none();
    Array<double> values({count, horizon_, padded_});
    for (size_t row = 0; row < count; ++row) {
      ids_.clear();
      if (row >= py::len(rows) || !append_plain_ids(PyList_GET_ITEM(rows.ptr(), row), ids_))
        return py::none();
      if (end_token_ && (ids_.empty() || ids_.back() != *end_token_)) return py::none();
      const Outcome outcome = reader_.read({ids_.data(), ids_.size() - end_token_.has_value()});
      reader_.restore(actions_.data());
      if (outcome.rejection != Rejection::kNone) return py::none();
      normalize(values.mutable_data() + row * horizon_ * padded_);
    }
    return std::move(values);
  }

 private:
  static constexpr size_t kMostRows = 16;

  // Fills `actions_` from a (B, H, D) or (H, D) array, and returns B; or 0, if it cannot.
  template <typename Value>
  size_t restore(py::handle chunks) {
    const auto array = py::reinterpret_borrow<Array<Value>>(chunks);
    const py::ssize_t axes = array.ndim();
    if (axes != 2 && axes != 3) return 0;
    const size_t count = axes == 3 ? array.shape(0) : 1, given = array.shape(axes - 1);
    if (count > kMostRows || size_t(array.shape(axes - 2)) != horizon_) return 0;
    if (given != width_ && given != padded_) return 0;
    actions_.resize(std::max<size_t>(count, 1) * horizon_ * width_);
    const Value* in = array.data();
    double* out = actions_.data();
    for (size_t frame = 0; frame < count * horizon_; ++frame, in += given, out += width_) {
      for (size_t i = 0; i < width_; ++i) out[i] = in[i] * spread_[i] + centre_[i];
      for (size_t i = width_; i < given; ++i)
        if (!(std::abs(in[i] - padding_[i - width_]) <= slack_)) return 0;
    }
    return count;
  }

  // Writes the first chunk of `actions_`.
  void normalize(double* out) const {
    const double* in = actions_.data();
    for (size_t frame = 0; frame < horizon_; ++frame, in += width_, out += padded_) {
      for (size_t i = 0; i < width_; ++i) out[i] = (in[i] - centre_[i]) / spread_[i];
      std::copy(padding_.begin(), padding_.end(), out + width_);
    }
  }

  const ActionCodec& writing_;
  const std::vector<ColumnUse> uses_;
  ActionCodec::Reader reader_;
  const size_t horizon_, width_, padded_;
  const Numbers centre_, spread_, padding_;
  const double slack_;
  const std::optional<int32_t> end_token_;
  Numbers actions_;
  std::vector<int64_t> ids_;
};

}  // namespace

void bind_hosts(py::module_& module) {
  py::class_<QuickCodec>(module, "QuickCodec")
      .def(py::init<const ActionCodec&, const ActionCodec&, const std::vector<int64_t>&, Numbers,
                    Numbers, Numbers, double, std::optional<int32_t>>(),
           "writing"_a, "reading"_a, "columns"_a, "centre"_a, "spread"_a, "padding"_a, "slack"_a,
           "end_token"_a, py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("encode", &QuickCodec::encode)
      .def("decode", &QuickCodec::decode);
}

}  // namespace motionpiece::bindings
