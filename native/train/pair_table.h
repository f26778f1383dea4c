#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace motionpiece {

// Merge::key -> number, by open addressing. It is several times faster than std::unordered_map.
class PairTable {
 public:
  struct Entry {
    uint64_t key;
    uint64_t value;
  };

  PairTable() { clear(); }

  void clear() {
    bits_ = kFewestBits;
    size_ = 0;
    entries_.assign(size_t{1} << bits_, {kEmpty, 0});
  }

  uint64_t* find(uint64_t key) {
    Entry& entry = probe(key);
    return entry.key == key ? &entry.value : nullptr;
  }

  uint64_t& operator[](uint64_t key) {
    Entry* entry = &probe(key);
    if (entry->key != key) {
      if (size_ * 2 >= entries_.size()) grow(), entry = &probe(key);
      entry->key = key;
      ++size_;
    }
    return entry->value;
  }

  // Not in the table's own order: keys in that order would all probe one end of any smaller table
  // that they were put into, in quadratic time.
  std::vector<Entry> sorted() const {
    std::vector<Entry> entries;
    for (const Entry& entry : entries_)
      if (entry.key != kEmpty) entries.push_back(entry);
    std::sort(entries.begin(), entries.end(), [](auto& a, auto& b) { return a.key < b.key; });
    return entries;
  }

 private:
  static constexpr uint64_t kEmpty = ~uint64_t{0};
  static constexpr int kFewestBits = 8;

  size_t home(uint64_t key) const { return key * 0x9e3779b97f4a7c15 >> (64 - bits_); }

  Entry& probe(uint64_t key) {
    size_t index = home(key);
    while (entries_[index].key != key && entries_[index].key != kEmpty)
      index = (index + 1) & (entries_.size() - 1);
    return entries_[index];
  }

  void grow() {
    std::vector<Entry> old(entries_.size() * 2, {kEmpty, 0});
    old.swap(entries_);
    ++bits_;
    for (const Entry& entry : old)
      if (entry.key != kEmpty) probe(entry.key) = entry;
  }

  std::vector<Entry> entries_;
  size_t size_ = 0;
  int bits_ = 0;
};

}  // namespace motionpiece
