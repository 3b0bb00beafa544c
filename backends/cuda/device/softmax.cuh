// AttentionSteps whose weights are a softmax, from the parts of tile.cuh. A warp takes 16 queries past the keys, a
// tile at a time, and rescales its sums whenever a larger logit turns up. The scores stay in registers, so
// there may be any number of keys.

constexpr int kQueries = 64, kKeys = 64, kWarpQueries = 16;
constexpr bool kExact = kMath == tg_math::fp32;
// As in tg_sums: how many queries a lane has a part of, and how many lanes share each.
constexpr int kSlots = kExact ? 4 : 2, kMates = kExact ? 8 : 4;
constexpr int kSharesPitch = kKeys + 4;

TG_FUNCTION int tg_slot_of(int i) { return kExact ? i % 4 : i / 2 % 2; }
TG_FUNCTION int tg_query_of(int slot) { return slot * (32 / kMates) + TG_THREAD % 32 / kMates; }
TG_FUNCTION int tg_key_of(int i) { return i / 4 * 8 + (kExact ? TG_THREAD % 8 : TG_THREAD % 4 * 2 + i % 2); }
TG_FUNCTION float tg_exp(float x) {
  if (kExact) return expf(x);
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
  return x;
}

TG_FUNCTION uint tg_narrowed_pair(float first, float second) {
  uint pair;
  if constexpr (kMath == tg_math::bf16) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  else asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

// Adds a tile's shares times its values to `mixed`, whose features lie as the keys of the shares do.
template <int Features>
TG_FUNCTION void tg_mix_by_matrix_units(const float* shares, const char* values, int pitch, float* mixed) {
  const uint first = tg_on_chip(values) + TG_THREAD % 16 * pitch + TG_THREAD % 32 / 16 * kVectorBytes;
#pragma unroll
  for (int key = 0; key < kKeys; key += 16) {
    uint left[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) left[i] = tg_narrowed_pair(shares[key / 2 + 2 * i], shares[key / 2 + 2 * i + 1]);
#pragma unroll
    for (int feature = 0; feature < Features; feature += 16) {
      uint right[4];
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(right[0]), "=r"(right[1]), "=r"(right[2]), "=r"(right[3])
                   : "r"(first + key * pitch + feature * kElementBytes) : "memory");
      tg_multiply_fragments(left, right, mixed + feature / 2);
      tg_multiply_fragments(left, right + 2, mixed + feature / 2 + 4);
    }
  }
}

// The same in float32, by way of the warp's own `room`. A lane has four adjacent features of every 32.
template <int Features>
TG_FUNCTION void tg_mix_exactly(const float* shares, float* room, const char* values, int pitch, float* mixed) {
#pragma unroll
  for (int i = 0; i < kKeys / 2; ++i) room[tg_query_of(tg_slot_of(i)) * kSharesPitch + tg_key_of(i)] = shares[i];
  __syncwarp();
#pragma unroll 4
  for (int key = 0; key < kKeys; key += 4) {
    tg_pack<float> left[kSlots];
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot)
      left[slot] = *(const tg_pack<float>*)(room + tg_query_of(slot) * kSharesPitch + key);
#pragma unroll
    for (int i = 0; i < 4 * Features / 32; ++i) {
      const int k = i % 4, run = i / 4;
      const auto right = ((const tg_pack<float>*)(values + (key + k) * pitch))[run * 8 + TG_THREAD % 8];
#pragma unroll
      for (int j = 0; j < 16; ++j) mixed[run * 16 + j] = fmaf(left[j % 4].at[k], right.at[j / 4], mixed[run * 16 + j]);
    }
  }
}

