// Builds the kernel source for the CPU. harness.py writes entry_points.inc.
#include "emulated_cuda.h"

// The kernel needs the definitions above.
#include "cross_entropy.cu"
#include "entry_points.inc"

static float widen(Half value) {
  const int exponent = value.bits >> 10 & 31, fraction = value.bits & 1023;
  float size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) size = fraction ? NAN : INFINITY;
  return value.bits >> 15 ? -size : size;
}

static void narrow(float value, Half& out) {
  const float size = std::fabs(value);
  unsigned bits = std::isnan(value) ? 0x7fff : 0x7c00;
  if (size < 65520) {
    const int exponent = size < 0x1p-14f ? -14 : std::ilogb(size);
    // A fraction that rounds up to 2048 carries into the exponent, as it should.
    bits = ((exponent + 14) << 10) + std::lrint(std::ldexp(size, 10 - exponent));
  }
  out.bits = bits | (std::signbit(value) ? 0x8000 : 0);
}

static void (*kernel)(Arguments);
static Arguments arguments;

extern "C" int arguments_size() { return sizeof(Arguments); }

extern "C" std::uint64_t logit_bytes_read() { return emulator::bytes_read_from_first_range; }

// `ranges` are the arrays that the kernel may touch, the logits first. Returns a Fault.
extern "C" int launch(void (*entry_point)(Arguments), const char* packed_arguments, unsigned blocks,
                      unsigned threads_per_row, unsigned rows_per_block, unsigned blocks_per_row,
                      unsigned shared_bytes, const emulator::Range* ranges, unsigned range_count) {
  kernel = entry_point;
  std::memcpy(&arguments, packed_arguments, sizeof(arguments));
  emulator::thread_body = [] { kernel(arguments); };
  emulator::ranges.assign(ranges, ranges + range_count);
  emulator::fault = emulator::kNone;
  emulator::bytes_read_from_first_range = 0;
  blockDim = {threads_per_row, rows_per_block};
  for (emulator::first_block = 0; emulator::first_block < blocks;
       emulator::first_block += blocks_per_row)
    emulator::run_cluster(blocks_per_row, shared_bytes);
  return emulator::fault;
}
