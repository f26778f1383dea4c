#pragma once

#include <cstddef>
#include <vector>

namespace motionpiece {

// Makes a scratch vector at least so long. It never shrinks, so it is seldom filled.
template <typename T>
void grow(std::vector<T>& values, size_t size) {
  if (values.size() < size) values.resize(size + size / 4);
}

// The atoms of one chunk, E apart.
class Atoms {
 public:
  struct Placed {
    int frame, atom;
  };

  // Room for so many more. A writer may fill all of it, and then keep only the first few.
  Placed* room(size_t count) {
    grow(atoms_, size_ + count);
    return &atoms_[size_];
  }
  void keep(size_t count) { size_ += count; }

  void add(int frame, int atom) { *room(1) = {frame, atom}, keep(1); }
  void clear() { size_ = 0; }
  size_t size() const { return size_; }
  const Placed* begin() const { return atoms_.data(); }
  const Placed* end() const { return atoms_.data() + size_; }

 private:
  std::vector<Placed> atoms_;
  size_t size_ = 0;
};

}  // namespace motionpiece
