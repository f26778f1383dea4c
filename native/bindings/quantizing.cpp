#include "bindings/convert.h"
#include "codec/stream.h"
#include "quantize/action_codec.h"
#include "train/shard.h"

namespace motionpiece::bindings {
namespace {

using namespace py::literals;
using Columns = std::vector<int64_t>;

// A (chunks, frames, columns) array, checked against a quantizer.
template <typename Value>
struct Batch {
  Batch(const Quantizer& quantizer, const Array<Value>& array, const Columns& columns)
      : uses(quantizer.use(columns)),
        frames(horizon_of(array, uses.size())),
        chunks(array.shape(0)),
        values(array.data()) {
    if (frames > quantizer.horizon()) fail("a chunk has at most ", quantizer.horizon(), " frames");
  }

  // Whole chunks that begin at these rows of a (frames, columns) array.
  Batch(const Quantizer& quantizer, const Array<Value>& array, const Array<int64_t>& firsts,
        const Columns& columns)
      : uses(quantizer.use(columns)),
        frames(quantizer.horizon()),
        chunks(firsts.size()),
        values(array.data()),
        starts(firsts.data()) {
    if (array.ndim() != 2 || size_t(array.shape(1)) != uses.size())
      fail("each frame must have ", uses.size(), " values");
    for (size_t i = 0; i < chunks; ++i)
      if (starts[i] < 0 || starts[i] > array.shape(0) - frames)
        fail("chunk ", i, " does not lie within the frames");
  }

  const Value* chunk(size_t index) const {
    return values + (starts ? size_t(starts[index]) : index * frames) * uses.size();
  }

