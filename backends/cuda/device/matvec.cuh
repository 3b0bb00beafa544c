// A few rows times a matrix of weights that is read once, in a megakernel. The matrix is stored a column at a time.

struct tg_float16 {
  static constexpr bool is_brain_float = false;
  ushort bits;
};
struct tg_bfloat16 {
  static constexpr bool is_brain_float = true;
  ushort bits;
};

TG_FUNCTION float tg_real(float value) { return value; }
TG_FUNCTION float tg_real(tg_float16 value) { return tg_from_float16(value.bits); }
TG_FUNCTION float tg_real(tg_bfloat16 value) { return tg_from_bfloat16(value.bits); }
TG_FUNCTION void tg_assign(float& to, float value) { to = value; }
TG_FUNCTION void tg_assign(tg_float16& to, float value) { to.bits = tg_to_float16(value); }
TG_FUNCTION void tg_assign(tg_bfloat16& to, float value) { to.bits = tg_to_bfloat16(value); }

// The one or two elements of a 32-bit word. The first argument only names their type.
TG_FUNCTION void tg_widen(float, uint word, float* to) { to[0] = TG_FLOAT(word); }
TG_FUNCTION void tg_widen(tg_float16, uint word, float* to) {
  const float2 pair = tg_from_float16_pair(word);
  to[0] = pair.x;
  to[1] = pair.y;
}
TG_FUNCTION void tg_widen(tg_bfloat16, uint word, float* to) {
  to[0] = TG_FLOAT(word << 16);
  to[1] = TG_FLOAT(word & 0xFFFF0000u);
}

template <class Element>
TG_FUNCTION void tg_widen_vector(uint4 vector, float* to) {
  constexpr int per_word = 4 / sizeof(Element);
  tg_widen(Element{}, vector.x, to);
  tg_widen(Element{}, vector.y, to + per_word);
  tg_widen(Element{}, vector.z, to + 2 * per_word);
  tg_widen(Element{}, vector.w, to + 3 * per_word);
}

TG_FUNCTION uint4 tg_kept_if(bool kept, uint4 vector) {
  const uint mask = kept ? ~0u : 0;
  return {vector.x & mask, vector.y & mask, vector.z & mask, vector.w & mask};
}

template <class Element>
TG_FUNCTION float tg_first_of(uint word) {
  float elements[2];
  tg_widen(Element{}, word, elements);
  return elements[0];
}

// The left operand. If it is aligned, each of its rows is a whole number of vectors of 16 bytes.
template <class Element, int RowStride, int Stride, bool Aligned>
struct tg_rows {
  static constexpr bool has_wide_vectors = Aligned && sizeof(Element) == 4;
  const Element* data;

  // `Count` is 4 or 8, and `first` a multiple of it. Elements from `end` on are zeros.
  template <int Count>
  __device__ __forceinline__ void load(int row, int first, int end, float* to) const {
    const Element* from = data + row * RowStride + first * Stride;
    if constexpr (!Aligned) {
#pragma unroll
      for (int i = 0; i < Count; ++i) to[i] = first + i < end ? tg_real(from[i * Stride]) : 0;
    } else if constexpr (Count * sizeof(Element) == 8) {
      const uint2 words = *(const uint2*)from;
      tg_widen(Element{}, words.x, to);
      tg_widen(Element{}, words.y, to + 2);
    } else {
#pragma unroll
      for (int i = 0; i < Count; i += 16 / sizeof(Element)) tg_widen_vector<Element>(*(const uint4*)(from + i), to + i);
    }
  }
};

// What a thread has asked memory for, and not yet multiplied. Only the parts that a kernel uses take registers.
struct tg_weight_batch {
  uint4 vectors[TG_MOST_VECTORS];
  uint scales[TG_MOST_VECTORS];
  uint zeros[TG_MOST_VECTORS];
  uint biases[2];
  int column;
};

// Weights give a `Dot` for a left operand: one lane's running sum over some vectors of a column and a row. A
// vector that is not `inside` the column adds nothing.
template <class Element, int Depth>
struct tg_plain_weights {
  static constexpr int per_vector = 16 / sizeof(Element), vectors = Depth / per_vector;
  const char* data;

