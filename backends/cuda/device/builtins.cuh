// The hand-written kernels around the generated ones. Before this text stand the prelude, TG_STOPPED and
// TG_MOST_COPIES.

extern "C" __device__ void cudaGraphSetConditional(unsigned long long handle, unsigned int value);

TG_FUNCTION long tg_scalar(const char* address, int bytes) {
  return bytes == 1 ? *(const uchar*)address : *(const long*)address;
}

// Copies and clears 16-byte words. With `done` it is one thread block, and then tells the host that the run is over.
TG_KERNEL(512) void tg_transfer(const uint4* from, uint4* to, int count,
                                uint4* cleared, int cleared_count, volatile int* done) {
  tg_await();
  const int first = TG_BLOCK * blockDim.x + TG_THREAD, stride = TG_BLOCKS * blockDim.x;
  for (int i = first; i < cleared_count; i += stride) cleared[i] = make_uint4(0, 0, 0, 0);
#pragma unroll 4
  for (int i = first; i < count; i += stride) to[i] = from[i];
  if (!done) return;
  TG_SYNC();
  if (TG_THREAD != 0) return;
  __threadfence_system();
  *done = 1;
}

struct tg_pitched_copy {
  const char* from;
  char* to;
  ulong bytes, runs, from_pitch, to_pitch;
};
// `shares` thread blocks make each copy.
struct tg_copies {
  tg_pitched_copy each[TG_MOST_COPIES];
  ulong shares;
};

template <class Unit>
TG_FUNCTION void tg_copy_units(const tg_pitched_copy& copy, uint share, uint shares) {
  const ulong in_run = copy.bytes / sizeof(Unit);
#pragma unroll 4
  for (ulong unit = share * blockDim.x + TG_THREAD; unit < in_run * copy.runs; unit += shares * blockDim.x) {
    const ulong run = unit / in_run, at = unit % in_run;
    ((Unit*)(copy.to + run * copy.to_pitch))[at] = __ldg((const Unit*)(copy.from + run * copy.from_pitch) + at);
  }
}

TG_KERNEL(512) void tg_copy_all(const __grid_constant__ tg_copies copies) {
  const uint shares = copies.shares, share = TG_BLOCK % shares;
  const tg_pitched_copy& copy = copies.each[TG_BLOCK / shares];
  const ulong bits = (ulong)copy.from | (ulong)copy.to | copy.bytes | copy.from_pitch | copy.to_pitch;
  if (bits % 16 == 0) tg_copy_units<uint4>(copy, share, shares);
  else if (bits % 4 == 0) tg_copy_units<uint>(copy, share, shares);
  else tg_copy_units<uchar>(copy, share, shares);
}

TG_KERNEL(1) void tg_peek(const char* address, int bytes, const ulong* status, long* answer) {
  answer[0] = status[TG_FAILED_STEP];
  answer[1] = address ? tg_scalar(address, bytes) : 0;
}

TG_KERNEL(1) void tg_poke(long* address, long value) { *address = value; }

// `branches` holds, for each branch, the status word that counts its entries.
TG_KERNEL(1) void tg_branch(ulong handle, const char* selector, int bytes, const long* branches, ulong* status) {
  tg_await();
  const long branch = tg_scalar(selector, bytes);
  const bool failed = status[TG_FAILED_STEP] != 0;
  cudaGraphSetConditional(handle, failed ? ~0u : (uint)branch);
  if (failed) return;
  TG_ADD(status + branches[branch], 1);
  status[branches[0] + 1] = branch;
}

// Runs before a loop and after each trip. The word after the body's count keeps the limit.
TG_KERNEL(1) void tg_loop(ulong handle, int first, const long* limit, const uchar* condition, long* trip,
                          int step, int entries, ulong* status, const volatile int* stop) {
  tg_await();
  const long most = !first ? (long)status[entries + 1] : limit ? *limit : 0x7FFFFFFFFFFFFFFFL;
  const long now = first ? 0 : *trip + 1;
  const ulong ticks = status[TG_TICKS] + 1;
  bool goes_on = (now < most) & (!condition || *condition) & (status[TG_FAILED_STEP] == 0);
  if (goes_on && ticks % 16 == 0 && *stop) {
    tg_report(status, step, TG_STOPPED, 0, 0);
    goes_on = false;
  }
  cudaGraphSetConditional(handle, goes_on);
  *trip = now;
  if (first) status[entries + 1] = most;
  if (!goes_on) return;
  status[TG_TICKS] = ticks;
  TG_ADD(status + entries, 1);
}

TG_KERNEL(1) void tg_fail_step(ulong* status, int step) { tg_report(status, step, 0, 0, 0); }

// These stand around a library's kernels. The launch of the second is not the library's time.
TG_KERNEL(1) void tg_stamp_start(ulong* stamps) {
  const tg_instant now = tg_resolve(stamps, tg_mark());
  stamps[TG_START] = now.resumed_ns;
  stamps[TG_LAST_END] += now.resumed_ns - now.ns;
}
TG_KERNEL(1) void tg_stamp_end(ulong* stamps, int step) {
  const tg_instant now = tg_resolve(stamps, tg_mark());
  const ulong start = stamps[TG_START];
  tg_record(stamps, step, start, max(now.ns - tg_launch_ns(stamps, start), start));
  stamps[TG_LAST_END] = now.resumed_ns;
}

// Finds the timer's shortest step, and how long a cycle takes at present. It gives up on a timer that stands still.
TG_KERNEL(1) void tg_measure_clocks(ulong* stamps) {
  constexpr int kTicks = 4, kMostLooks = 1 << 16;
  ulong now = tg_now(), first = 0, shortest = ~0ul;
  uint cycles = 0, first_cycles = 0;
#pragma unroll 1
  for (int tick = 0; tick <= kTicks; ++tick) {
    const ulong before = now;
    for (int looks = 0; (now = tg_now()) == before; ++looks) {
      if (looks == kMostLooks) return;
    }
    cycles = tg_cycles();
    shortest = min(shortest, now - before);
    if (tick > 0) continue;
    first = now;
    first_cycles = cycles;
  }
  stamps[TG_TICK_NS] = shortest;
  stamps[TG_CYCLE_NS] = TG_BITS((float)(now - first) / (float)(cycles - first_cycles));
  stamps[TG_LAST_END] = now;
}

// Transposes a matrix of elements of 2 or 4 bytes, a tile of 32 by 32 in each thread block.
TG_KERNEL(256) void tg_transpose(const char* from, char* to, long rows, long columns, int bytes) {
  __shared__ uint tile[32][33];
  const long across = (columns + 31) / 32, first_row = TG_BLOCK / across * 32, first_column = TG_BLOCK % across * 32;
  const int near = TG_THREAD % 32;
  for (int far = TG_THREAD / 32; far < 32; far += 8) {
    const long at = (first_row + far) * columns + first_column + near;
    if (first_row + far < rows && first_column + near < columns)
      tile[far][near] = bytes == 2 ? ((const ushort*)from)[at] : ((const uint*)from)[at];
  }
  TG_SYNC();
  for (int far = TG_THREAD / 32; far < 32; far += 8) {
    const long at = (first_column + far) * rows + first_row + near;
    if (first_column + far >= columns || first_row + near >= rows) continue;
    if (bytes == 2) ((ushort*)to)[at] = tile[near][far];
    else ((uint*)to)[at] = tile[near][far];
  }
}
