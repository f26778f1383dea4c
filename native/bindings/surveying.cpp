#include "bindings/convert.h"
#include "train/survey.h"

namespace motionpiece::bindings {
namespace {

size_t width_of(const py::array& frames) {
  if (frames.ndim() != 2 || !frames.shape(1)) fail("frames must have shape (rows, columns)");
  return frames.shape(1);
}

template <typename Value>
Episodes<Value> to_episodes(const Array<Value>& frames, const Array<int64_t>& starts) {
  const size_t width = width_of(frames);
  const int64_t *first = starts.data(), *end = first + starts.size();
  if (first == end || *first < 0 || end[-1] > frames.shape(0) || !std::is_sorted(first, end))
    fail("the episodes' starts must rise, and lie among the frames");
  return {frames.data(), width, first, size_t(starts.size() - 1)};
}

template <typename Value>
void bind_for(py::module_& module) {
  const auto frames_as_they_are = py::arg("frames").noconvert();
  module.def(
      "hash_episodes",
      [](const Array<Value>& frames, const Array<int64_t>& starts,
         const std::vector<size_t>& order) {
        const Episodes<Value> episodes = to_episodes(frames, starts);
        for (const size_t column : order)
          if (column >= episodes.width) fail("there is no column ", column);
        return to_array(without_gil([&] { return hash_episodes(episodes, order); }));
      },
      frames_as_they_are, py::arg("starts"), py::arg("order"));
  module.def(
      "extremes",
      [](const Array<Value>& frames) {
        const size_t width = width_of(frames), rows = frames.shape(0);
        return to_array(without_gil([&] { return extremes(frames.data(), rows, width); }))
            .reshape({2, -1});
      },
      frames_as_they_are);
  module.def(
      "survey",
      [](const Array<Value>& frames, const Array<int64_t>& starts) {
        const Episodes<Value> episodes = to_episodes(frames, starts);
        Survey found = without_gil([&] { return Survey(episodes); });
        return py::make_tuple(
            to_array(std::move(found.largest_steps)), to_array(std::move(found.step_counts)),
            to_array(std::move(found.sums)).reshape({-1, Survey::kSums, Survey::kLimbs}));
      },
      frames_as_they_are, py::arg("starts"));
}

}  // namespace

void bind_surveying(py::module_& module) {
  bind_for<float>(module);
  bind_for<double>(module);
}

}  // namespace motionpiece::bindings