  __device__ __forceinline__ void load(tg_weight_batch& batch, int slot, uint column, uint first, int further) const {
    batch.vectors[slot] = tg_load_once<16>(data + ((ulong)column * vectors + first) * 16 + further * 16);
  }

  template <class Left, bool = true>
  struct Dot {
    float sum = 0;

    __device__ __forceinline__ void add(const tg_weight_batch& batch, int slot, const Left& left, int row, int vector,
                                        bool inside) {
      // Neighbouring lanes read floats 32 bytes apart. Half of them start with their second four, so that no two
      // meet in a bank of shared memory.
      constexpr bool staggers = Left::has_wide_vectors && per_vector == 8;
      const int lead = staggers ? TG_THREAD & 4 : 0;
      const uint4 stored = batch.vectors[slot];
      float weights[per_vector], x[per_vector];
      // NVRTC 13.0 does not finish compiling a choice between whole vectors here.
      tg_widen_vector<Element>({lead ? stored.z : stored.x, lead ? stored.w : stored.y, lead ? stored.x : stored.z,
                                lead ? stored.y : stored.w},
                               weights);
      if constexpr (staggers) {
        left.template load<4>(row, vector * 8 + lead, Depth, x);
        left.template load<4>(row, vector * 8 + 4 - lead, Depth, x + 4);
      } else {
        left.template load<per_vector>(row, vector * per_vector, Depth, x);
      }
      float part = x[0] * weights[0];
#pragma unroll
      for (int i = 1; i < per_vector; ++i) part += x[i] * weights[i];
      sum += inside ? part : 0;
    }
    __device__ __forceinline__ float share() const { return sum; }
  };

#if __CUDA_ARCH__ >= 800
  // The matrix units need no conversions.
  template <int RowStride>
  struct Dot<tg_rows<Element, RowStride, 1, true>, sizeof(Element) == 2> {
    float sum = 0;

    __device__ __forceinline__ void add(const tg_weight_batch& batch, int slot, const tg_rows<Element, RowStride, 1, true>& left,
                                        int row, int vector, bool inside) {
      const uint4 x = *(const uint4*)(left.data + row * RowStride + vector * per_vector);
      sum += tg_quad_dot<Element::is_brain_float>(tg_kept_if(inside, batch.vectors[slot]), tg_kept_if(inside, x));
    }
    __device__ __forceinline__ float share() const { return tg_has_quad_dot() ? sum : 0; }
  };
#endif
};

struct tg_middle_zero {};
struct tg_packed_zero {};

// Blocks of codes, as op::BlockFormat describes them. A vector lies within one block.
//
// A code is never converted. Masked where it lies in its half of a word, its bits are the denormal float
// `code * 2^(shift - 149)`. The left operand is staged on the chip with `2^(64 - shift)` in it, beside the plain
// sum of each vector's elements, which takes the zero point. So an element must be below 2^64.
template <int Bits, int VectorBytes, int VectorsPerBlock, int Blocks, class Scale, class Zero>
struct tg_block_weights {
  static constexpr int per_vector = 8 * VectorBytes / Bits, vectors = Blocks * VectorsPerBlock;
  // Four more floats hold the sum, and put neighbouring lanes in different banks.
  static constexpr int pitch = per_vector + 4;
  static constexpr uint mask = (1u << Bits) - 1;
  const char* codes;
  const char* scales;
  const char* zeros;

  template <int Depth, class Left>
  static __device__ __forceinline__ void stage(const Left& left, int rows, float* staged) {
    constexpr int quads = per_vector / 4;
    const int all = rows * vectors * quads;
#pragma unroll 4
    for (int base = 0; base < all; base += TG_THREADS) {
      const uint quad = base + TG_THREAD, vector = quad / quads, first = quad % (vectors * quads) * 4;
      float x[4] = {};
      if (quad < all && first < Depth) left.template load<4>(vector / vectors, first, Depth, x);
      float sum = (x[0] + x[1]) + (x[2] + x[3]);
#pragma unroll
      for (int gap = quads / 2; gap > 0; gap /= 2) sum += __shfl_xor_sync(~0u, sum, gap);
#pragma unroll
      for (int i = 0; i < 4; ++i) x[i] *= TG_FLOAT((127 + 64 - (first + i) * Bits % 16) << 23);
      if (quad >= all) continue;
      *(float4*)(staged + vector * pitch + quad % quads * 4) = {x[0], x[1], x[2], x[3]};
      if (quad % quads == 0) staged[vector * pitch + per_vector] = sum;
    }
    TG_SYNC();
  }

