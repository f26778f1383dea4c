#pragma once

#include "quantize/quantizer.h"
#include "time_basis/trellis.h"

namespace motionpiece {

// The basis in time order: tier t says what happens on frame t.
class TimeQuantizer final : public Quantizer {
 public:
  TimeQuantizer(std::vector<TimeColumn> columns, int64_t horizon, const SearchWeights& weights,
                bool marks_end);

  std::unique_ptr<Scratch> make_scratch() const override;
  int64_t squared_error(int frames, const Scratch& scratch) const override;

 private:
  struct Search;

  double largest_miss(int frames, const Scratch& scratch) const override;
  void quantize_column(size_t index, int frames, Scratch& scratch) const override;
  void restore_column(size_t index, const Stated& stated, Reading& reading) const override;
  void write_atoms(size_t index, int frames, Search& search) const;

  std::vector<TimeColumn> columns_;
  std::vector<PriceList> prices_;
};

}  // namespace motionpiece
