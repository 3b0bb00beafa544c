// A matmul or a convolution with its epilogue, from the parts of tile.cuh.
//
// Each cluster of thread blocks makes one tile of the result. Its thread blocks divide the summed axis between them, and
// then add up each other's sums straight from shared memory, always in the same order.

struct alignas(4 * kElementBytes) tg_quad {
  tg_element values[4];
};

TG_FUNCTION void tg_add(float4& sum, const float4& more) {
  sum = {sum.x + more.x, sum.y + more.y, sum.z + more.z, sum.w + more.w};
}

TG_FUNCTION float4 tg_load_quad(const tg_element* from, int count, bool aligned) {
  tg_quad quad{};
  if (aligned) {
    quad = *(const tg_quad*)from;
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) quad.values[i] = i < count ? from[i] : 0;
  }
  return {tg_widened(quad.values[0]), tg_widened(quad.values[1]), tg_widened(quad.values[2]),
          tg_widened(quad.values[3])};
}

// Applies the epilogue to the sums of up to four adjacent results, and stores them.
TG_FUNCTION void tg_finish_quad(const tg_matmul& p, tg_element* out, const tg_element* addend, int row,
                                int column, float4 sum) {
  const int count = (int)p.columns - column;
  if (row >= (int)p.rows || count <= 0) return;
  const bool aligned = p.results_are_aligned != 0;
  if (p.bias) tg_add(sum, tg_load_quad(p.bias + column, count, aligned));
  if (p.addend.data) tg_add(sum, tg_load_quad(addend + (row * (int)p.addend.row + column), count, aligned));
  const auto clamped = [low = (float)p.low, high = (float)p.high](float value) {
    return tg_narrowed(value < low ? low : value > high ? high : value);
  };
  const tg_quad quad{{clamped(sum.x), clamped(sum.y), clamped(sum.z), clamped(sum.w)}};
  tg_element* to = out + (row * (int)p.out.row + column);
  if (aligned) {
    *(tg_quad*)to = quad;
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (i < count) to[i] = quad.values[i];
  }
}

TG_FUNCTION float4 tg_cluster_sum(const float4* own, int parts) {
  float4 sum{};
#if __CUDA_ARCH__ >= 900
  float4 shares[kMostParts] = {};
#pragma unroll
  for (int part = 0; part < kMostParts; ++part) {
    float4& share = shares[part];
    if (part < parts) {
      asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
                   : "=f"(share.x), "=f"(share.y), "=f"(share.z), "=f"(share.w)
                   : "r"(tg_in_block(tg_on_chip(own), part)) : "memory");
    }
  }
#pragma unroll
  for (int part = 0; part < kMostParts; ++part) tg_add(sum, shares[part]);
#endif
  return sum;
}

template <class Tile, class Sums>
TG_FUNCTION void tg_finish_tile(const tg_matmul& p, const Sums& sums, float* board, int batch, int first_row,
                                int first_column, int part, int parts) {
  constexpr int pitch = Tile::columns + 8, layer = Tile::rows * pitch;
  constexpr int across = Tile::columns / 4, quads = Tile::rows * across;
  float* own = board + Tile::first_slice() * layer + Tile::first_row() * pitch + Tile::first_column();
  sums.each([&](int row, int column, float sum) { own[row * pitch + column] = sum; });
  TG_SYNC();

  const auto place = [&](uint quad) { return (float4*)(board + quad / across * pitch) + quad % across; };
  const auto block_sum = [&](int quad) {
    float4 sum = *place(quad);
#pragma unroll
    for (int i = 1; i < Tile::depth_warps; ++i) tg_add(sum, place(quad)[i * layer / 4]);
    return sum;
  };
  tg_element* out = tg_matrix(p, p.out, batch);
  const tg_element* addend = tg_matrix(p, p.addend, batch);
  const auto finish = [&](uint quad, float4 sum) {
    tg_finish_quad(p, out, addend, first_row + quad / across, first_column + quad % across * 4, sum);
  };
  if (parts == 1) {
#pragma unroll 2
    for (int quad = TG_THREAD; quad < quads; quad += Tile::threads) finish(quad, block_sum(quad));
    return;
  }
  if (Tile::depth_warps > 1) {
    for (int quad = TG_THREAD; quad < quads; quad += Tile::threads) *place(quad) = block_sum(quad);
  }
  tg_cluster_sync();
#pragma unroll 1
  for (int quad = quads * part / parts + TG_THREAD; quad < quads * (part + 1) / parts; quad += Tile::threads)
    finish(quad, tg_cluster_sum(place(quad), parts));
  tg_cluster_sync();
}

template <class Tile>
TG_FUNCTION tg_window_rows tg_find_windows(const tg_matmul& p, int first_row) {
  __shared__ int4 corners[Tile::rows];
  const int height = p.y.size, width = p.x.size;
  for (int i = TG_THREAD; i < Tile::rows; i += Tile::threads) {
    const uint row = first_row + i, line = row / (uint)p.x.outputs, image = line / (uint)p.y.outputs;
    const int y = (line - image * (uint)p.y.outputs) * (int)p.y.stride - (int)p.y.padding;
    const int x = (row - line * (uint)p.x.outputs) * (int)p.x.stride - (int)p.x.padding;
    corners[i] = {(((int)image * height + y) * width + x) * (int)p.channels, row < p.rows ? y : height, x, 0};
  }
  TG_SYNC();
  return {corners, (int)p.channels, (int)p.x.taps, (int)p.y.dilation, (int)p.x.dilation, height, width};
}

template <class Tile, tg_form FormOfA, tg_form FormOfB, bool Convolves>
TG_FUNCTION void tg_run_matmul(const tg_matmul& p, int parts) {
  extern __shared__ uint4 shared[];
  if (!p.b_is_constant) tg_await();
  const uint tile = TG_BLOCK / (uint)parts, across = ((uint)p.columns - 1) / Tile::columns + 1;
  const uint down = ((uint)p.rows - 1) / Tile::rows + 1;
  const int part = TG_BLOCK - tile * parts, batch = tile / (across * down);
  const int first_row = tile / across % down * Tile::rows, first_column = tile % across * Tile::columns;
  const uint all_rounds = ((uint)p.depth - 1) / Tile::depth + 1;
  const int first_round = all_rounds * part / parts, rounds = all_rounds * (part + 1) / parts - first_round;

  const auto a = [&] {
    if constexpr (Convolves) {
      return tg_source<Tile, Tile::rows, FormOfA, tg_window_rows>{p.a.data, tg_find_windows<Tile>(p, first_row),
                                                                  (int)p.depth};
    } else {
      return tg_plain_source<Tile, Tile::rows, FormOfA>(p, p.a, batch, first_row, p.rows);
    }
  }();
  const auto b = tg_plain_source<Tile, Tile::columns, FormOfB>(p, p.b, batch, first_column, p.columns);
  const auto sums = tg_multiply<Tile>(a, b, (char*)shared, first_round * Tile::depth, rounds);
  tg_finish_tile<Tile>(p, sums, (float*)shared, batch, first_row, first_column, part, parts);
}