  static __device__ __forceinline__ uint load_zero(tg_middle_zero, const char*, long, int) { return 0; }
  static __device__ __forceinline__ uint load_zero(tg_packed_zero, const char* zeros, long column, int block) {
    return tg_load_once<1>(zeros + column * tg_ceil_divide(Blocks * Bits, 8) + block * Bits / 8).x;
  }
  template <class Real>
  static __device__ __forceinline__ uint load_zero(Real, const char* zeros, long column, int block) {
    return tg_load_once<sizeof(Real)>(zeros + (column * Blocks + block) * sizeof(Real)).x;
  }
  static __device__ __forceinline__ float zero_of(tg_middle_zero, uint, int) { return 1 << (Bits - 1); }
  static __device__ __forceinline__ float zero_of(tg_packed_zero, uint byte, int block) {
    return byte >> block * Bits % 8 & mask;
  }
  template <class Real>
  static __device__ __forceinline__ float zero_of(Real, uint word, int) {
    return tg_first_of<Real>(word);
  }

  __device__ __forceinline__ void load(tg_weight_batch& batch, int slot, uint column, uint first, int further) const {
    const uint block = (first + further) / VectorsPerBlock;
    batch.vectors[slot] =
        tg_load_once<VectorBytes>(codes + ((ulong)column * vectors + first) * VectorBytes + further * VectorBytes);
    batch.scales[slot] = load_zero(Scale{}, scales, column, block);
    batch.zeros[slot] = load_zero(Zero{}, zeros, column, block);
  }

  template <class Staged>
  struct Dot {
    float sum = 0;

    __device__ __forceinline__ void add(const tg_weight_batch& batch, int slot, const float* staged, int row, int vector,
                                        bool inside) {
      const uint4 stored = batch.vectors[slot];
      const uint words[4] = {stored.x, stored.y, stored.z, stored.w};
      const float* x = staged + (row * vectors + vector) * pitch;
      float parts[2] = {};
#pragma unroll
      for (int first = 0; first < per_vector; first += 4) {
        const float4 quad = *(const float4*)(x + first);
        const float elements[4] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int bit = (first + i) * Bits;
          parts[i % 2] += elements[i] * TG_FLOAT(words[bit / 32] >> (bit & 16) & mask << bit % 16);
        }
      }
      const float zero = zero_of(Zero{}, batch.zeros[slot], (uint)vector / VectorsPerBlock);
      const float part = (parts[0] + parts[1]) * 0x1p85f - zero * x[per_vector];
      if (inside) sum += tg_first_of<Scale>(batch.scales[slot]) * part;
    }
    __device__ __forceinline__ float share() const { return sum; }
  };
};

// Of each of `Parts` runs of `Period` columns, a thread block makes `Slice`. `Lanes` threads share one or two
// `Columns`, and each keeps `Batch` vectors of each in flight. `Bias` is the type of a constant's elements, or
// tg_no_bias. Lanes with nothing to do repeat the last column or vector, which is quicker than branching.
struct tg_no_bias {};
template <class Weights, class Bias, int Parts, int Period, int Slice, int Lanes, int Columns, int Batch>
struct tg_matvec {
  static constexpr int in_round = TG_THREADS / Lanes * Columns, rounds = tg_ceil_divide(Parts * Slice, in_round);
  static constexpr int chunks = tg_ceil_divide(Weights::vectors, Lanes * Batch);
  static constexpr bool has_bias = sizeof(Bias) > 1;
  Weights weights;
  const char* bias;

  static __device__ __forceinline__ bool warp_has_work(int round) {
    return round * in_round + ((uint)TG_THREAD & ~31) / Lanes * Columns < Parts * Slice &&
           (TG_GRID * Slice < Period + Slice || TG_BLOCK * Slice < Period);
  }

  // This thread's first column in that round, or one past the matrix.
  static __device__ __forceinline__ int column_of(int round) {
    const uint own = round * in_round + (uint)TG_THREAD / Lanes * Columns;
    const uint part = Parts == 1 ? 0 : Parts == 2 ? own >= Slice : own / Slice;
    const uint in_period = TG_BLOCK * Slice + own - part * Slice;
    return own < Parts * Slice && in_period < Period ? part * Period + in_period : Parts * Period;
  }

