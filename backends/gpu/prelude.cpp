#include <tickgraph/backends/gpu/dialect.h>
#include <tickgraph/backends/gpu/mapping.h>
#include <tickgraph/backends/gpu/status.h>
#include <tickgraph/base/text.h>

namespace tickgraph::gpu {
namespace {

constexpr std::string_view kCuda = R"(
typedef signed char tg_int8;
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#define TG_FUNCTION static __device__ __forceinline__
#define TG_KERNEL(threads) extern "C" __global__ __launch_bounds__(threads)
#define TG_RESIDENT_KERNEL(threads) extern "C" __global__ __launch_bounds__(threads, 1)
#define TG_GLOBAL
#define TG_LOCAL
#define TG_SHARED __shared__
#define TG_RESTRICT __restrict__
#define TG_THREAD ((int)threadIdx.x)
#define TG_BLOCK ((int)blockIdx.x)
#define TG_BLOCKS ((int)gridDim.x)
#define TG_SYNC() __syncthreads()
#define TG_FENCE() __threadfence()
#define TG_CLAIM(word, value) (atomicCAS((uint*)(word), 0u, (uint)(value)) == 0)
#define TG_ADD(word, value) atomicAdd((unsigned long long*)(word), (unsigned long long)(value))
#define TG_FLOAT(bits) __uint_as_float(bits)
#define TG_BITS(value) __float_as_uint(value)
#define TG_GIVE_UP() __trap()
#define TG_ASSUME(fact) __builtin_assume(fact)
#define TG_ANY(flag, scratch) __syncthreads_or(flag)
TG_FUNCTION float tg_from_float16(ushort bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
TG_FUNCTION ushort tg_to_float16(float value) {
  ushort bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
template <class Element>
struct alignas(sizeof(Element) < 4 ? TG_PACK_POINTS * sizeof(Element) : 16) tg_pack {
  Element at[TG_PACK_POINTS];
};

// A quotient within two units in the last place.
TG_FUNCTION float tg_share(float part, float whole) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(part) : "f"(whole));
  return part;
}

// Both give NaN if either operand is one.
#if __CUDA_ARCH__ >= 800
TG_FUNCTION float tg_larger(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
TG_FUNCTION float tg_smaller(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#else
TG_FUNCTION float tg_larger(float a, float b) { return a > b || a != a ? a : b; }
TG_FUNCTION float tg_smaller(float a, float b) { return a < b || a != a ? a : b; }
#endif

TG_FUNCTION uint tg_on_chip(const void* address) { return (uint)__cvta_generic_to_shared(address); }
#if __CUDA_ARCH__ >= 900
// A kernel may be launched before those that it follows have ended. It touches nothing but constants until
// it has waited for them here, and then lets the next be launched.
TG_FUNCTION void tg_await() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
}
TG_FUNCTION void tg_cluster_sync() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}
// The same place in the shared memory of another thread block of the cluster.
TG_FUNCTION uint tg_in_block(uint address, int thread_block) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(thread_block));
  return address;
}
// A cluster's results go straight into each thread block's box, whose barrier counts the bytes that arrive.
TG_FUNCTION void tg_open_boxes(uint barriers) {
  if (TG_THREAD < 2) asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(barriers + 8 * TG_THREAD));
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  tg_cluster_sync();
}
TG_FUNCTION void tg_send(uint box, uint barrier, int thread_block, int word, uint bits) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::
               "r"(tg_in_block(box, thread_block) + 4 * word), "r"(bits), "r"(tg_in_block(barrier, thread_block)) : "memory");
}
TG_FUNCTION void tg_receive(uint barrier, uint parity, int words) {
  if (TG_THREAD == 0)
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(4 * words) : "memory");
  for (uint full = 0; !full;) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(full) : "r"(barrier), "r"(parity) : "memory");
  }
}
#else
TG_FUNCTION void tg_await() {}
TG_FUNCTION void tg_cluster_sync() {}
#endif
// Where the global timer is coarse, TG_COARSE_TICK_NS is its step, and a processor's own cycles divide that.
#ifndef TG_COARSE_TICK_NS
#define TG_COARSE_TICK_NS 0
#define TG_DROPPED_TIMER_BITS 0
#endif
TG_FUNCTION ulong tg_now() {
  ulong now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now >> TG_DROPPED_TIMER_BITS << TG_DROPPED_TIMER_BITS;
}
TG_FUNCTION uint tg_cycles() {
  uint cycles;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(cycles));
  return cycles;
}
// `tg_mark` notes a moment cheaply, and `tg_resolve` on the same thread gives its time. With a coarse timer
// that waits for the next tick and counts back, and `resumed_ns` is when the wait ended.
struct tg_instant {
  ulong ns, resumed_ns;
};
#if TG_COARSE_TICK_NS
#define TG_STEP_CLOCK "%%clock"
TG_FUNCTION ulong tg_mark() { return tg_cycles(); }
TG_FUNCTION tg_instant tg_resolve(const ulong* stamps, ulong mark) {
  const float cycle_ns = TG_FLOAT((uint)stamps[TG_CYCLE_NS]);
  ulong tick;
  for (const ulong before = tg_now(); (tick = tg_now()) == before;) {}
  // A thread that was suspended meanwhile may have come back on a processor with another count.
  return {tick - (ulong)fminf((tg_cycles() - (uint)mark) * cycle_ns, 4 * TG_COARSE_TICK_NS), tick};
}
#else
#define TG_STEP_CLOCK "%%globaltimer_lo"
TG_FUNCTION ulong tg_mark() { return tg_now(); }
TG_FUNCTION tg_instant tg_resolve(const ulong*, ulong mark) { return {mark, mark}; }
#endif
TG_FUNCTION void tg_record(ulong* stamps, int step, ulong start, ulong end) {
  TG_ADD(stamps + TG_STEP_WORDS + step, end - start);
  const ulong budget = __ldg(stamps + TG_EVENT_BUDGET);
  if (budget == 0) return;
  const ulong event = TG_ADD(stamps + TG_EVENT_COUNT, 1);
  if (event >= budget) return;
  ulong* words = (ulong*)stamps[TG_EVENTS] + 3 * event;
  words[0] = step;
  words[1] = start;
  words[2] = end;
}
// The device's time to start a kernel, which NVIDIA's profilers count as part of it. It shows as the gap since
// the step before, and what a gap has beyond 2 us is idle time.
TG_FUNCTION ulong tg_launch_ns(const ulong* stamps, ulong start) {
  return min(start - *(const volatile ulong*)(stamps + TG_LAST_END), (ulong)2000);
}
// A kernel's time runs from its launch to the end of its last thread block.
TG_FUNCTION void tg_begin(ulong* stamps) {
  if (stamps && TG_THREAD == 0 && TG_BLOCK == 0) stamps[TG_START] = tg_now();
}
static __device__ __noinline__ void tg_end_block(ulong* stamps, int step) {
  TG_SYNC();
  if (TG_THREAD != 0) return;
  const ulong mark = tg_mark();
  if (TG_BLOCKS > 1) {
    if (TG_BLOCK == 0) TG_FENCE();
    if (atomicInc((uint*)(stamps + TG_THREAD_BLOCKS_DONE), TG_BLOCKS - 1) != TG_BLOCKS - 1) return;
  }
  const tg_instant end = tg_resolve(stamps, mark);
  const ulong start = min(*(volatile ulong*)(stamps + TG_START), end.ns);
  tg_record(stamps, step, start - tg_launch_ns(stamps, start), end.ns);
  stamps[TG_LAST_END] = end.resumed_ns;
}
TG_FUNCTION void tg_end(ulong* stamps, int step) {
  if (stamps) tg_end_block(stamps, step);
}
// Adds up all timestamps but the last, which becomes the first. A timestamp is a step and a reading of
// TG_STEP_CLOCK. If that counts cycles, `origin` is an earlier reading with its time, and the result is the next.
struct tg_origin {
  ulong ns;
  uint cycles;
};
static __device__ __noinline__ tg_origin tg_flush_timestamps(ulong* stamps, bool with_events, uint2* timestamps,
                                                             int count, tg_origin origin) {
  __syncwarp();
  const ulong now = tg_now();
#if TG_COARSE_TICK_NS
  // The processor's speed varies, so the measured one holds only as far as the timer bears it out.
  const float cycles = tg_cycles() - origin.cycles, ns = (long)(now - origin.ns);
  const float cycle_ns = fminf(fmaxf(TG_FLOAT((uint)stamps[TG_CYCLE_NS]), (ns - TG_COARSE_TICK_NS) / cycles),
                               (ns + TG_COARSE_TICK_NS) / cycles);
  const auto time_of = [&](int i) { return origin.ns + (ulong)((timestamps[i].y - origin.cycles) * cycle_ns); };
  const tg_origin next{time_of(count - 1), timestamps[count - 1].y};
#else
  const auto time_of = [&](int i) { return now - ((uint)now - timestamps[i].y); };
  const tg_origin next{};
#endif
  for (int i = TG_THREAD % 32; i + 1 < count; i += 32) {
    const ulong start = time_of(i), end = time_of(i + 1);
    if (with_events) tg_record(stamps, timestamps[i].x, start, end);
    else TG_ADD(stamps + TG_STEP_WORDS + timestamps[i].x, end - start);
  }
  __syncwarp();
  if (TG_THREAD % 32 == 0) timestamps[0] = timestamps[count - 1];
  return next;
}
// In a persistent kernel, a step's time runs until the next step starts. Most of such a kernel's code runs
// once, and is slow to fetch, so a step only leaves a timestamp on the chip. `stamps` is null but in one warp.
struct tg_step_timer {
  ulong* stamps;
  uint2* timestamps;
  bool writes = stamps && TG_THREAD % 32 == 0, with_events = stamps && stamps[TG_EVENT_BUDGET] != 0;
  int count = 0;
  tg_origin origin = TG_COARSE_TICK_NS && stamps ? tg_origin{tg_now(), tg_cycles()} : tg_origin{};

