// Fused cross-entropy over rows of logits, with an optional gradient.
//
// A warp, a block or a cluster of blocks owns a row. Each thread folds its columns of the row into
// a running Summary, the threads merge their summaries, and the loss follows from the result. For
// the gradient, each thread also keeps ("parks") the logits that it read in shared memory, as many
// as fit.
//
// NVRTC compiles this file without any header. launch.py appends the entry point.

struct Half { unsigned short bits; };
struct BFloat { unsigned short bits; };

// What one 128-bit load or store moves.
struct alignas(16) Packet { unsigned x, y, z, w; };

// All that needs a GPU. The CPU harness of the tests brings its own versions.
#ifdef __CUDACC__
template <class T> __device__ T load(const T* address) { return *address; }
template <class T> __device__ void store(T* address, T value) { *address = value; }

// Stores are marked evict-first, which leaves the cache to logits that will be read again.
__device__ void store(Packet* address, Packet value) {
  __stcs(reinterpret_cast<uint4*>(address), make_uint4(value.x, value.y, value.z, value.w));
}

__device__ Packet* parking() {
  extern __shared__ Packet dynamic_shared[];
  return dynamic_shared;
}

// Unlike __expf, this spends no instructions on results too small for a normal float.
__device__ float exponential(float value) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(value) : "f"(value * 1.442695041f));
  return value;
}

// Clusters came with Hopper. Older GPUs are never launched with one.
__device__ void sync_cluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#endif
}

// The same place in the shared memory of another block of the cluster.
template <class T> __device__ const T* in_block(const T* address, unsigned rank) {
#if __CUDA_ARCH__ >= 900
  asm("mapa.u64 %0, %0, %1;" : "+l"(address) : "r"(rank));
#endif
  return address;
}

template <class T> __device__ T* block_shared() {
  __shared__ T shared;
  return &shared;
}

__device__ float widen(Half value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

__device__ void narrow(float value, Half& out) {
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(out.bits) : "f"(value));
}
#endif

__device__ float widen(float value) { return value; }
__device__ float widen(BFloat value) { return __uint_as_float(unsigned(value.bits) << 16); }
__device__ void narrow(float value, float& out) { out = value; }

__device__ void narrow(float value, BFloat& out) {
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(out.bits) : "f"(value));
#else
  const unsigned bits = __float_as_uint(value);
  out.bits = value != value ? 0x7fff : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
#endif
}

template <class T>
__device__ void narrow_pair(const float* values, T* out) {
  narrow(values[0], out[0]);
  narrow(values[1], out[1]);
}

// One instruction for two values, and one that does not compete with the exponentials.
#if __CUDA_ARCH__ >= 800
__device__ void narrow_pair(const float* values, Half* out) {
  unsigned both;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(values[1]), "f"(values[0]));
  memcpy(out, &both, sizeof(both));
}

__device__ void narrow_pair(const float* values, BFloat* out) {
  unsigned both;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(values[1]), "f"(values[0]));
  memcpy(out, &both, sizeof(both));
}
#endif

// Mirrors ARGUMENTS in launch.py. Strides count elements.
struct Arguments {
  const void* logits;
  const void* targets;
  const unsigned* allowed;
  float* loss;
  void* gradient;  // contiguous
  int* bad_target;  // set to 1 by any row with a bad target; may be null
  long long rows, logits_stride, targets_stride, allowed_stride, ignore_index;
  int classes;
  int parked_packets;  // for each row of a block
  float smoothing;
};

constexpr int kWarp = 32;
constexpr int kLoadsInFlight = 4;
constexpr int kCacheLine = 128;
constexpr float kLargestFloat = 3.402823466e38f;

// The weight of each class in the smoothing term. A power of two keeps the sum of the weights
// exact, and one this small keeps the sum of huge gaps finite.
constexpr float kUniformWeight = 1.0f / 2147483648.0f;

__device__ float infinity() { return __uint_as_float(0x7f800000u); }
__device__ float not_a_number() { return __uint_as_float(0x7fc00000u); }

// weight * value, where a zero weight cancels even an infinite value.
__device__ float weighted(float weight, float value) { return weight > 0 ? weight * value : 0.0f; }

