// out = clamp(a * b + bias + addend), a tile for each work-group. Matmuls and convolutions differ
// only in where element (m, k) of `a` lies. The host defines:
//   QUADS        a work-item sums 4 * QUADS rows by 4 * QUADS columns
//   CONVOLUTION  1 if `a` is the windows of a channels-last image
//   B_ALONG_K    1 if neighbours in `b` differ in k, 0 if in n

#define SIDE 16
#define EACH (4 * QUADS)
#define TILE (SIDE * EACH)
#define DEPTH 16
// One more than a row needs, to spread a column over the memory banks.
#define ROW_QUADS (TILE / 4 + 1)

// These mirror the structs in contraction.cpp.
typedef struct {
  long row, column, batch[3];
} TileOperand;

typedef struct {
  int input, output, taps, stride, dilation, pad;
} TileWindow;

typedef struct {
  TileOperand a, b, bias, addend, out;
  int m, n, k, batch[3];
  int splits, k_per_split, has_bias, has_addend, channels, unused;
  TileWindow y, x;
  float low, high;
} TileProblem;

int3 batch_coordinates(const TileProblem* p, int batch) {
  const int outer = batch / p->batch[2];
  return (int3)(outer / p->batch[1], outer % p->batch[1], batch % p->batch[2]);
}

long start_of(const TileOperand* operand, int3 batch) {
  return batch.x * operand->batch[0] + batch.y * operand->batch[1] + batch.z * operand->batch[2];
}

void finish(const TileProblem* p, int3 batch, int m, int n, float sum, __global const float* bias,
            __global const float* addend, __global float* out) {
  if (p->has_bias) sum += bias[start_of(&p->bias, batch) + n];
#if CONVOLUTION
  // Its groups are the last batch axis, which leaves the addend's other two for the image and the line.
  const int line = m / p->x.output;
  const long at = start_of(&p->addend, (int3)(line / p->y.output, line % p->y.output, batch.z)) +
                  m % p->x.output * p->addend.row;
#else
  const long at = start_of(&p->addend, batch) + m * p->addend.row;
#endif
  if (p->has_addend) sum += addend[at + n];
  out[start_of(&p->out, batch) + m * p->out.row + n] = sum < p->low ? p->low : sum > p->high ? p->high : sum;
}

#define KERNEL __kernel __attribute__((reqd_work_group_size(SIDE * SIDE, 1, 1)))
#define BUFFER(name) __global char* name##_base, ulong name##_offset
#define FLOATS(name) ((__global float*)(name##_base + name##_offset))

KERNEL void contract(TileProblem p, BUFFER(bias), BUFFER(addend), BUFFER(out), __global float* partial, BUFFER(a),
                     BUFFER(b)) {
  __global const float* restrict a = FLOATS(a);
  __global const float* restrict b = FLOATS(b);
  __local float4 a_tile[DEPTH * ROW_QUADS];
  __local float4 b_tile[DEPTH * ROW_QUADS];
  const int item = get_local_id(0), fast = item % SIDE, slow = item / SIDE;

  const int tiles_n = (p.n + TILE - 1) / TILE, tiles = tiles_n * ((p.m + TILE - 1) / TILE);
  const int tile = (int)get_group_id(0) % tiles, layer = (int)get_group_id(0) / tiles;
  const int m0 = tile / tiles_n * TILE, n0 = tile % tiles_n * TILE;
  const int3 batch = batch_coordinates(&p, layer / p.splits);
  const int k_begin = layer % p.splits * p.k_per_split, k_end = min(p.k, k_begin + p.k_per_split);

  // What this work-item fetches. Rows and columns past the edge repeat the last, and are never stored.
  long a_at[EACH], b_at[EACH];
  int top[EACH], left[EACH];
#if B_ALONG_K
#define B_K(i) fast
#define B_N(i) (slow + SIDE * (i))
#else
#define B_K(i) (item / TILE + SIDE * SIDE / TILE * (i))
#define B_N(i) (item % TILE)
#endif
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    const int m = min(m0 + slow + SIDE * i, p.m - 1);
#if CONVOLUTION
    const int line = m / p.x.output;
    top[i] = line % p.y.output * p.y.stride - p.y.pad;
    left[i] = m % p.x.output * p.x.stride - p.x.pad;
    a_at[i] = start_of(&p.a, batch) + (((long)(line / p.y.output) * p.y.input + top[i]) * p.x.input + left[i]) * p.a.row;
#else
    a_at[i] = start_of(&p.a, batch) + m * p.a.row;
#endif
    b_at[i] = start_of(&p.b, batch) + min(n0 + B_N(i), p.n - 1) * p.b.column + B_K(i) * p.b.row;
  }

  float4 sums[EACH][QUADS];
