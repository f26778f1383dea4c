// Enough of CUDA to run cross_entropy.cu on the CPU.
//
// Each thread of a block is a fiber, and clusters run one after another. A warp runs as far ahead
// of the others as the barriers let it, so a missing barrier gives a wrong result. Every access to
// global memory is checked against the launch's arrays and for alignment.
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#define __device__
#define __global__
#define __launch_bounds__(threads)
#define __cluster_dims__(x, y, z)

using std::min;

struct Index {
  unsigned x, y;
};
static Index threadIdx, blockIdx, blockDim;

namespace emulator {

enum Fault { kNone, kOutOfBounds, kMisaligned, kDeadlock, kSharedOverrun, kBlockEnded };

struct Range {
  std::uintptr_t begin, end;
};

struct Barrier {
  unsigned arrived = 0, generation = 0;
};

struct Warp {
  Barrier barrier;
  // Shuffles alternate between two buffers: no lane can be two shuffles ahead of another.
  float offered[2][32];
};

struct Fiber {
  ucontext_t context;
  const Barrier* waits_at = nullptr;
  unsigned waits_in = 0;
  bool finished = false;

  bool can_run() const { return !finished && (!waits_at || waits_at->generation != waits_in); }
};

constexpr std::size_t kStackBytes = 32 << 10, kMostThreads = 2048, kMostBlocks = 8;
constexpr std::size_t kSharedBytes = 256 << 10, kStaticSharedBytes = 1024;
constexpr unsigned char kPoison = 0xff;  // NaN in every floating-point type

static Fault fault;
static std::vector<Range> ranges;
static std::vector<Fiber> fibers;
static std::vector<Warp> warps;
static std::vector<Barrier> block_barriers;
static Barrier cluster_barrier;
static unsigned first_block;
static ucontext_t scheduler;
static unsigned current;
static void (*thread_body)();
static std::uint64_t bytes_read_from_first_range;
alignas(16) static unsigned char shared_memory[kMostBlocks][kSharedBytes];
alignas(16) static unsigned char static_shared[kMostBlocks][kStaticSharedBytes];
alignas(16) static char stacks[kMostThreads][kStackBytes];

static unsigned block_threads() { return blockDim.x * blockDim.y; }
static unsigned rank() { return current / block_threads(); }

static void wait(Barrier& barrier, unsigned parties) {
  if (++barrier.arrived == parties) {
    barrier = {0, barrier.generation + 1};
    return;
  }
  Fiber& fiber = fibers[current];
  fiber.waits_at = &barrier;
  fiber.waits_in = barrier.generation;
  swapcontext(&fiber.context, &scheduler);
  fiber.waits_at = nullptr;
}

static bool may_access(const void* pointer, std::size_t size) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if (address % size != 0) {
    fault = kMisaligned;
    return false;
  }
  for (const Range& range : ranges) {
    if (range.begin <= address && address + size <= range.end) return true;
  }
  fault = kOutOfBounds;
  return false;
}

static void read(void* value, const void* pointer, std::size_t size) {
  if (!may_access(pointer, size)) return;
  std::memcpy(value, pointer, size);
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if (ranges[0].begin <= address && address < ranges[0].end) bytes_read_from_first_range += size;
}

static void run_thread() {
  thread_body();
  fibers[current].finished = true;
}

// Returns whether any lane could run.
static bool run_warp(unsigned warp) {
  bool any = false;
  for (bool ran = true; ran; any |= ran) {
    ran = false;
    for (current = warp * 32; current < warp * 32 + 32; ++current) {
      if (!fibers[current].can_run()) continue;
      threadIdx = {current % blockDim.x, current / blockDim.x % blockDim.y};
      blockIdx.x = first_block + rank();
      swapcontext(&scheduler, &fibers[current].context);
      ran = true;
    }
  }
  return any;
}

static void run_cluster(unsigned blocks, std::size_t shared_bytes) {
  const unsigned threads = blocks * block_threads();
  fibers.assign(threads, {});
  warps.assign(threads / 32, {});
  block_barriers.assign(blocks, {});
  cluster_barrier = {};
  std::memset(shared_memory, kPoison, blocks * kSharedBytes);
  std::memset(static_shared, kPoison, sizeof(static_shared));
  for (unsigned i = 0; i < threads; ++i) {
    ucontext_t& context = fibers[i].context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[i];
    context.uc_stack.ss_size = kStackBytes;
    context.uc_link = &scheduler;
    makecontext(&context, run_thread, 0);
  }
  for (bool ran = true; ran;) {
    ran = false;
    for (unsigned warp = 0; warp < warps.size(); ++warp) ran |= run_warp(warp);
  }
  for (const Fiber& fiber : fibers) {
    if (!fiber.finished) fault = kDeadlock;
  }
  for (unsigned block = 0; block < blocks; ++block) {
    const unsigned char* unused = shared_memory[block] + shared_bytes;
    if (unused[0] != kPoison || std::memcmp(unused, unused + 1, kSharedBytes - shared_bytes - 1)) {
      fault = kSharedOverrun;
    }
  }
}

}  // namespace emulator

static void __syncthreads() {
  emulator::wait(emulator::block_barriers[emulator::rank()], emulator::block_threads());
}

static void sync_cluster() { emulator::wait(emulator::cluster_barrier, emulator::fibers.size()); }

template <class T>
static T* block_shared() {
  static_assert(sizeof(T) <= emulator::kStaticSharedBytes);
  return reinterpret_cast<T*>(emulator::static_shared[emulator::rank()]);
}

template <class T>
static const T* in_block(const T*, unsigned rank) {
  using namespace emulator;
  if (fibers[rank * block_threads()].finished) fault = kBlockEnded;
  return reinterpret_cast<T*>(static_shared[rank]);
}

static float __shfl_xor_sync(unsigned, float value, int lane_mask) {
  emulator::Warp& warp = emulator::warps[emulator::current / 32];
  const unsigned lane = emulator::current % 32;
  float* offered = warp.offered[warp.barrier.generation % 2];
  offered[lane] = value;
  emulator::wait(warp.barrier, 32);
  return offered[lane ^ lane_mask];
}

template <class To, class From>
static To bit_cast(From from) {
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

static float exponential(float value) { return std::exp(value); }
static float __uint_as_float(unsigned bits) { return bit_cast<float>(bits); }
static unsigned __float_as_uint(float value) { return bit_cast<unsigned>(value); }

template <class T>
static T load(const T* address) {
  T value{};
  emulator::read(&value, address, sizeof(T));
  return value;
}

template <class T>
static void store(T* address, T value) {
  if (emulator::may_access(address, sizeof(T))) *address = value;
}

struct Packet;
struct Half;
static Packet* parking() {
  return reinterpret_cast<Packet*>(emulator::shared_memory[emulator::rank()]);
}
static float widen(Half value);
static void narrow(float value, Half& out);