__device__ float warp_sum(float value) {
#pragma unroll
  for (int step = kWarp / 2; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

__device__ float warp_max(float value) {
#pragma unroll
  for (int step = kWarp / 2; step > 0; step /= 2) {
    value = fmaxf(value, __shfl_xor_sync(~0u, value, step));
  }
  return value;
}

// A logit's gap is top - x, its distance below the largest logit. With target weights t, `mass` is
// sum(t) and `total` is sum(t * gap). No term is negative, so nothing cancels however large x is.
struct Gap {
  float mass, total;

  __device__ void add(float weight, float gap) {
    mass += weight;
    total += weighted(weight, gap);
  }
  __device__ void widen_by(float rise) { total += weighted(mass, rise); }
  __device__ void merge_warp() {
    mass = warp_sum(mass);
    total = warp_sum(total);
  }
};

// What the loss needs to know of a set of logits, all relative to the largest of them.
template <bool kWeights, bool kSmooth>
struct Summary {
  float top;
  float sum;  // of exp(x - top)
  Gap target, uniform;

  // `top` starts finite, so that a row of -inf does not give -inf - -inf, which is NaN.
  __device__ static Summary empty() { return {-kLargestFloat, 0, {0, 0}, {0, 0}}; }

  __device__ void raise_top(float higher) {
    const float rise = higher - top;
    sum *= exponential(-rise);
    if (kWeights) target.widen_by(rise);
    if (kSmooth) uniform.widen_by(rise);
    top = higher;
  }

  __device__ void merge_warp() {
    raise_top(warp_max(top));
    sum = warp_sum(sum);
    if (kWeights) target.merge_warp();
    if (kSmooth) uniform.merge_warp();
  }

  // Leaves the whole row's summary in each of the row's threads.
  template <int kBlocks>
  __device__ void merge_row() {
    struct Board { Summary of_warp[kWarp], of_block; };
    Board* const board = block_shared<Board>();
    merge_warp();
    if (blockDim.x == kWarp) return;
    const unsigned lane = threadIdx.x % kWarp;
    if (lane == 0) board->of_warp[threadIdx.x / kWarp] = *this;
    __syncthreads();
    *this = lane < blockDim.x / kWarp ? board->of_warp[lane] : empty();
    merge_warp();
    if (kBlocks == 1) return;
    if (threadIdx.x == 0) board->of_block = *this;
    sync_cluster();
    *this = lane < kBlocks ? in_block(board, lane)->of_block : empty();
    merge_warp();
    sync_cluster();  // A block's shared memory goes when it ends.
  }
};

// N neighbouring elements of a row.
template <class T, int N>
struct Values {
  static constexpr int kPackets = sizeof(T) * N / sizeof(Packet);
  T at[N];

  __device__ static Values unpack(const Packet* packets) {
    Values group;
    memcpy(group.at, packets, sizeof(group));
    return group;
  }

  // Packets are aligned in the logits. The same columns of another array may not be.
  __device__ static bool fits_packets(const T* address) {
    return kPackets > 0 && reinterpret_cast<unsigned long long>(address) % sizeof(Packet) == 0;
  }

  __device__ static Values read(const T* address) {
    if constexpr (kPackets > 0) {
      if (fits_packets(address)) {
        Packet packets[kPackets];
#pragma unroll
        for (int i = 0; i < kPackets; ++i) {
          packets[i] = load(reinterpret_cast<const Packet*>(address) + i);
        }
        return unpack(packets);
      }
    }
    Values group;
#pragma unroll
    for (int i = 0; i < N; ++i) group.at[i] = load(address + i);
    return group;
  }

  __device__ void write(T* address) const {
    if constexpr (kPackets == 1) {
      if (fits_packets(address)) {
        Packet packet;
        memcpy(&packet, at, sizeof(packet));
        return store(reinterpret_cast<Packet*>(address), packet);
      }
    }
#pragma unroll
    for (int i = 0; i < N; ++i) store(address + i, at[i]);
  }
};

// One thread's view of its row. Target is an id type, or with kWeights a floating-point type.
template <class Logit, class Target, bool kWeights, bool kSmooth, bool kMasked, bool kGradient,
          int kBlocks>
struct Row {
  static constexpr int kWidth = sizeof(Packet) / sizeof(Logit);

  const Arguments& args;
  const long long index;
  const Logit* const logits = static_cast<const Logit*>(args.logits) + index * args.logits_stride;
  const Target* const targets =
      static_cast<const Target*>(args.targets) + index * args.targets_stride;
  const int thread = blockIdx.x % kBlocks * blockDim.x + threadIdx.x;
  const int threads = kBlocks * blockDim.x;

  // A row is a head up to the first cache line, a body of whole packets, and a tail.
  const int head = min(
      args.classes,
      int(-reinterpret_cast<unsigned long long>(logits) % kCacheLine / sizeof(Logit)));
  const int packets = (args.classes - head) / kWidth;

  Summary<kWeights, kSmooth> summary = Summary<kWeights, kSmooth>::empty();
  int target_id = -1;
  bool bad_weight = false;

  // The gradient is softmax_scale * exp(x - top) - (1 - smoothing) * target - uniform_share.
  float softmax_scale = 0, uniform_share = 0;

  // Bit i says whether column + i is allowed.
  template <int N>
  __device__ unsigned allowed_bits(int column) const {
    if (!kMasked) return ~0u;
    const unsigned* words = args.allowed + index * args.allowed_stride;
    const unsigned long long low = load(words + (column >> 5));
    const unsigned long long high = load(words + ((column + N - 1) >> 5));
    return (high << 32 | low) >> (column & 31);
  }

  template <int N>
  __device__ void absorb(int column, const Values<Logit, N>& group) {
    const unsigned allowed = allowed_bits<N>(column);
    float values[N], top = summary.top;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      values[i] = allowed >> i & 1 ? widen(group.at[i]) : -infinity();
      top = fmaxf(top, values[i]);
    }
    summary.raise_top(top);
    float sum = 0;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      sum += exponential(values[i] - top);
      if (kSmooth && allowed >> i & 1) summary.uniform.add(kUniformWeight, top - values[i]);
    }
    summary.sum += sum;
    if constexpr (kWeights) {
      const auto weights = Values<Target, N>::read(targets + column);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const float weight = widen(weights.at[i]);
        bad_weight |= !(weight >= 0 && weight <= kLargestFloat);
        summary.target.add(weight, top - values[i]);
      }
    }
  }

  template <int N>
  __device__ void write_gradient(int column, const Values<Logit, N>& group) const {
    const unsigned allowed = allowed_bits<N>(column);
    const float confidence = kSmooth ? 1 - args.smoothing : 1;
    Values<Target, N> weights;
    if constexpr (kWeights) weights = Values<Target, N>::read(targets + column);
    float slopes[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      float slope = softmax_scale * exponential(widen(group.at[i]) - summary.top) - uniform_share;
      if constexpr (kWeights) {
        slope -= confidence * widen(weights.at[i]);
      } else if (target_id - column == i) {
        slope -= confidence;
      }
      slopes[i] = allowed >> i & 1 ? slope : 0.0f;
    }
    Values<Logit, N> out;
    if (N == 1) narrow(slopes[0], out.at[0]);
#pragma unroll
    for (int i = 0; i + 1 < N; i += 2) narrow_pair(slopes + i, out.at + i);
    out.write(gradient() + column);
  }

  __device__ Logit* gradient() const {
    return static_cast<Logit*>(args.gradient) + index * args.classes;
  }
  __device__ const Packet* body() const { return reinterpret_cast<const Packet*>(logits + head); }
  __device__ Packet* parked() const { return parking() + threadIdx.y * args.parked_packets; }
  // A block's packets are parked side by side, without those of the cluster's other blocks.
  __device__ int bay(int packet) const { return unsigned(packet - thread) / kBlocks + threadIdx.x; }
  __device__ int edge_columns() const { return args.classes - packets * kWidth; }
  __device__ int edge_column(int i) const { return i < head ? i : i + packets * kWidth; }

  __device__ void summarize() {
    for (int first = thread; first < packets; first += threads * kLoadsInFlight) {
      Packet loaded[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        if (first + i * threads < packets) loaded[i] = load(body() + first + i * threads);
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int packet = first + i * threads;
        if (packet >= packets) break;
        if (kGradient && bay(packet) < args.parked_packets) parked()[bay(packet)] = loaded[i];
        absorb(head + packet * kWidth, Values<Logit, kWidth>::unpack(&loaded[i]));
      }
    }
    for (int i = thread; i < edge_columns(); i += threads) {
      absorb(edge_column(i), Values<Logit, 1>::read(logits + edge_column(i)));
    }
    summary.template merge_row<kBlocks>();
  }

  // Walks backwards: what could not be parked was read last, and is likeliest to be in the cache.
  // A thread meets only packets that it parked itself, so no barrier is needed.
  __device__ void differentiate() const {
    for (int i = thread; i < edge_columns(); i += threads) {
      write_gradient(edge_column(i), Values<Logit, 1>::read(logits + edge_column(i)));
    }
    if (thread >= packets) return;
    int last = thread + (packets - 1 - thread) / threads * threads;
    for (; last >= 0; last -= threads * kLoadsInFlight) {
      Packet loaded[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int packet = last - i * threads;
        if (packet < 0) continue;
        if (bay(packet) < args.parked_packets) {
          loaded[i] = parked()[bay(packet)];
        } else {
          loaded[i] = load(body() + packet);
        }
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int packet = last - i * threads;
        if (packet < 0) break;
        write_gradient(head + packet * kWidth, Values<Logit, kWidth>::unpack(&loaded[i]));
      }
    }
  }

  __device__ void report_bad_target() const {
    if (args.bad_target) store(args.bad_target, 1);
  }

  // Ends a row whose logits are not read: its loss and all of its gradient are `value`.
  __device__ void fill(float value) const {
    if (thread == 0) store(args.loss + index, value);
    if (!kGradient) return;
    Logit narrowed;
    narrow(value, narrowed);
    for (int i = thread; i < args.classes; i += threads) store(gradient() + i, narrowed);
  }

  __device__ void run() {
    float target_logit = -infinity();
    if constexpr (!kWeights) {
      // All threads of the row leave together, so none is left waiting at a barrier.
      const long long id = load(targets);
      if (id == args.ignore_index) return fill(0);
      if (id < 0 || id >= args.classes) {
        report_bad_target();
        return fill(not_a_number());
      }
      target_id = id;
      // Only the loss depends on this logit, and one thread writes that.
      if (thread == 0 && allowed_bits<1>(target_id) & 1) {
        target_logit = widen(load(logits + target_id));
      }
    }
    summarize();
    if (bad_weight) report_bad_target();
    if (!kWeights) summary.target = {1, summary.top - target_logit};

    // The sum is zero where no class is possible. The gaps are infinite then, and so is the loss.
    const float sum = summary.sum == 0 ? 1.0f : summary.sum;
    float mass = summary.target.mass;
    float loss = mass * logf(sum) + summary.target.total;
    if (kSmooth) {
      const Gap uniform = summary.uniform;
      const float mean_gap = uniform.mass > 0 ? uniform.total / uniform.mass : infinity();
      loss = weighted(1 - args.smoothing, loss) + args.smoothing * (logf(sum) + mean_gap);
      mass = (1 - args.smoothing) * mass + args.smoothing;
      uniform_share = args.smoothing * (kUniformWeight / uniform.mass);
    }
    if (thread == 0) store(args.loss + index, loss);
    softmax_scale = mass / sum;
    if (kGradient) differentiate();
  }
};

// kBlocks times blockDim.x threads share a row. A block holds several rows only when that is a warp.
template <class Logit, class Target, bool kWeights, bool kSmooth, bool kMasked, bool kGradient,
          int kBlocks>
__device__ void cross_entropy(const Arguments& args) {
  const long long index = static_cast<long long>(blockIdx.x / kBlocks) * blockDim.y + threadIdx.y;
  if (index >= args.rows) return;
  Row<Logit, Target, kWeights, kSmooth, kMasked, kGradient, kBlocks>{args, index}.run();
}