// `logit(row, key, score)` counts rows through the whole batch. Depth and Features are powers of two that
// cover those of the matmuls. All operands' rows are aligned vectors; those of the values run along the features.
template <int Depth, int Features, bool HasBias, bool HasAddend, bool NanAsZero, class Logit>
TG_FUNCTION void tg_attend_by_softmax(const tg_matmul& first, const tg_matmul& second, const Logit& logit) {
  using QueryKey = tg_tile<kQueries, kKeys, kQueries / kWarpQueries, 1, 1, Depth * kElementBytes, 2>;
  using WeightValue = tg_tile<kQueries, kKeys, kQueries / kWarpQueries, 1, 1, Features * kElementBytes, 2>;
  constexpr int stage_bytes = kKeys * (QueryKey::pitch + WeightValue::pitch);
  extern __shared__ uint4 shared[];
  char* const stages = (char*)shared + kQueries * QueryKey::pitch;
  const int queries = first.rows, keys = first.columns, features = second.columns;
  const uint down = (queries - 1) / kQueries + 1;
  const int batch = TG_BLOCK / down, first_query = TG_BLOCK % down * kQueries;
  const auto stage_of = [&](int key) { return stages + key / kKeys % 2 * stage_bytes; };
  const auto fetch = [&](int key) {
    tg_plain_source<QueryKey, kKeys, tg_form::vectors>(first, first.b, batch, key, keys).fetch(stage_of(key), 0);
    const tg_source<WeightValue, kKeys, tg_form::vectors, tg_plain_rows> values{
        tg_matrix(second, second.b, batch), {key, keys, (int)second.b.step, 1}, features};
    values.fetch(stage_of(key) + kKeys * QueryKey::pitch, 0);
  };
  const tg_element* const addend = tg_matrix(first, first.addend, batch);
  const float lowest = TG_FLOAT(0xFF800000u);
  int query[kSlots];
  float top[kSlots], total[kSlots] = {}, mixed[Features / 2] = {};
#pragma unroll
  for (int slot = 0; slot < kSlots; ++slot) {
    query[slot] = first_query + QueryKey::first_row() + tg_query_of(slot);
    top[slot] = lowest;
  }
  const auto logit_of = [&](int slot, int key, float score) {
    const int row = min(query[slot], queries - 1);
    if (HasBias) score += tg_widened(first.bias[key]);
    if (HasAddend) score += tg_widened(addend[row * (int)first.addend.row + key]);
    return logit(batch * queries + row, key, score);
  };
  // One logit for each lane, only to bring a tile's mask into the nearest cache while its keys arrive.
  const auto rehearse = [&](int key) { return logit_of(0, min(key + TG_THREAD % 32 * 2, keys - 1), 0); };

  tg_await();
  tg_plain_source<QueryKey, kQueries, tg_form::vectors>(first, first.a, batch, first_query, queries)
      .fetch((char*)shared, 0);
  fetch(0);
  float rehearsed = rehearse(0);
#pragma unroll 1
  for (int key = 0; key < keys; key += kKeys) {
    asm volatile("cp.async.wait_all;" ::: "memory");
    // This adds zero, but the compiler cannot know that, and so keeps the rehearsal.
    total[0] += TG_FLOAT(TG_BITS(rehearsed) & (uint)(first.depth >> 32));
    TG_SYNC();
    if (key + kKeys < keys) fetch(key + kKeys), rehearsed = rehearse(key + kKeys);
    if (first_query + QueryKey::first_row() >= queries) continue;

    tg_sums<kWarpQueries, kKeys> scores;
#pragma unroll 4
    for (int byte = 0; byte < QueryKey::bytes; byte += kSliceBytes) {
      scores.add((char*)shared + QueryKey::first_row() * QueryKey::pitch + byte, QueryKey::pitch,
                 stage_of(key) + byte, QueryKey::pitch);
    }
    float* const shares = scores.values;
    float peak[kSlots], shift[kSlots], shrink[kSlots];
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) peak[slot] = top[slot];
    const auto find_logits = [&](bool is_whole) {
#pragma unroll
      for (int i = 0; i < kKeys / 2; ++i) {
        const bool inside = is_whole || key + tg_key_of(i) < keys;
        const int slot = tg_slot_of(i);
        const float value = logit_of(slot, inside ? key + tg_key_of(i) : key, shares[i]);
        shares[i] = inside ? value : lowest;
        peak[slot] = fmaxf(peak[slot], shares[i]);
      }
    };
    // Two copies, so that whole tiles have no tests and constant offsets.
    key + kKeys <= keys ? find_logits(true) : find_logits(false);
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
#pragma unroll
      for (int gap = 1; gap < kMates; gap *= 2) peak[slot] = fmaxf(peak[slot], __shfl_xor_sync(~0u, peak[slot], gap));
      // Keys that are all masked so far count for nothing. If it stays so, the result is 0 / 0.
      shift[slot] = peak[slot] == lowest ? 0 : peak[slot];
      shrink[slot] = tg_exp(top[slot] - shift[slot]);
      total[slot] *= shrink[slot];
      top[slot] = peak[slot];
    }
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) total[tg_slot_of(i)] += shares[i] = tg_exp(shares[i] - shift[tg_slot_of(i)]);
#pragma unroll
    for (int i = 0; i < Features / 2; ++i) mixed[i] *= shrink[tg_slot_of(i)];
    const char* const values = stage_of(key) + kKeys * QueryKey::pitch;
    if constexpr (kExact) {
      float* const room = (float*)(stages + 2 * stage_bytes) + QueryKey::first_row() * kSharesPitch;
      tg_mix_exactly<Features>(shares, room, values, WeightValue::pitch, mixed);
    } else {
      tg_mix_by_matrix_units<Features>(shares, values, WeightValue::pitch, mixed);
    }
  }

#pragma unroll
  for (int slot = 0; slot < kSlots; ++slot) {
#pragma unroll
    for (int gap = 1; gap < kMates; gap *= 2) total[slot] += __shfl_xor_sync(~0u, total[slot], gap);
    if (query[slot] >= queries) continue;
    const float scale = kExact ? 1 / total[slot] : __fdividef(1, total[slot]);
    const auto scaled = [&](float sum) { return NanAsZero && !(total[slot] > 0) ? 0 : sum * scale; };
    tg_element* const out = tg_matrix(second, second.out, batch) + query[slot] * (int)second.out.row;
#pragma unroll
    for (int run = 0; run < Features / (kExact ? 32 : 8); ++run) {
      const int feature = kExact ? run * 32 + TG_THREAD % 8 * 4 : run * 8 + TG_THREAD % 4 * 2;
      if (feature >= features) continue;
      if constexpr (kExact) {
        const float* const own = mixed + run * 16 + slot;
        *(float4*)(out + feature) = {scaled(own[0]), scaled(own[4]), scaled(own[8]), scaled(own[12])};
      } else {
        const float* const own = mixed + run * 4 + slot * 2;
        *(uint*)(out + feature) = tg_narrowed_pair(scaled(own[0]), scaled(own[1]));
      }
    }
  }
}
