// Attention of single queries over a cache, in a megakernel. It follows matvec.cuh.
//
// A thread block takes one query and a span of the keys. Its partial result is the weighted sum of their values,
// the largest logit, which the weights are relative to, and the sum of the weights.

constexpr int kWarps = TG_THREADS / 32;
#define TG_LOWEST TG_FLOAT(0xFF800000u)

// The largest logit starts from this and not from minus infinity, so that no weight is NaN for want of keys.
constexpr float kLeastFinite = -0x1.fffffep127f;

TG_FUNCTION float tg_weight(float logit, float largest) { return tg_power_of_two((logit - largest) * 1.44269504f); }
// A value with no weight does not count, even if it is NaN, as the unused part of a cache may be.
TG_FUNCTION float tg_weighed(float weight, float value) { return weight == 0 ? 0 : weight * value; }

TG_FUNCTION float tg_normalised(float sum, float total, bool nan_as_zero) {
  return nan_as_zero && !(total > 0) ? 0 : tg_share(sum, total);
}

// A thread block's share of an attention step. `keys` and `values` are those of its query's head.
struct tg_span {
  int spans, query, first_key, end_key;
  const char *keys, *values;

  // Spans have `Usual` keys, until there would be more than `most_spans`.
  template <int Usual>
  __device__ __forceinline__ void choose(uint all, uint queries, uint most_spans) {
    spans = min((all + Usual - 1) / Usual, most_spans);
    const int span_keys = spans < most_spans ? Usual : (all + most_spans - 1) / most_spans;
    query = (uint)TG_BLOCK % queries;
    first_key = (uint)TG_BLOCK / queries * span_keys;
    end_key = min(first_key + span_keys, (int)all);
  }
};

// Some adjacent features of a key or a value: 16 bytes of them, or just one.
template <class Element, int Count>
struct tg_features {
  uint4 bits{};
  __device__ __forceinline__ void load(const Element* from) { bits = *(const uint4*)from; }
  __device__ __forceinline__ tg_features kept_if(bool kept) const { return {tg_kept_if(kept, bits)}; }
  __device__ __forceinline__ void widen(float* to) const { tg_widen_vector<Element>(bits, to); }
};
template <class Element>
struct tg_features<Element, 1> {
  float value = 0;
  __device__ __forceinline__ void load(const Element* from) { value = tg_real(*from); }
  __device__ __forceinline__ tg_features kept_if(bool kept) const { return {kept ? value : 0}; }
  __device__ __forceinline__ void widen(float* to) const { to[0] = value; }
};

// The strides count elements, from one position to the next and from one feature to the next.
template <class Element>
struct tg_strided {
  const Element* data;
  long position;
  long feature;
};

// `Lanes` threads share a key, each with runs of `Count` features, and keep `Batch` keys in flight.
template <class Element, int Depth, int Features, int Count, int Lanes, int Batch>
struct tg_decode {
  static constexpr int groups = TG_THREADS / Lanes;
  static constexpr int key_runs = tg_ceil_divide(Depth, Lanes * Count);
  static constexpr int value_runs = tg_ceil_divide(Features, Lanes * Count);
  // A partial result, as words of an exchange and as floats on the chip: for each warp, and for each thread block.
  static constexpr int words = tg_ceil_divide(Features + 2, 3);
  static constexpr int warp_pitch = 3 * words | 1, pitch = tg_ceil_divide(3 * words, 4) * 4;

