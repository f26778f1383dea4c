#pragma once

#include <cstdint>
#include <vector>

namespace motionpiece {

// Merge::key -> count, by open addressing. It is several times faster than std::unordered_map,
// and training spends much of its time here.
class PairTable {
 public:
  struct Entry {
    uint64_t key;
    int64_t count;
  };

  PairTable() { clear(); }

  void clear() { reset(10); }

  int64_t* find(uint64_t key) {
    Entry& entry = probe(key);
    return entry.key == key ? &entry.count : nullptr;
  }

  void prefetch(uint64_t key) const { __builtin_prefetch(&entries_[home(key)]); }

  // Entries whose count is 0 may be dropped to make room.
  int64_t& operator[](uint64_t key) {
    Entry* entry = &probe(key);
    if (entry->key != key) {
      if (size_ * 2 >= entries_.size()) make_room(), entry = &probe(key);
      entry->key = key;
      ++size_;
    }
    return entry->count;
  }

  std::vector<Entry> nonzero() const {
    std::vector<Entry> kept;
    for (const Entry& entry : entries_)
      if (entry.count) kept.push_back(entry);
    return kept;
  }

 private:
  static constexpr uint64_t kEmpty = ~uint64_t{0};

  size_t home(uint64_t key) const { return key * 0x9e3779b97f4a7c15 >> (64 - bits_); }

  Entry& probe(uint64_t key) {
    size_t index = home(key);
    while (entries_[index].key != key && entries_[index].key != kEmpty)
      index = (index + 1) & (entries_.size() - 1);
    return entries_[index];
  }

  void reset(int bits) {
    bits_ = bits;
    size_ = 0;
    entries_.assign(size_t{1} << bits, {kEmpty, 0});
  }

  void make_room() {
    const std::vector<Entry> kept = nonzero();
    reset(bits_ + (kept.size() * 4 >= entries_.size()));
    for (const Entry& entry : kept) probe(entry.key) = entry;
    size_ = kept.size();
  }

  std::vector<Entry> entries_;
  size_t size_ = 0;
  int bits_ = 0;
};

}  // namespace motionpiece