  // Were the clock read under the predicate too, each step would take a register for the whole kernel.
  __device__ __forceinline__ void start(int step) {
    asm volatile("{ .reg .pred p; .reg .u32 now; setp.ne.u32 p, %0, 0; mov.u32 now, " TG_STEP_CLOCK ";"
                 "@p st.shared.v2.u32 [%1], {%2, now}; }"
                 ::"r"((uint)writes), "r"((uint)__cvta_generic_to_shared(timestamps + count++)), "r"(step));
  }
  __device__ __forceinline__ void flush_above(int most) {
    if (__builtin_expect(count <= most, 1)) return;
    if (stamps) {
      const tg_origin next = tg_flush_timestamps(stamps, with_events, timestamps, count, origin);
      if (TG_COARSE_TICK_NS) origin = next;
    }
    count = 1;
  }
  __device__ __forceinline__ ~tg_step_timer() {
    start(0);
    flush_above(0);
    if (writes) stamps[TG_LAST_END] = tg_resolve(stamps, tg_mark()).resumed_ns;
  }
};
)";

constexpr std::string_view kOpenCl = R"(
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
typedef char tg_int8;
#define TG_FUNCTION static inline __attribute__((always_inline))
#define TG_KERNEL(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1)))
#define TG_RESIDENT_KERNEL(threads) TG_KERNEL(threads)
#define TG_GLOBAL __global
#define TG_LOCAL __local
#define TG_SHARED __local
#define TG_RESTRICT restrict
#define TG_THREAD ((int)get_local_id(0))
#define TG_BLOCK ((int)get_group_id(0))
#define TG_BLOCKS ((int)get_num_groups(0))
#define TG_SYNC() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define TG_FENCE() mem_fence(CLK_GLOBAL_MEM_FENCE)
// Keeps one work-item's accesses in order, as steps reuse memory for other types. PoCL ignores mem_fence.
#if defined(__x86_64__) || defined(__aarch64__)
#define TG_ORDER() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#else
#define TG_ORDER() mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#endif
#define TG_CLAIM(word, value) (atomic_cmpxchg((volatile __global uint*)(word), 0u, (uint)(value)) == 0)
#define TG_ADD(word, value) (*(word) += (value))
#define TG_FLOAT(bits) as_float((uint)(bits))
#define TG_BITS(value) as_uint(value)
#define TG_GIVE_UP() break
#define TG_ASSUME(fact)
#define TG_ANY(flag, scratch) tg_any(flag, (__local int*)(scratch))
TG_FUNCTION int tg_any(int flag, __local int* shared) {
  if (TG_THREAD == 0) *shared = 0;
  TG_SYNC();
  if (flag) *shared = 1;
  TG_SYNC();
  flag = *shared;
  TG_SYNC();
  return flag;
}
TG_FUNCTION float tg_from_float16(ushort bits) { return vload_half(0, (const __private half*)&bits); }
TG_FUNCTION ushort tg_to_float16(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (__private half*)&bits);
  return bits;
}
)";

