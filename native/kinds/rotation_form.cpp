#include "kinds/rotation_form.h"

#include <algorithm>

#include "base/error.h"

namespace motionpiece {
namespace {

using Matrix = std::array<Vector3, 3>;

constexpr double kMatrixSlack = 0.1;  // how far an entry may lie from a true rotation's

Vector3 unit_vector(const Vector3& a) { return scaled(a, 1 / std::sqrt(dot(a, a))); }

// By Gram-Schmidt. Rows that are nearly parallel give NaN.
Matrix completed(const double* rows) {
  const Vector3 first = unit_vector({rows[0], rows[1], rows[2]});
  const Vector3 normal = cross(first, unit_vector({rows[3], rows[4], rows[5]}));
  const Vector3 third = scaled(unit_vector(normal), dot(normal, normal) > 1e-4 ? 1 : NAN);
  return {first, cross(third, first), third};
}

// Of the four multiples of the quaternion that a matrix gives, the longest is the accurate one.
Quaternion multiple_of(const Matrix& m) {
  const double trace = m[0][0] + m[1][1] + m[2][2];
  int i = m[1][1] > m[0][0];
  if (m[2][2] > m[i][i]) i = 2;
  if (trace >= m[i][i])
    return {1 + trace, {m[2][1] - m[1][2], m[0][2] - m[2][0], m[1][0] - m[0][1]}};
  const int j = (i + 1) % 3, k = (i + 2) % 3;
  Quaternion q{m[k][j] - m[j][k]};
  q.v[i] = 1 + 2 * m[i][i] - trace, q.v[j] = m[i][j] + m[j][i], q.v[k] = m[i][k] + m[k][i];
  return q;
}

double matrix_entry(const Quaternion& q, int i, int j) {
  if (i == j) return 2 * (q.w * q.w + q.v[i] * q.v[i]) - 1;
  return 2 * (q.v[i] * q.v[j] + ((i + 1) % 3 == j ? -q.w : q.w) * q.v[3 - i - j]);
}

}  // namespace

RotationForm::RotationForm(const std::string& kind, bool in_degrees)
    : unit_(in_degrees ? kPi / 180 : 1) {
  const std::array<std::string, 5> names = {"wxyz", "xyzw", "rotvec", "6d", "matrix"};
  type_ = Type(std::find(names.begin(), names.end(), kind) - names.begin());
  if (type_ != Type::kEuler) return;

  bool known = kind.size() == 9 && kind.compare(0, 6, "euler-") == 0;
  reversed_ = known && kind[6] < 'a';
  for (int n = 0; n < 3 && known; ++n) {
    const int axis = axes_[n] = kind[reversed_ ? 8 - n : 6 + n] - (reversed_ ? 'X' : 'x');
    known = axis >= 0 && axis < 3 && (!n || axis != axes_[n - 1]);
  }
  if (!known)
    fail("a rotation's kind is wxyz, xyzw, rotvec, 6d, matrix, or Euler angles such as euler-xyz ",
         "(about fixed axes) or euler-ZYX (about moving ones)");
}

int RotationForm::width() const {
  constexpr int kWidths[] = {4, 4, 3, 6, 9, 3};
  return kWidths[int(type_)];
}

std::optional<Quaternion> RotationForm::read(const double* numbers) const {
  if (!std::all_of(numbers, numbers + width(), [](double x) { return std::abs(x) < 1e6; }))
    return {};
  const Quaternion multiple = read_unchecked(numbers);
  const double length = multiple.length();
  const bool given_whole = type_ == Type::kWxyz || type_ == Type::kXyzw;
  if (!(length >= 0.5) || (given_whole && length > 2)) return {};
  const Quaternion rotation = multiple.times(1 / length);
  for (int n = 0; n < 9 && type_ == Type::kMatrix; ++n)
    if (std::abs(numbers[n] - matrix_entry(rotation, n / 3, n % 3)) > kMatrixSlack) return {};
  return rotation;
}

Quaternion RotationForm::read_unchecked(const double* n) const {
  if (type_ == Type::kWxyz) return {n[0], {n[1], n[2], n[3]}};
  if (type_ == Type::kXyzw) return {n[3], {n[0], n[1], n[2]}};
  if (type_ == Type::kVector) return Quaternion::about(scaled({n[0], n[1], n[2]}, unit_));
  if (type_ != Type::kEuler) return multiple_of(completed(n));
  Quaternion rotation;
  for (int i = 0; i < 3; ++i) {
    const auto [sine, cosine] = sine_and_cosine(n[reversed_ ? 2 - i : i] * unit_ / 2);
    Quaternion turn{cosine};
    turn.v[axes_[i]] = sine;
    rotation = turn * rotation;
  }
  return rotation;
}

void RotationForm::write(const Quaternion& q, double* numbers) const {
  if (type_ == Type::kEuler) return write_euler(q, numbers);
  if (type_ == Type::kVector) {
    std::copy_n(scaled(q.canonical().vector(), 1 / unit_).begin(), 3, numbers);
  } else if (width() == 4) {
    numbers[type_ == Type::kWxyz ? 0 : 3] = q.w;
    std::copy_n(q.v.begin(), 3, numbers + (type_ == Type::kWxyz));
  } else {
    for (int n = 0; n < width(); ++n) numbers[n] = matrix_entry(q, n / 3, n % 3);
  }
}

// The quaternion of turns about axes i, j and i again holds half the sum and half the difference of
// the outer angles as two plane vectors. In gimbal lock one of those vanishes, and then any angle
// of it gives the same rotation. Three different axes are that case after a quarter turn about j.
void RotationForm::write_euler(const Quaternion& q, double* numbers) const {
  const int i = axes_[0], j = axes_[1], k = 3 - i - j;
  const bool repeats = axes_[2] == i;
  const double hand = (i + 1) % 3 == j ? 1 : -1;
  double a = q.w, b = q.v[i], c = q.v[j], d = hand * q.v[k];
  if (!repeats) a -= c, b += d, c += q.w, d -= q.v[i];
  const double sum = angle_of(b, a), difference = angle_of(d, c);
  const double middle = 2 * angle_of(std::sqrt(c * c + d * d), std::sqrt(a * a + b * b));
  const Vector3 angles = {sum - difference, repeats ? middle : middle - kPi / 2,
                          (repeats ? 1 : hand) * (sum + difference)};
  for (int n = 0; n < 3; ++n)
    numbers[reversed_ ? 2 - n : n] = std::remainder(angles[n], 2 * kPi) / unit_;
}

}  // namespace motionpiece
