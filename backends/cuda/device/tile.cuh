// The parts of a tiled matmul, for compute capability 8.0 and later.
//
// Both operands are brought into shared memory as rows that run along the summed axis, a few stages ahead of
// the warps that multiply them. Before this text stand the prelude, the type `tg_element` of all operands,
// and the `tg_math kMath` that multiplies them.

constexpr int kElementBytes = sizeof(tg_element);
constexpr int kVectorBytes = 16;
// What one instruction of the matrix units takes of each row.
constexpr int kSliceBytes = 32;

// Strides count elements. `step` goes along the summed axis, or along the columns of a result.
struct tg_matrices {
  tg_element* data;
  long row, step, outer, inner;
};

struct tg_window_axis {
  long size, outputs, taps, stride, dilation, padding;
};

// out[m, n] = clamp(sum over k of a[m, k] * b[n, k] + bias[n] + addend[m, n]), for each of a batch of two
// axes. In a convolution, m is a position in the output, and k a tap and a channel.
struct tg_matmul {
  tg_matrices a, b, out, addend;
  const tg_element* bias;
  long rows, columns, depth, inner_batch;
  double low, high;
  long b_is_constant, results_are_aligned;
  long channels;
  tg_window_axis y, x;
};

TG_FUNCTION tg_element* tg_matrix(const tg_matmul& p, const tg_matrices& all, int batch) {
  const int outer = batch / (int)p.inner_batch;
  return all.data + outer * all.outer + (batch - outer * (int)p.inner_batch) * all.inner;
}

TG_FUNCTION float tg_widened(tg_element value) {
  if constexpr (kMath == tg_math::fp16) return tg_from_float16(value);
  else if constexpr (kMath == tg_math::bf16) return tg_from_bfloat16(value);
  else return value;
}

TG_FUNCTION tg_element tg_narrowed(float value) {
  if constexpr (kMath == tg_math::fp16) return tg_to_float16(value);
  else if constexpr (kMath == tg_math::bf16) return tg_to_bfloat16(value);
  else return value;
}

// A thread block's share of the result, how its warps divide that and the summed axis, and its pipeline.
template <int Rows, int Columns, int RowWarps, int ColumnWarps, int DepthWarps, int Bytes, int Stages>
struct tg_tile {
  static constexpr int rows = Rows, columns = Columns, bytes = Bytes, stages = Stages;
  static constexpr int depth = Bytes / kElementBytes;
  static constexpr int depth_warps = DepthWarps;
  static constexpr int threads = 32 * RowWarps * ColumnWarps * DepthWarps;
  static constexpr int warp_rows = Rows / RowWarps, warp_columns = Columns / ColumnWarps;
  // The padding puts eight rows in a row on different banks.
  static constexpr int pitch = Bytes + kVectorBytes;
  static constexpr int stage_bytes = (Rows + Columns) * pitch;

  TG_FUNCTION int first_row() { return TG_THREAD / 32 % RowWarps * warp_rows; }
  TG_FUNCTION int first_column() { return TG_THREAD / 32 / RowWarps % ColumnWarps * warp_columns; }
  TG_FUNCTION int first_slice() { return TG_THREAD / 32 / (RowWarps * ColumnWarps); }
};

// How an operand lies in memory: in aligned rows, anyhow, or with its rows side by side.
enum class tg_form { vectors, scalars, transposed };

// Finds element k of a tile's row in a plain matrix, or gives false if it is past the last row.
struct tg_plain_rows {
  int first, count, stride, step;

  __device__ int column(int k) const { return k * step; }
  __device__ bool find(int row, int column, int& offset) const {
    offset = (first + row) * stride + column;
    return first + row < count;
  }
};

// The same in the windows of a convolution. Each row has its corner: an offset, then y and x.
struct tg_window_rows {
  const int4* corners;
  int channels, taps_x, dilation_y, dilation_x, height, width;

  __device__ int3 column(int k) const {
    const int tap = (uint)k / (uint)channels, tap_y = (uint)tap / (uint)taps_x;
    const int y = tap_y * dilation_y, x = (tap - tap_y * taps_x) * dilation_x;
    return {(y * width + x - tap) * channels + k, y, x};
  }
  __device__ bool find(int row, int3 column, int& offset) const {
    const int4 corner = corners[row];
    offset = corner.x + column.x;
    return (uint)(corner.y + column.y) < (uint)height && (uint)(corner.z + column.z) < (uint)width;
  }
};