#pragma unroll
  for (int i = 0; i < EACH * QUADS; ++i) sums[i / QUADS][i % QUADS] = 0.0f;

  // Each turn fetches a slab into registers while it multiplies the one before.
  for (int k0 = k_begin; k0 < k_end + DEPTH; k0 += DEPTH) {
    float a_next[EACH], b_next[EACH];
    const int k = k0 + fast;
#if CONVOLUTION
    const uint tap = (uint)k / p.channels;
    const int down = tap / p.x.taps * p.y.dilation, across = tap % p.x.taps * p.x.dilation;
    const long a_step = ((long)down * p.x.input + across) * p.a.row + (k - tap * p.channels);
#define INSIDE(i) ((uint)(top[i] + down) < (uint)p.y.input && (uint)(left[i] + across) < (uint)p.x.input)
#else
    const long a_step = k * p.a.column;
#define INSIDE(i) true
#endif
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
      a_next[i] = k < k_end && INSIDE(i) ? a[a_at[i] + a_step] : 0.0f;
      b_next[i] = k0 + B_K(i) < k_end ? b[b_at[i] + k0 * p.b.row] : 0.0f;
    }

    if (k0 > k_begin) {
#pragma unroll
      for (int d = 0; d < DEPTH; ++d) {
#pragma unroll
        for (int i = 0; i < QUADS * QUADS; ++i) {
          const int r = i / QUADS, c = i % QUADS;
          const float4 rows = a_tile[d * ROW_QUADS + r * SIDE + slow];
          const float4 columns = b_tile[d * ROW_QUADS + c * SIDE + fast];
          sums[4 * r][c] += rows.x * columns;
          sums[4 * r + 1][c] += rows.y * columns;
          sums[4 * r + 2][c] += rows.z * columns;
          sums[4 * r + 3][c] += rows.w * columns;
        }
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
      ((__local float*)a_tile)[fast * ROW_QUADS * 4 + slow + SIDE * i] = a_next[i];
      ((__local float*)b_tile)[B_K(i) * ROW_QUADS * 4 + B_N(i)] = b_next[i];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

#pragma unroll
  for (int i = 0; i < EACH * QUADS; ++i) {
    const int row = i / QUADS, m = m0 + (row / 4 * SIDE + slow) * 4 + row % 4;
    const float4 quad = sums[row][i % QUADS];
    const float values[4] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int n = n0 + (i % QUADS * SIDE + fast) * 4 + j;
      if (m >= p.m || n >= p.n) continue;
      if (p.splits > 1) {
        partial[(layer * p.m + m) * p.n + n] = values[j];
      } else {
        finish(&p, batch, m, n, values[j], FLOATS(bias), FLOATS(addend), FLOATS(out));
      }
    }
  }
}

// Adds up what the splits of k left in `partial`, in a fixed order.
KERNEL void gather_splits(TileProblem p, BUFFER(bias), BUFFER(addend), BUFFER(out), __global const float* partial) {
  const int size = p.m * p.n, batch = (int)get_global_id(0) / size, at = (int)get_global_id(0) % size;
  if (batch >= p.batch[0] * p.batch[1] * p.batch[2]) return;
  float sum = 0.0f;
#pragma unroll 4
  for (int split = 0; split < p.splits; ++split) sum += partial[(batch * p.splits + split) * size + at];
  finish(&p, batch_coordinates(&p, batch), at / p.n, at % p.n, sum, FLOATS(bias), FLOATS(addend), FLOATS(out));
}
