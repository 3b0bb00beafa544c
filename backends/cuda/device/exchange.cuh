// How the thread blocks of a megakernel give each other their results. Before this text stand the prelude,
// TG_THREADS, TG_GRID, TG_BOX_WORDS and primitives.cuh.
//
// In an exchange, every thread block posts words to a box in device memory, and then waits for the words of all
// the others. A word is 12 bytes of data and the number of its exchange, so it needs no flag and no fence. A
// thread block that has no data posts a token. So none gets two exchanges ahead of another, and two boxes are
// enough.
//
// Everything waits for this code, and a branch costs as much as ten other instructions. So it has few, and works
// out its addresses before the barrier or the load that they follow.

// Reading the box sooner than this would find it stale, and hold up the writes that are on their way.
constexpr int kPostingCycles = 300;
constexpr int kWordsInFlight = 4;
// Many seconds: a thread block that waits this long has lost the others.
constexpr int kMostPolls = 1 << 25;

constexpr __device__ int tg_ceil_divide(int a, int b) { return (a + b - 1) / b; }

// It is also the context of the kernel's functions.
struct tg_exchange : tg_context {
  // The number of the last exchange of the kernel before, and then the boxes.
  uint4* buffer;
  uint number;

  // A place for each thread block's token, and then the data.
  __device__ __forceinline__ uint4* box() const { return buffer + 8 + (number & 1) * TG_BOX_WORDS; }

  // The number is mixed with all the data. If any went unused, ptxas would split the word's load, and it could tear.
  __device__ __forceinline__ bool is_fresh(uint4 word) const { return (word.x ^ word.y ^ word.z ^ word.w) == number; }

  __device__ __forceinline__ void post_if(bool wanted, int index, uint a, uint b, uint c) const {
    tg_store_word_if(wanted, box() + TG_GRID + index, {a, b, c, number ^ a ^ b ^ c});
  }

  // For the thread blocks from `first_token` on. With a fence, the others may then read all that this one has
  // written to device memory.
  template <bool Fenced>
  __device__ __forceinline__ void post_token(int first_token, bool halts) const {
    const bool posts = TG_THREAD == TG_THREADS - 1 && TG_BLOCK >= first_token;
    if (Fenced && posts) TG_FENCE();
    post_if(posts, TG_BLOCK - TG_GRID, halts, 0, 0);
  }

  __device__ __forceinline__ void close() const {
    if (TG_THREAD == 0 && TG_BLOCK == 0) buffer->x = number - 1;
  }
};

// Where on the chip the first `count` units of a word go.
struct tg_destination {
  uint* to;
  int count;
};

// The receiving side of an exchange of at most `Most` tokens and words. It asks for the first when it is made.
template <int Most>
struct tg_inbox {
  static constexpr int rounds = tg_ceil_divide(Most, TG_THREADS);
  static constexpr int at_once = rounds < kWordsInFlight ? rounds : kWordsInFlight;
  tg_exchange& exchange;
  int first, end;
  uint4 got[at_once];

  __device__ __forceinline__ tg_inbox(tg_exchange& exchange, int first_token, int words)
      : exchange(exchange), first(first_token + TG_THREAD), end(TG_GRID + words) {
    tg_pause(kPostingCycles);
    ask();
  }

  __device__ __forceinline__ void ask() {
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      got[i] = {0, 0, 0, exchange.number};
      if (first + i * TG_THREADS < end) got[i] = tg_load_word(exchange.box() + first + i * TG_THREADS);
    }
  }

  __device__ __forceinline__ void wait() {
#pragma unroll 1
    for (int polls = 0;; ++polls) {
      bool is_whole = true;
#pragma unroll
      for (int i = 0; i < at_once; ++i) is_whole &= exchange.is_fresh(got[i]);
      if (is_whole) return;
      tg_poll_again();
#pragma unroll
      for (int i = 0; i < at_once; ++i) {
        if (!exchange.is_fresh(got[i])) got[i] = tg_load_word(exchange.box() + first + i * TG_THREADS);
      }
      if (polls == kMostPolls) TG_GIVE_UP();
    }
  }

  // `locate(index, destination)` sets that of a word of data. It is true in a thread that learned of a failure.
  template <bool Fenced, class Locate>
  __device__ __forceinline__ bool receive(const Locate& locate) {
    bool heard = false;
#pragma unroll 1
    for (;;) {
      tg_destination places[at_once];
#pragma unroll
      for (int i = 0; i < at_once; ++i) {
        places[i] = {(uint*)tg_shared_memory(), 0};
        locate(first + i * TG_THREADS - TG_GRID, places[i]);
      }
      wait();
      heard |= first < TG_GRID && got[0].x != 0;
#pragma unroll
      for (int i = 0; i < at_once; ++i) {
        if (places[i].count > 0) places[i].to[0] = got[i].x;
        if (places[i].count > 1) places[i].to[1] = got[i].y;
        if (places[i].count > 2) places[i].to[2] = got[i].z;
      }
      if (rounds == at_once || (first += at_once * TG_THREADS) >= end) break;
      ask();
    }
    if (Fenced && TG_THREAD < TG_GRID) TG_FENCE();
    ++exchange.number;
    return heard;
  }
};