// Copies a tile's rows into a stage, with zeros for all that lies outside the operand.
template <class Tile, int Rows, tg_form Form, class Finder>
struct tg_source {
  const tg_element* data;
  Finder finder;
  int depth;

  __device__ __forceinline__ void fetch(char* stage, int first_k) const {
    constexpr int elements = Form == tg_form::vectors ? kVectorBytes / kElementBytes : 1;
    constexpr int across = Tile::depth / elements, count = (Rows * across - 1) / Tile::threads + 1;
    constexpr bool down = Form == tg_form::transposed;
    static_assert(Tile::threads % (down ? Rows : across) == 0);
    static_assert(count == 1 || count * Tile::threads == Rows * across);
    if (Rows * across < Tile::threads && TG_THREAD >= Rows * across) return;
    const auto row_of = [](int i) {
      return down ? threadIdx.x % Rows : threadIdx.x / across + i * (Tile::threads / across);
    };
    const auto k_of = [](int i) {
      return (down ? threadIdx.x / Rows + i * (Tile::threads / Rows) : threadIdx.x % across) * elements;
    };
    const auto place = [&](int i) { return stage + row_of(i) * Tile::pitch + k_of(i) * kElementBytes; };
    // Nothing copies two bytes in the background.
    constexpr bool by_registers = elements * kElementBytes < 4;
    tg_element held[by_registers ? count : 1];
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const int k = first_k + k_of(i);
      int offset;
      const bool inside = finder.find(row_of(i), finder.column(k), offset) & (k < depth);
      const tg_element* from = data + (inside ? offset : 0);
      const int bytes = inside ? min(depth - k, elements) * kElementBytes : 0;
      if constexpr (by_registers) {
        held[i] = inside ? *from : 0;
      } else if constexpr (Form == tg_form::vectors) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(tg_on_chip(place(i))), "l"(from),
                     "r"(bytes) : "memory");
      } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(tg_on_chip(place(i))), "l"(from),
                     "r"(bytes) : "memory");
      }
    }
#pragma unroll
    for (int i = 0; i < (by_registers ? count : 0); ++i) *(tg_element*)place(i) = held[i];
  }
  __device__ const char* rows(const char* stage, int) const { return stage; }
  __device__ int pitch() const { return Tile::pitch; }
};

template <class Tile, int Rows, tg_form Form>
TG_FUNCTION tg_source<Tile, Rows, Form, tg_plain_rows> tg_plain_source(const tg_matmul& p,
                                                                       const tg_matrices& all, int batch,
                                                                       int first, int count) {
  const int step = Form == tg_form::vectors ? 1 : (int)all.step;
  return {tg_matrix(p, all, batch), {first, count, (int)all.row, step}, (int)p.depth};
}

#define TG_MMA(shape, type)                                                                                  \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "                                        \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                      \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                           \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))

// Adds one slice of 16 rows by 8 columns, on the matrix units.
TG_FUNCTION void tg_multiply_fragments(const uint* left, const uint* right, float* sums) {
  if constexpr (kMath == tg_math::tf32) TG_MMA("m16n8k8", "tf32");
  else if constexpr (kMath == tg_math::fp16) TG_MMA("m16n8k16", "f16");
  else TG_MMA("m16n8k16", "bf16");
}

// A warp's part of the result, spread over its lanes.
template <int Rows, int Columns>
struct tg_sums {
  float values[Rows * Columns / 32] = {};

  // Adds the products of one slice of the rows at `a` and at `b`.
  __device__ __forceinline__ void add(const char* a, int a_pitch, const char* b, int b_pitch) {
    const int lane = threadIdx.x % 32;
    if constexpr (kMath == tg_math::fp32) {
      for (int byte = 0; byte < kSliceBytes; byte += kVectorBytes)
        add_exactly(a + lane / 8 * a_pitch + byte, 4 * a_pitch, b + lane % 8 * b_pitch + byte, 8 * b_pitch);
    } else {
      add_by_matrix_units(tg_on_chip(a) + lane % 16 * a_pitch + lane / 16 * kVectorBytes, 16 * a_pitch,
                          tg_on_chip(b) + lane % 8 * b_pitch + lane / 8 % 2 * kVectorBytes, 8 * b_pitch);
    }
  }