constexpr std::string_view kCommon = R"(
// What a device function knows of the thread blocks that run it.
typedef struct {
  int thread_block;
  int thread_blocks;
  int step;
  int failed;
  uint epoch;
  // In a cluster: the shared addresses of this exchange's box and of its barrier.
  uint box;
  uint barrier;
  TG_GLOBAL ulong* status;
  TG_GLOBAL volatile ulong* exchange_buffer;
  TG_LOCAL ulong* scratch;
} tg_context;
TG_FUNCTION long tg_floor_divide(long a, long b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

TG_FUNCTION float tg_from_bfloat16(ushort bits) { return TG_FLOAT((uint)bits << 16); }
TG_FUNCTION ushort tg_to_bfloat16(float value) {
  const uint bits = TG_BITS(value);
  return value != value ? 0x7FC0 : (ushort)((bits + 0x7FFFu + (bits >> 16 & 1u)) >> 16);
}
TG_FUNCTION void tg_report(TG_GLOBAL ulong* status, int step, int expr, long index, long size) {
  if (!TG_CLAIM(status + TG_FAILED_STEP, step + 1)) return;
  status[TG_FAILED_EXPR] = (long)expr;
  status[TG_BAD_INDEX] = index;
  status[TG_AXIS_SIZE] = size;
}
TG_FUNCTION void tg_fail(tg_context* c, int expr, long index, long size) {
  if (!c->failed) tg_report(c->status, c->step, expr, index, size);
  c->failed = 1;
}
TG_FUNCTION long tg_check(tg_context* c, int expr, long index, long size) {
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  tg_fail(c, expr, index, size);
  return 0;
}
// A word of the exchange buffer carries its exchange's number, so that it needs no fence and no flag.
TG_FUNCTION void tg_post(tg_context* c, int word, uint bits) { c->exchange_buffer[word] = (ulong)c->epoch << 32 | bits; }
)";

}  // namespace