// Posts this thread block's part of a reduction, and then starts `value` anew. Each part comes to one thread's `add`.
template <class Value, class Add>
TG_FUNCTION void tg_trade_partial(tg_context* c, Value& value, Value identity, const Add& add) {
  tg_exchange& exchange = *static_cast<tg_exchange*>(c);
  union Bits {
    uint2 words;
    Value value;
  } own{};
  own.value = value;
  exchange.post_if(TG_THREAD == 0, TG_BLOCK, own.words.x, own.words.y, 0);
  value = identity;
  tg_inbox<TG_GRID> inbox(exchange, TG_GRID, TG_GRID);
  inbox.wait();
  if (TG_THREAD < TG_GRID) add(Bits{{inbox.got[0].x, inbox.got[0].y}}.value);
  ++exchange.number;
}

// A buffer on the chip, of up to `MostParts` runs of `Period` 32-bit units. Of each run, a thread block has made
// `Slice`. Its words begin at `first_word` of the exchange.
template <int MostParts, int Period, int Slice>
struct tg_slices {
  static constexpr uint slice_words = tg_ceil_divide(Slice, 3), owners = tg_ceil_divide(Period, Slice);
  uint* buffer;
  uint parts, first_word;

  __device__ __forceinline__ tg_destination place(uint part, uint thread_block, uint word) const {
    const int in_period = thread_block * Slice + 3 * word;
    return {buffer + part * Period + in_period, min((int)(Slice - 3 * word), Period - in_period)};
  }

  // The first buffer of an exchange waits for the threads that write it.
  template <bool Waits>
  __device__ __forceinline__ void post(const tg_exchange& exchange) const {
#pragma unroll
    for (uint base = 0; base < MostParts * slice_words; base += TG_THREADS) {
      const uint own = base + TG_THREAD, part = own / slice_words, word = own % slice_words, thread_block = TG_BLOCK;
      const bool posts = own < parts * slice_words && thread_block < owners;
      const int index = first_word + (part * owners + thread_block) * slice_words + word;
      const auto [from, count] = place(part, thread_block, word);
      if (Waits && base == 0) TG_SYNC();
      exchange.post_if(posts, index, posts && count > 0 ? from[0] : 0, posts && count > 1 ? from[1] : 0,
                       posts && count > 2 ? from[2] : 0);
    }
  }

  __device__ __forceinline__ void locate(uint index, tg_destination& destination) const {
    const uint own = index - first_word, slice = own / slice_words, thread_block = MostParts > 1 ? slice % owners : slice;
    const tg_destination found = place(MostParts > 1 ? slice / owners : 0, thread_block, own % slice_words);
    if (own < parts * owners * slice_words && thread_block != TG_BLOCK) destination = found;
  }
};

// Calls `body(row, column)` at this thread block's share of the points of a matrix, as tg_slices deals them out.
template <int MostParts, int Period, int Slice, class Body>
TG_FUNCTION void tg_over_own_points(uint rows, uint columns, const Body& body) {
#pragma unroll 1
  for (uint base = 0; base < MostParts * Slice; base += TG_THREADS) {
    const uint own = base + TG_THREAD, in_period = TG_BLOCK * Slice + (MostParts > 1 ? own % Slice : own);
    const uint point = (MostParts > 1 ? own / Slice * Period : 0) + in_period;
    if (own < MostParts * Slice && in_period < Period && point < rows * columns)
      body(rows > 1 ? point / columns : 0, rows > 1 ? point % columns : point);
  }
}

// A small constant on its way to the chip. It is asked for before an exchange, and put down after it.
template <int Bytes>
struct tg_fetch {
  static constexpr int rounds = tg_ceil_divide(Bytes, 16 * TG_THREADS);
  uint4 held[rounds] = {};

  __device__ __forceinline__ explicit tg_fetch(const char* from) {
#pragma unroll
    for (int i = 0; i < rounds; ++i) {
      const int at = 16 * (TG_THREAD + i * TG_THREADS);
      if (at < Bytes) held[i] = tg_load_constant(from + at);
    }
  }
  __device__ __forceinline__ void put(char* to) const {
#pragma unroll
    for (int i = 0; i < rounds; ++i) {
      const int at = 16 * (TG_THREAD + i * TG_THREADS);
      if (at < Bytes) *(uint4*)(to + at) = held[i];
    }
  }
};

// Both sides are aligned to 16 bytes.
TG_FUNCTION void tg_copy(const char* from, char* to, int bytes) {
  for (int i = TG_THREAD; i < bytes / 16; i += TG_THREADS) ((uint4*)to)[i] = ((const uint4*)from)[i];
  if (TG_THREAD < bytes % 16) to[bytes / 16 * 16 + TG_THREAD] = from[bytes / 16 * 16 + TG_THREAD];
}