  // Calls `visit(row, column, sum)` for those that this lane holds.
  template <class Visit>
  __device__ __forceinline__ void each(const Visit& visit) const {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < Rows * Columns / 32; ++i) {
      if constexpr (kMath == tg_math::fp32) {
        visit(i % (Rows / 4) * 4 + lane / 8, i / (Rows / 4) * 8 + lane % 8, values[i]);
      } else {
        visit(i / 4 % (Rows / 16) * 16 + i / 2 % 2 * 8 + lane / 4,
              i / 4 / (Rows / 16) * 8 + lane % 4 * 2 + i % 2, values[i]);
      }
    }
  }

 private:
  __device__ __forceinline__ void add_exactly(const char* a, int a_gap, const char* b, int b_gap) {
    float4 left[Rows / 4];
#pragma unroll
    for (int i = 0; i < Rows / 4; ++i) left[i] = *(const float4*)(a + i * a_gap);
#pragma unroll
    for (int j = 0; j < Columns / 8; ++j) {
      const float4 right = *(const float4*)(b + j * b_gap);
#pragma unroll
      for (int i = 0; i < Rows / 4; ++i) {
        float& sum = values[j * (Rows / 4) + i];
        sum = fmaf(left[i].w, right.w,
                   fmaf(left[i].z, right.z, fmaf(left[i].y, right.y, fmaf(left[i].x, right.x, sum))));
      }
    }
  }

  template <int Count>
  TG_FUNCTION void load_fragment(uint (&words)[Count], uint address) {
    if constexpr (Count == 4) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(address) : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                   : "=r"(words[0]), "=r"(words[1]) : "r"(address) : "memory");
    }
    // The units would drop the low bits of a float without rounding.
#pragma unroll
    for (int i = 0; i < (kMath == tg_math::tf32 ? Count : 0); ++i)
      asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(words[i]) : "f"(TG_FLOAT(words[i])));
  }

  __device__ __forceinline__ void add_by_matrix_units(uint a, int a_gap, uint b, int b_gap) {
    uint left[Rows / 16][4];
#pragma unroll
    for (int i = 0; i < Rows / 16; ++i) load_fragment(left[i], a + i * a_gap);
#pragma unroll
    for (int j = 0; j < Columns / 8; ++j) {
      uint right[2];
      load_fragment(right, b + j * b_gap);
#pragma unroll
      for (int i = 0; i < Rows / 16; ++i) tg_multiply_fragments(left[i], right, values + 4 * (j * (Rows / 16) + i));
    }
  }
};

// Sums `rounds` stages' worth of the summed axis, from `first_k` on. The first stages of `b` are asked for
// before earlier kernels have ended. It leaves the stages free.
template <class Tile, class A, class B>
TG_FUNCTION tg_sums<Tile::warp_rows, Tile::warp_columns> tg_multiply(const A& a, const B& b, char* stages,
                                                                     int first_k, int rounds) {
  const auto a_stage = [&](int round) { return stages + round % Tile::stages * Tile::stage_bytes; };
  const auto b_stage = [&](int round) { return a_stage(round) + Tile::rows * Tile::pitch; };
  const auto k_of = [&](int round) { return first_k + round * Tile::depth; };
  constexpr int ahead = Tile::stages - 1;
#pragma unroll 1
  for (int round = 0; round < min(ahead, rounds); ++round) b.fetch(b_stage(round), k_of(round));
  tg_await();

  tg_sums<Tile::warp_rows, Tile::warp_columns> sums;
#pragma unroll 1
  for (int round = -ahead; round < rounds; ++round) {
    if (round >= 0) {
      asm volatile("cp.async.wait_group %0;" ::"n"(ahead - 1) : "memory");
      TG_SYNC();
    }
    if (const int next = round + ahead; next < rounds) {
      a.fetch(a_stage(next), k_of(next));
      if (round >= 0) b.fetch(b_stage(next), k_of(next));
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
    if (round < 0) continue;
    const int first_byte = Tile::first_slice() * kSliceBytes;
    const char* left = a.rows(a_stage(round), k_of(round)) + Tile::first_row() * a.pitch() + first_byte;
    const char* right = b_stage(round) + Tile::first_column() * Tile::pitch + first_byte;
#pragma unroll
    for (int byte = 0; byte < Tile::bytes; byte += Tile::depth_warps * kSliceBytes)
      sums.add(left + byte, a.pitch(), right + byte, Tile::pitch);
  }
  TG_SYNC();
  return sums;
}
