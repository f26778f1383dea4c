#include "bindings/ids.h"
#include "codec/stream.h"

namespace motionpiece::bindings {
namespace {

using namespace py::literals;

template <typename Cell>
TokenRows encode(const CellCodec& codec, const Array<Cell>& cells, size_t threads) {
  const int horizon = horizon_of(cells, codec.vocabulary().layout().slot_count());
  const size_t chunks = cells.shape(0);
  return without_gil([&] { return codec.encode(cells.data(), chunks, horizon, threads); });
}

template <typename Cell>
void bind_encode(py::class_<CellCodec, std::shared_ptr<CellCodec>>& codec) {
  codec.def("encode", [](const CellCodec& self, const Array<Cell>& cells, size_t threads) {
    return to_lists(encode(self, cells, threads));
  });
  codec.def("encode_flat", [](const CellCodec& self, const Array<Cell>& cells, size_t threads) {
    return to_arrays(encode(self, cells, threads));
  });
}

Array<int32_t> decode(const CellCodec& codec, const Array<int64_t>& tokens,
                      const Array<int64_t>& offsets, int64_t horizon,
                      const std::vector<std::vector<uint8_t>>& active, size_t threads) {
  const RowsView rows = view_rows(tokens, offsets);
  Array<int32_t> cells({py::ssize_t(rows.rows), py::ssize_t(checked_horizon(horizon, kMaxFrames)),
                        py::ssize_t(codec.vocabulary().layout().slot_count())});
  int32_t* out = cells.mutable_data();
  without_gil([&] { codec.decode(rows, int(horizon), active, out, threads); });
  return cells;
}

// (frame offset, slot, cell) for each atom of a token; E is on the slot after the last.
std::vector<std::array<int, 3>> spell(const CellCodec& codec, int64_t token) {
  const Vocabulary& vocabulary = codec.vocabulary();
  if (token < 0 || token >= vocabulary.size()) fail("id ", token, " is outside the vocabulary");
  std::vector<std::array<int, 3>> atoms;
  for (const auto& atom : vocabulary.atoms(int(token)))
    atoms.push_back({atom.offset, atom.slot, atom.cell});
  const uint64_t closes = vocabulary.shape(int(token)).closes;
  for_each_bit(&closes, 1, [&](size_t offset) {
    atoms.push_back({int(offset), vocabulary.layout().slot_count(), 0});
  });
  std::sort(atoms.begin(), atoms.end());
  return atoms;
}

// Rows of any integers as flat arrays.
py::tuple flatten(const py::iterable& rows) {
  std::vector<int64_t> tokens, offsets{0};
  for (const py::handle row : rows) {
    if (offsets.size() % 1024 == 0) check_interrupt();
    if (!append_plain_ids(row, tokens))
      for (const py::handle item : row) tokens.push_back(id_of(item));
    offsets.push_back(int64_t(tokens.size()));
  }
  return py::make_tuple(to_array(std::move(tokens)), to_array(std::move(offsets)));
}

// Streams change, so the GIL stays held: it is what keeps their users apart.
void fill_masks(const std::vector<const Stream*>& streams, Array<int32_t> masks) {
  if (masks.ndim() != 2 || size_t(masks.shape(0)) != streams.size())
    fail("the mask needs one row for each of ", streams.size(), " streams");
  for (size_t row = 0; row < streams.size(); ++row) {
    if (!streams[row]) fail("stream ", row, " is None");
    const int words = (streams[row]->vocabulary_size() + 31) / 32;
    if (masks.shape(1) != words) fail("the mask needs ", words, " columns, not ", masks.shape(1));
    streams[row]->fill_mask(reinterpret_cast<uint32_t*>(masks.mutable_data(row, 0)));
  }
}

}  // namespace

void bind_codec(py::module_& module) {
  module.attr("USES_AVX2") = uses_avx2();
  py::class_<Layout>(module, "Layout")
      .def(py::init<std::vector<int64_t>, std::vector<int64_t>>())
      .def_property_readonly("atom_count", &Layout::atom_count);

  py::class_<CellCodec, std::shared_ptr<CellCodec>> codec(module, "CellCodec");
  codec
      .def(py::init([](const Layout& layout, const std::vector<std::array<int64_t, 2>>& spatial,
                       int64_t lookahead, const std::vector<std::array<int64_t, 3>>& temporal,
                       const std::vector<int64_t>& atom_ids) {
        return std::make_shared<CellCodec>(
            Vocabulary(layout, spatial, lookahead, temporal, atom_ids));
      }))
      .def_property_readonly("size", [](const CellCodec& self) { return self.vocabulary().size(); })
      .def("decode", decode)
      .def("spell", spell);
  bind_encode<int32_t>(codec);
  bind_encode<int64_t>(codec);

  py::enum_<Order>(module, "Order")
      .value("ANY", Order::kAny)
      .value("AS_ENCODED", Order::kAsEncoded);
  py::class_<Stream>(module, "Stream")
      .def(py::init([](std::shared_ptr<CellCodec> cells, int horizon,
                       const std::vector<uint8_t>& active, int64_t budget, Order order,
                       int least_closed) {
             return Stream(std::move(cells), horizon, active, budget, {order, least_closed});
           }),
           "codec"_a.none(false), "horizon"_a, "active"_a, "budget"_a, "order"_a = Order::kAny,
           "least_closed"_a = 0)
      .def("copy", [](const Stream& self) { return self; })
      .def("push", &Stream::push)
      .def_property_readonly("complete", &Stream::complete)
      .def_property_readonly("settled_frames", &Stream::settled_frames)
      .def_property_readonly("tokens", &Stream::tokens);

  module.def("fill_masks", fill_masks, "streams"_a, "masks"_a.noconvert());
  module.def("flatten", flatten);
  module.def("describe_rejection", [](int32_t code) { return describe(Rejection(code)); });
}

}  // namespace motionpiece::bindings
