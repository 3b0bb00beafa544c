// The instructions that a megakernel needs beyond the prelude. Tests replace this file to run one on the CPU.

// The kernel calls this first, with a zero that the compiler cannot know. That makes it keep the thread's place in
// registers. It would otherwise read the special ones again at each use, which takes as long as a load.
TG_FUNCTION void tg_find_place(uint zero) {
  extern __shared__ uint4 shared[];
  asm volatile(".reg .u32 tg_own_thread, tg_own_block, tg_own_chip;"
               "mov.u32 tg_own_thread, %%tid.x; add.u32 tg_own_thread, tg_own_thread, %0;"
               "mov.u32 tg_own_block, %%ctaid.x; add.u32 tg_own_block, tg_own_block, %0;"
               "add.u32 tg_own_chip, %1, %0;" ::"r"(zero), "r"(tg_on_chip(shared)));
}

// Whatever follows from a thread's place is the same in every phase. If the compiler knew, it would work all of
// that out at the start, and have too few registers to keep it.
TG_FUNCTION int tg_thread() {
  int thread;
  asm volatile("mov.u32 %0, tg_own_thread;" : "=r"(thread));
  TG_ASSUME(thread >= 0 && thread < TG_THREADS);
  return thread;
}
TG_FUNCTION int tg_thread_block() {
  int thread_block;
  asm volatile("mov.u32 %0, tg_own_block;" : "=r"(thread_block));
  TG_ASSUME(thread_block >= 0 && thread_block < TG_GRID);
  return thread_block;
}
#undef TG_THREAD
#undef TG_BLOCK
#define TG_THREAD tg_thread()
#define TG_BLOCK tg_thread_block()

TG_FUNCTION char* tg_shared_memory() {
  uint address;
  asm volatile("mov.u32 %0, tg_own_chip;" : "=r"(address));
  return (char*)__builtin_assume_aligned(__cvta_shared_to_generic(address), 16);
}

TG_FUNCTION char* tg_device_memory(ulong address) { return (char*)__cvta_global_to_generic(address); }

// For a value that all threads agree on. Once the compiler knows that, branches on it cost much less.
TG_FUNCTION int tg_uniform(int value) { return __shfl_sync(~0u, value, 0); }

// A word of 16 bytes arrives whole or not at all. A branch around its store would take longer than a predicate.
TG_FUNCTION void tg_store_word_if(bool wanted, uint4* to, uint4 word) {
  asm volatile("{ .reg .pred p; .reg .b64 low, high; .reg .b128 all; setp.ne.u32 p, %5, 0; mov.b64 low, {%1, %2};"
               "mov.b64 high, {%3, %4}; mov.b128 all, {low, high}; @p st.relaxed.gpu.global.b128 [%0], all; }"
               ::"l"(to), "r"(word.x), "r"(word.y), "r"(word.z), "r"(word.w), "r"((uint)wanted) : "memory");
}
TG_FUNCTION uint4 tg_load_word(const uint4* from) {
  uint4 word;
  asm volatile("{ .reg .b64 low, high; .reg .b128 all; ld.relaxed.gpu.global.b128 all, [%4];"
               "mov.b128 {low, high}, all; mov.b64 {%0, %1}, low; mov.b64 {%2, %3}, high; }"
               : "=r"(word.x), "=r"(word.y), "=r"(word.z), "=r"(word.w) : "l"(from) : "memory");
  return word;
}

TG_FUNCTION void tg_pause(uint cycles) {
  for (const uint start = tg_cycles(); tg_cycles() - start < cycles;) {}
}
TG_FUNCTION void tg_poll_again() {}

// Loads 16, 8, 4, 2 or 1 bytes of a constant that is read once, and so should leave the caches first. The load
// starts where it is written, however much later its result is used.
template <int Bytes>
TG_FUNCTION uint4 tg_load_once(const char* from) {
  uint4 v{};
  if constexpr (Bytes == 16)
    asm volatile("ld.global.cs.nc.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(from));
  if constexpr (Bytes == 8) asm volatile("ld.global.cs.nc.v2.u32 {%0, %1}, [%2];" : "=r"(v.x), "=r"(v.y) : "l"(from));
  if constexpr (Bytes == 4) asm volatile("ld.global.cs.nc.u32 %0, [%1];" : "=r"(v.x) : "l"(from));
  if constexpr (Bytes == 2) asm volatile("ld.global.cs.nc.u16 %0, [%1];" : "=r"(v.x) : "l"(from));
  if constexpr (Bytes == 1) asm volatile("ld.global.cs.nc.u8 %0, [%1];" : "=r"(v.x) : "l"(from));
  return v;
}

// The same for 16 bytes of a constant that every thread block reads.
TG_FUNCTION uint4 tg_load_constant(const char* from) {
  uint4 v;
  asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(from));
  return v;
}

// Whether this thread is one of those that call `tg_prefetch`.
TG_FUNCTION bool tg_prefetches() { return __CUDA_ARCH__ < 900 || TG_THREAD == TG_THREADS - 64; }

// Asks for some bytes to be brought into the second-level cache, less any that begin or end inside 16.
TG_FUNCTION void tg_prefetch(const char* from, int bytes) {
  const char* first = from + (-(ulong)from & 15);
  bytes = (bytes - (int)(first - from)) & ~15;
#if __CUDA_ARCH__ >= 900
  if (bytes > 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(bytes));
#else
  for (int at = 128 * TG_THREAD; at < bytes; at += 128 * TG_THREADS)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(first + at));
#endif
}

TG_FUNCTION float2 tg_from_float16_pair(uint bits) {
  float2 pair;
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
      : "=f"(pair.x), "=f"(pair.y) : "r"(bits));
  return pair;
}

// Both are within two units in the last place.
TG_FUNCTION float tg_root(float x) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
TG_FUNCTION float tg_power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

#if __CUDA_ARCH__ >= 800
// The sum of four adjacent lanes' dot products of eight 16-bit floats. All lanes of the warp call it, and it holds
// in those for which `tg_has_quad_dot`.
//
// Quad g holds rows g and g + 8 of one matrix and column g of the other, so the sum lies on the diagonals. The
// caller adds up the results, since NVRTC 13.0 does not finish compiling a chain of accumulators here.
template <bool IsBrainFloat>
TG_FUNCTION float tg_quad_dot(uint4 a, uint4 b) {
  float upper[4], lower[4];
#define TG_MMA(types, sums, low, high)                                                                     \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." types ".f32"                                                \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %10, %10, %10};"                                \
      : "=f"(sums[0]), "=f"(sums[1]), "=f"(sums[2]), "=f"(sums[3])                                         \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(low), "r"(high), "f"(0.0f))
  if constexpr (IsBrainFloat) {
    TG_MMA("bf16.bf16", upper, b.x, b.z);
    TG_MMA("bf16.bf16", lower, b.y, b.w);
  } else {
    TG_MMA("f16.f16", upper, b.x, b.z);
    TG_MMA("f16.f16", lower, b.y, b.w);
  }
  return TG_THREAD & 4 ? upper[1] + lower[3] : upper[0] + lower[2];
}
TG_FUNCTION bool tg_has_quad_dot() { return 0x88442211u >> TG_THREAD % 32 & 1; }
#endif