  // Leaves each warp's largest logit on the board, and then the rest of each warp's partial result.
  // `logit(product, bias)` follows `bias(key)`.
  template <class Query, class Bias, class Logit>
  static __device__ __forceinline__ void attend(const tg_strided<Query>& query, const tg_strided<Element>& keys,
                                                const tg_strided<Element>& values, int first_key, int end_key,
                                                const Bias& bias, const Logit& logit, float* board) {
    const int lane = (uint)TG_THREAD % Lanes, group = (uint)TG_THREAD / Lanes, first_group = (TG_THREAD & ~31) / Lanes;
    const auto feature = [&](int run) { return (run * Lanes + lane) * Count; };
    float largest = kLeastFinite, total = 0, sums[value_runs * Count] = {};
#pragma unroll 1
    for (int base = first_key; base + first_group < end_key; base += Batch * groups) {
      tg_features<Element, Count> k[Batch][key_runs], v[Batch][value_runs];
      float logits[Batch];
      // Lanes past the end repeat the last key, which is quicker than branching.
      const auto key = [&](int i) { return min(base + i * groups + group, end_key - 1); };
#pragma unroll
      for (int i = 0; i < Batch * key_runs; ++i) {
        const int first = feature(i % key_runs);
        if (first < Depth) k[i / key_runs][i % key_runs].load(keys.data + key(i / key_runs) * keys.position + first * keys.feature);
      }
#pragma unroll
      for (int i = 0; i < Batch * value_runs; ++i) {
        const int first = feature(i % value_runs);
        if (first < Features)
          v[i / value_runs][i % value_runs].load(values.data + key(i / value_runs) * values.position + first * values.feature);
      }
#pragma unroll
      for (int i = 0; i < Batch; ++i) logits[i] = bias(key(i));
      float q[key_runs * Count] = {};
#pragma unroll
      for (int run = 0; run < key_runs; ++run) {
        constexpr int at_once = Count > 1 ? 16 / sizeof(Query) : 1;
#pragma unroll
        for (int i = 0; i < Count && feature(run) < Depth; i += at_once) {
          tg_features<Query, at_once> part;
          part.load(query.data + (feature(run) + i) * query.feature);
          part.widen(q + run * Count + i);
        }
      }

      const float before = largest;
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        float product = 0;
#pragma unroll
        for (int run = 0; run < key_runs; ++run) {
          float wide[Count];
          k[i][run].widen(wide);
#pragma unroll
          for (int j = 0; j < Count; ++j) product += q[run * Count + j] * wide[j];
        }
#pragma unroll
        for (int gap = Lanes / 2; gap > 0; gap /= 2) product += __shfl_xor_sync(~0u, product, gap);
        logits[i] = base + i * groups + group < end_key ? logit(product, logits[i]) : TG_LOWEST;
        largest = fmaxf(largest, logits[i]);
      }
#pragma unroll
      for (int gap = Lanes; gap < 32; gap *= 2) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, gap));
      const float shrink = tg_weight(before, largest);
      total *= shrink;
#pragma unroll
      for (int i = 0; i < value_runs * Count; ++i) sums[i] = tg_weighed(shrink, sums[i]);
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        const float weight = tg_weight(logits[i], largest);
        total += weight;
#pragma unroll
        for (int run = 0; run < value_runs; ++run) {
          float wide[Count];
          v[i][run].kept_if(weight != 0).widen(wide);
#pragma unroll
          for (int j = 0; j < Count; ++j) sums[run * Count + j] += weight * wide[j];
        }
      }
    }

