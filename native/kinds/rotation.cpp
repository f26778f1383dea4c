#include "kinds/rotation.h"

#include <algorithm>

#include "base/error.h"

namespace motionpiece {

RotationGroup::RotationGroup(RotationForm form, std::vector<int64_t> columns, bool delta,
                             bool world, const std::array<double, 4>& reference)
    : form_(form), columns_(std::move(columns)), delta_(delta), world_(world) {
  if (columns_.size() != size_t(form_.width()))
    fail("this kind of rotation has ", form_.width(), " columns, not ", columns_.size());
  const auto unit = RotationForm("wxyz", false).read(reference.data());
  if (!unit) fail("a rotation's reference must be a unit quaternion");
  reference_ = *unit;
}

std::optional<Quaternion> RotationGroup::read(const View& chunk, int frame) const {
  double numbers[RotationForm::kMaxWidth] = {};
  for (size_t n = 0; n < columns_.size(); ++n)
    numbers[n] = chunk.values[frame * chunk.stride + chunk.places[n]];
  return form_.read(numbers);
}

int RotationGroup::to_signals(const View& chunk) const {
  // Signs follow from frame to frame, so that a path past 180 degrees goes on without a jump.
  std::vector<Quaternion> path(chunk.frames);
  Quaternion last;
  for (int t = 0; t < chunk.frames; ++t) {
    const auto rotation = read(chunk, t);
    if (!rotation) return t;
    const Quaternion given = rotation->canonical();
    path[t] = last = (delta_ ? turned(last, given) : reference_.inverse() * given).nearest_to(last);
  }
  const double sign = !delta_ && chunk.frames && path[chunk.frames / 2].w < 0 ? -1 : 1;
  Vector3 before = {0, 0, 0};
  for (int t = 0; t < chunk.frames; ++t) {
    const Vector3 signals = scaled(path[t].times(sign).vector(), kSignalPerRadian);
    for (size_t n = 0; n < columns_.size(); ++n)
      chunk.values[t * chunk.stride + chunk.places[n]] = n < 3 ? signals[n] - before[n] : 0;
    if (delta_) before = signals;
  }
  return kAllValid;
}

void RotationGroup::from_signals(const View& chunk) const {
  constexpr double kFarthest = 1e6;  // only a damaged row goes past it
  Vector3 signals = {0, 0, 0};
  Quaternion last;
  for (int t = 0; t < chunk.frames; ++t) {
    double* frame = chunk.values + t * chunk.stride;
    for (int n = 0; n < 3; ++n)
      signals[n] =
          (delta_ ? signals[n] : 0) + std::clamp(frame[chunk.places[n]], -kFarthest, kFarthest);
    const Quaternion pose = Quaternion::about(scaled(signals, 1 / kSignalPerRadian));
    double numbers[RotationForm::kMaxWidth];
    form_.write(delta_ ? turned(last.inverse(), pose).canonical() : reference_ * pose, numbers);
    for (size_t n = 0; n < columns_.size(); ++n) frame[chunk.places[n]] = numbers[n];
    last = pose;
  }
}

void RotationGroup::to_errors(const View& original, const View& decoded) const {
  const Quaternion none{NAN};
  Quaternion wanted, reached;
  for (int t = 0; t < original.frames; ++t) {
    if (!delta_) wanted = reached = {};
    wanted = turned(wanted, read(original, t).value_or(none));
    reached = turned(reached, read(decoded, t).value_or(none));
    const double degrees = wanted.degrees_to(reached);
    for (size_t n = 0; n < columns_.size(); ++n)
      decoded.values[t * decoded.stride + decoded.places[n]] = degrees;
  }
}

}  // namespace motionpiece