  std::vector<ColumnUse> uses;
  int frames;
  size_t chunks;
  const Value* values;
  const int64_t* starts = nullptr;
};

template <typename Value>
void add_to_shard(const Quantizer& quantizer, Shard& shard, const Array<Value>& array,
                  const Columns& columns) {
  if (!(shard.layout() == quantizer.layout())) fail("the shard was not made for this quantizer");
  const Batch<Value> batch(quantizer, array, columns);
  without_gil([&] {
    const auto scratch = quantizer.make_scratch();
    for (size_t chunk = 0; chunk < batch.chunks; ++chunk) {
      poll_interrupt();
      quantizer.quantize(batch.chunk(chunk), batch.frames, batch.uses, chunk, *scratch);
      if (scratch->far) continue;  // too rare to learn from, and the gate must stay a token
      shard.begin_chunk();
      for (const auto& [frame, atom] : scratch->atoms) shard.add_atom(frame, atom);
      shard.end_chunk(quantizer.least_closed(batch.uses));
    }
  });
}

// The whole numbers that approximate each column, (columns, chunks, tiers), and its squared error.
py::tuple trace(const Quantizer& quantizer, const Array<double>& array, const Columns& columns) {
  const Batch<double> batch(quantizer, array, columns);
  Array<int64_t> paths({batch.uses.size(), batch.chunks, size_t(quantizer.tiers())});
  std::vector<int64_t> errors(batch.uses.size());
  int64_t* out = paths.mutable_data();
  std::fill_n(out, paths.size(), 0);
  without_gil([&] {
    const auto scratch = quantizer.make_scratch();
    scratch->traced = true;
    for (size_t chunk = 0; chunk < batch.chunks; ++chunk) {
      poll_interrupt();
      const auto record = [&](const ColumnUse& use) {
        errors[use.input] += quantizer.squared_error(batch.frames, *scratch);
        std::copy_n(scratch->path.begin(), quantizer.tiers(),
                    out + (use.input * batch.chunks + chunk) * quantizer.tiers());
      };
      quantizer.quantize(batch.chunk(chunk), batch.frames, batch.uses, chunk, *scratch, record);
    }
  });
  return py::make_tuple(paths, to_array(std::move(errors)));
}

template <typename Value>
TokenRows encode(const ActionCodec& codec, const Array<Value>& array, const Columns& columns,
                 size_t threads) {
  const Batch<Value> batch(codec.quantizer(), array, columns);
  return without_gil(
      [&] { return codec.encode(batch.values, batch.chunks, batch.frames, batch.uses, threads); });
}

// Tokens, offsets, and by column the largest error that the quantizer saw.
template <typename Value>
py::tuple encode_windows(const ActionCodec& codec, const Array<Value>& array,
                         const Array<int64_t>& starts, const Columns& columns) {
  const Batch<Value> batch(codec.quantizer(), array, starts, columns);
  std::vector<double> errors(batch.uses.size());
  TokenRows rows = without_gil([&] {
    return codec.encode(batch.values, batch.chunks, batch.frames, batch.uses, 1, batch.starts,
                        errors.data());
  });
  return py::make_tuple(to_array(std::move(rows.tokens)), to_array(std::move(rows.offsets)),
                        to_array(std::move(errors)));
}

template <typename Value>
Array<double> largest_errors(const ActionCodec& codec, const Array<Value>& array,
                             const Array<int64_t>& tokens, const Array<int64_t>& offsets,
                             const Columns& columns) {
  const Batch<Value> batch(codec.quantizer(), array, columns);
  const RowsView rows = view_rows(tokens, offsets);
  if (batch.chunks != rows.rows || batch.frames != codec.quantizer().horizon())
    fail("there must be one whole chunk for each row of tokens");
  return to_array(
      without_gil([&] { return codec.largest_errors(batch.values, rows, batch.uses); }));
}

template <typename Value>
Array<bool> within_envelope(const ActionCodec& codec, const Array<Value>& array,
                            const Columns& columns) {
  const Batch<Value> batch(codec.quantizer(), array, columns);
  Array<bool> flags(batch.chunks);
  bool* out = flags.mutable_data();
  without_gil(
      [&] { codec.within_envelope(batch.values, batch.chunks, batch.frames, batch.uses, out); });
  return flags;
}

template <typename Value>
void bind_encode(py::class_<ActionCodec>& codec) {
  codec.def("largest_errors", largest_errors<Value>);
  codec.def("encode_windows", encode_windows<Value>);
  codec.def("within_envelope", within_envelope<Value>);
  codec.def("encode",
            [](const ActionCodec& self, const Array<Value>& array, const Columns& columns,
               size_t threads) { return to_lists(encode(self, array, columns, threads)); });
  codec.def("encode_flat",
            [](const ActionCodec& self, const Array<Value>& array, const Columns& columns,
               size_t threads) { return to_arrays(encode(self, array, columns, threads)); });
}

py::tuple rules(const ActionCodec& codec, const Columns& columns) {
  const Quantizer& quantizer = codec.quantizer();
  const auto uses = quantizer.use(columns);
  const Grammar grammar = codec.grammar(uses);
  py::list head;
  for (const Head::Place place : quantizer.head().places(uses)) {
    const auto [first, last] = quantizer.head().tokens(place);
    const Head::Part& part = quantizer.head().part(place.column);
    const int64_t stride = part.says_level ? 0 : part.strides[place.shape];
    head.append(py::make_tuple(place.column, place.shape, first, last, stride));
  }
  return py::make_tuple(quantizer.active_slots(uses), quantizer.near_frames(uses),
                        grammar.order == Order::kAsEncoded, grammar.least_closed, grammar.gate,
                        grammar.ends, grammar.head_ids, head);
}

// Without `cut_off`, decoding is strict.
py::tuple decode(const ActionCodec& codec, const Array<int64_t>& tokens,
                 const Array<int64_t>& offsets, const Columns& columns,
                 const std::optional<Array<bool>>& cut_off, size_t threads) {
  const RowsView rows = view_rows(tokens, offsets);
  const auto uses = codec.quantizer().use(columns);
  Array<double> values({rows.rows, size_t(codec.quantizer().horizon()), uses.size()});
  if (cut_off && size_t(cut_off->size()) != rows.rows) fail("cut_off needs a flag for each row");
  Array<int64_t> reports({cut_off ? rows.rows : 0, sizeof(RowReport) / sizeof(int64_t)});
  double* values_out = values.mutable_data();
  auto* reports_out = cut_off ? reinterpret_cast<RowReport*>(reports.mutable_data()) : nullptr;
  const bool* flags = cut_off ? cut_off->data() : nullptr;
  without_gil([&] { codec.decode(rows, uses, values_out, reports_out, threads, flags); });
  return py::make_tuple(values, reports);
}

ActionCodec* make_codec(std::shared_ptr<Quantizer> quantizer, std::shared_ptr<CellCodec> cells,
                        const std::vector<std::pair<double, double>>& envelope,
                        std::vector<RotationGroup> rotations) {
  std::vector<Envelope::Span> spans;
  for (const auto& [low, high] : envelope) spans.push_back({low, high});
  return new ActionCodec(std::move(quantizer), std::move(cells), spans, std::move(rotations));
}

}  // namespace

void bind_quantizing(py::module_& module) {
  module.attr("END_TOKEN") = kEndMarker;
  module.attr("GATE_TOKEN") = kGateMarker;
  module.attr("NORMALIZED_ENVELOPE") = Envelope::kNormalized;
  module.attr("MARKERS") = kMarkers;
  module.attr("HEAD_SHAPES") = Head::kShapes;
  module.attr("MAX_GRID_STEPS") = kMaxGridSteps;
  module.attr("MAX_MAGNITUDE_STEPS") = kMaxMagnitudeSteps;

  static const py::handle out_of_reach =
      py::exception<OutOfReach>(module, "OutOfReach", module.attr("InputError")).release();
  py::register_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const OutOfReach& error) {
      PyErr_SetObject(out_of_reach.ptr(),
                      py::make_tuple(error.chunk, error.frame, error.input).ptr());
    }
  });

  py::class_<Quantizer, std::shared_ptr<Quantizer>>(module, "Quantizer")
      .def("far_frames", [](const Quantizer& self,
                            const Columns& columns) { return self.far_frames(self.use(columns)); })
      .def("is_trained_whole",
           [](const Quantizer& self, const Columns& columns) {
             return self.near_frames(self.use(columns)) <= kTrainedFrames;
           })
      .def_property_readonly("has_gate",
                             [](const Quantizer& self) { return self.gate_atom() >= 0; })
      .def_property_readonly("slots",
                             [](const Quantizer& self) {
                               std::vector<int> bins, zero;
                               for (int i = 0; i < self.layout().slot_count(); ++i) {
                                 bins.push_back(self.layout().slot(i).bins);
                                 zero.push_back(self.layout().slot(i).zero);
                               }
                               return std::make_pair(bins, zero);
                             })
      .def("active_slots",
           [](const Quantizer& self, const Columns& columns) {
             return self.active_slots(self.use(columns));
           })
      .def("add_to_shard", add_to_shard<double>)
      .def("add_to_shard", add_to_shard<float>)
      .def("estimate_span",
           [](const Quantizer& self, size_t column, bool moves, bool is_signal) {
             if (column >= self.column_count()) fail("there is no column ", column);
             const auto [low, high] = Envelope::estimate(self.column(column), moves, is_signal);
             return std::make_pair(low, high);
           })
      .def("head_shift",
           [](const Quantizer& self, size_t column) {
             if (column >= self.column_count()) fail("there is no column ", column);
             return self.head().part(column).shift;
           })
      .def("trace", trace);

  py::class_<ActionCodec> codec(module, "ActionCodec");
  codec
      .def(py::init(&make_codec), "quantizer"_a.none(false), "codec"_a.none(false), "envelope"_a,
           "rotations"_a)
      .def("stream",
           [](const ActionCodec& self, const Columns& columns, int64_t budget) {
             return self.stream(self.quantizer().use(columns), budget);
           })
      .def("rules", rules)
      .def("decode", decode);
  bind_encode<double>(codec);
  bind_encode<float>(codec);
}

}  // namespace motionpiece::bindings