#pragma unroll
    for (int gap = Lanes; gap < 32; gap *= 2) {
      total += __shfl_xor_sync(~0u, total, gap);
#pragma unroll
      for (int i = 0; i < value_runs * Count; ++i) sums[i] += __shfl_xor_sync(~0u, sums[i], gap);
    }
    float* own = board + kWarps + TG_THREAD / 32 * warp_pitch;
    if (TG_THREAD % 32 < Lanes) {
#pragma unroll
      for (int i = 0; i < value_runs * Count; ++i) {
        if (feature(i / Count) < Features) own[feature(i / Count) + i % Count] = sums[i];
      }
    }
    if (TG_THREAD % 32 == 0) {
      own[Features] = total;
      board[TG_THREAD / 32] = largest;
    }
    TG_SYNC();
  }

  // Adds up the warps' results. Calls `take(wanted, word, its three floats, the sum of weights)`, with `wanted` in
  // one thread for each word.
  template <class Take>
  static __device__ __forceinline__ void merge_warps(const float* board, const Take& take) {
    constexpr int lanes = kWarps < 4 ? kWarps : 4;
#pragma unroll 1
    for (int base = 0; base < words; base += TG_THREADS / lanes) {
      if (base + (TG_THREAD & ~31) / lanes >= words) break;
      const int lane = (uint)TG_THREAD % lanes, own_word = base + (uint)TG_THREAD / lanes, word = min(own_word, words - 1);
      float tops[kWarps], total = 0, parts[3] = {};
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) tops[warp] = board[warp];
#pragma unroll
      for (int i = 0; i + 1 < kWarps; ++i) tops[i] = fmaxf(tops[2 * i % kWarps], tops[(2 * i + 1) % kWarps]);
      const float largest = tops[kWarps - 2];
#pragma unroll
      for (int first = 0; first < kWarps; first += lanes) {
        const float* own = board + kWarps + (first + lane) * warp_pitch;
        const float weight = tg_weight(board[first + lane], largest);
        total += weight * own[Features];
#pragma unroll
        for (int i = 0; i < 3; ++i) parts[i] += tg_weighed(weight, own[min(3 * word + i, Features)]);
      }
#pragma unroll
      for (int gap = lanes / 2; gap > 0; gap /= 2) {
        total += __shfl_xor_sync(~0u, total, gap);
#pragma unroll
        for (int i = 0; i < 3; ++i) parts[i] += __shfl_xor_sync(~0u, parts[i], gap);
      }
#pragma unroll
      for (int i = 0; i < 3; ++i) parts[i] = 3 * word + i > Features ? largest : parts[i];
      take(lane == 0 && own_word < words, word, parts, total);
    }
  }

  static __device__ __forceinline__ void post(const tg_exchange& exchange, const float* board) {
    merge_warps(board, [&](bool wanted, int word, const float* parts, float) {
      exchange.post_if(wanted, TG_BLOCK * words + word, TG_BITS(parts[0]), TG_BITS(parts[1]), TG_BITS(parts[2]));
    });
  }

  // For a thread block that had all the keys.
  template <class Out>
  static __device__ __forceinline__ void store(const float* board, bool nan_as_zero, Out* out) {
    merge_warps(board, [&](bool wanted, int word, const float* parts, float total) {
#pragma unroll
      for (int i = 0; i < 3; ++i) {
        if (wanted && 3 * word + i < Features) tg_assign(out[3 * word + i], tg_normalised(parts[i], total, nan_as_zero));
      }
    });
  }

  static __device__ __forceinline__ void locate(uint index, uint results, float* partials, tg_destination& destination) {
    if (index < results * words) destination = {(uint*)partials + index / words * pitch + index % words * 3, 3};
  }

  // Adds up the thread blocks' results, of which number `span * queries + query` is that query's over that span.
  template <class Out>
  static __device__ __forceinline__ void merge_spans(const float* partials, int queries, int spans, bool nan_as_zero,
                                                     const Out& out_of) {
    constexpr int quads = tg_ceil_divide(Features, 4), at_once = 4;
#pragma unroll 1
    for (int base = 0; base < queries * quads; base += TG_THREADS) {
      const uint at = base + TG_THREAD, first = at % quads * 4;
      if (at >= queries * quads) break;
      float largest = kLeastFinite, total = 0, sums[4] = {};
#pragma unroll 1
      for (int span = 0; span < spans; span += at_once) {
        const auto partial = [&](int i) { return partials + (min(span + i, spans - 1) * queries + at / quads) * pitch; };
        const float before = largest;
#pragma unroll
        for (int i = 0; i < at_once; ++i) largest = fmaxf(largest, partial(i)[Features + 1]);
        const float shrink = tg_weight(before, largest);
        total *= shrink;
#pragma unroll
        for (int j = 0; j < 4; ++j) sums[j] = tg_weighed(shrink, sums[j]);
#pragma unroll
        for (int i = 0; i < at_once; ++i) {
          const float weight = tg_weight(span + i < spans ? partial(i)[Features + 1] : TG_LOWEST, largest);
          const float4 quad = *(const float4*)(partial(i) + first);
          const float parts[4] = {quad.x, quad.y, quad.z, quad.w};
          total += weight * partial(i)[Features];
#pragma unroll
          for (int j = 0; j < 4; ++j) sums[j] += tg_weighed(weight, parts[j]);
        }
      }
      auto* out = out_of(at / quads) + first;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        if (first + j < Features) tg_assign(out[j], tg_normalised(sums[j], total, nan_as_zero));
      }
    }
  }
};