std::string prelude(Dialect dialect) {
  const std::pair<std::string_view, size_t> words[] = {{"FAILED_STEP", kFailedStep},
                                                       {"FAILED_EXPR", kFailedExpr},
                                                       {"BAD_INDEX", kBadIndex},
                                                       {"AXIS_SIZE", kAxisSize},
                                                       {"TICKS", kTicks},
                                                       {"START", kStart},
                                                       {"LAST_END", kLastEnd},
                                                       {"THREAD_BLOCKS_DONE", kThreadBlocksDone},
                                                       {"EVENT_COUNT", kEventCount},
                                                       {"EVENT_BUDGET", kEventBudget},
                                                       {"EVENTS", kEvents},
                                                       {"TICK_NS", kTickNs},
                                                       {"CYCLE_NS", kCycleNs},
                                                       {"STEP_WORDS", kStepWords},
                                                       {"PACK_POINTS", kPackPoints}};
  std::string source;
  for (const auto& [name, word] : words) source += text("#define TG_", name, ' ', word, '\n');
  std::string helpers(scalar_helper_source());
  for (size_t at = 0; (at = helpers.find("$F", at)) != std::string::npos;)
    helpers.replace(at, 2, "TG_FUNCTION");
  return text(source, dialect == Dialect::Cuda ? kCuda : kOpenCl, kCommon, helpers);
}

}  // namespace tickgraph::gpu