  static __device__ __forceinline__ bool is_inside(int first, int slot) {
    return ((chunks - 1) * Batch + slot + 1) * Lanes <= Weights::vectors || first + slot * Lanes < Weights::vectors;
  }

  __device__ __forceinline__ void load(tg_weight_batch& batch, int round, int chunk) const {
    const int first = chunk * Lanes * Batch + (uint)TG_THREAD % Lanes;
    batch.column = column_of(round);
#pragma unroll
    for (int slot = 0; slot < Batch; ++slot) {
#pragma unroll
      for (int i = 0; i < Columns; ++i) {
        weights.load(batch, slot * Columns + i, min(batch.column + i, Parts * Period - 1),
                     is_inside(first, slot) ? first : Weights::vectors - 1, is_inside(first, slot) ? slot * Lanes : 0);
      }
    }
#pragma unroll
    for (int i = 0; i < Columns && has_bias; ++i)
      batch.biases[i] = tg_load_once<sizeof(Bias)>(bias + min(batch.column + i, Parts * Period - 1) * sizeof(Bias)).x;
  }

  // Asks for the first weights, which need not wait for the left operand.
  __device__ __forceinline__ void start(tg_weight_batch& batch) const {
    // Registers that are set on only one path would stay taken throughout the kernel.
    batch = {};
    if (warp_has_work(0)) load(batch, 0, 0);
  }

  // Adds the batch's part of a row's results to the `sums` of the lanes that `keep` them.
  template <class Left>
  static __device__ __forceinline__ void multiply(const tg_weight_batch& batch, int chunk, const Left& left, int row,
                                                  bool keep, float* sums) {
    const int first = chunk * Lanes * Batch + (uint)TG_THREAD % Lanes;
    typename Weights::template Dot<Left> dots[Columns];
#pragma unroll
    for (int slot = 0; slot < Batch; ++slot) {
      const bool inside = is_inside(first, slot);
#pragma unroll
      for (int i = 0; i < Columns; ++i)
        dots[i].add(batch, slot * Columns + i, left, row, inside ? first + slot * Lanes : Weights::vectors - 1, inside);
    }
#pragma unroll
    for (int i = 0; i < Columns; ++i) {
      float sum = dots[i].share();
#pragma unroll
      for (int gap = Lanes / 2; gap > 0; gap /= 2) sum += __shfl_xor_sync(~0u, sum, gap);
      if (keep) sums[i] += sum;
    }
  }

  // Calls `finish(row, column, sum)` in one thread for each result.
  template <class Left, class Finish>
  __device__ __forceinline__ void run(tg_weight_batch& batch, const Left& left, int rows, const Finish& finish) const {
    const int lane = (uint)TG_THREAD % Lanes;
#pragma unroll 1
    for (int round = 0; round < rounds && warp_has_work(round); ++round) {
      const int column = batch.column;
      float sums[Columns] = {};
#pragma unroll 1
      for (int chunk = 0; chunk < chunks; ++chunk) {
#pragma unroll 1
        for (int row = 0; row < rows; ++row) multiply(batch, chunk, left, row, rows == 1 || lane == row, sums);
        const bool is_last = chunk + 1 == chunks;
        if constexpr (has_bias) {
#pragma unroll
          for (int i = 0; i < Columns; ++i) sums[i] += is_last ? tg_first_of<Bias>(batch.biases[i]) : 0;
        }
        if (!is_last || (rounds > 1 && warp_has_work(round + 1))) load(batch, round + is_last, is_last ? 0 : chunk + 1);
      }
#pragma unroll
      for (int i = 0; i < Columns; ++i) {
        if (lane < rows && column + i < Parts * Period) finish(lane, column + i, sums[i]);
      }
    }
  }
};

// Brings up to `most` bytes of each of this thread block's runs of columns into the second-level cache.
TG_FUNCTION void tg_prefetch_columns(const char* matrix, int column_bytes, int parts, int period, int slice, int most) {
  const int bytes = min(min(slice, period - TG_BLOCK * slice) * column_bytes, most);
  for (int part = 0; part < parts; ++part)
    tg_prefetch(matrix + (long)(part * period + TG_BLOCK * slice) * column_bytes, bytes);
}
