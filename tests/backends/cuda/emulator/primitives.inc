// Stands in for device/primitives.cuh, and for those of the prelude's functions that are a single instruction.

#define tg_from_float16(bits) ((float)__builtin_bit_cast(_Float16, (ushort)(bits)))
#define tg_to_float16(value) __builtin_bit_cast(ushort, (_Float16)(float)(value))
#define tg_share(part, whole) ((part) / (whole))
#define tg_root(x) sqrtf(x)
#define tg_power_of_two(x) exp2f(x)

inline void tg_find_place(uint) {}
inline char* tg_shared_memory() { return emulator::shared_memory; }
inline char* tg_device_memory(ulong address) { return (char*)address; }
inline int tg_uniform(int value) { return value; }
inline void tg_store_word_if(bool wanted, uint4* to, uint4 word) {
  if (wanted) *to = word;
}
inline uint4 tg_load_word(const uint4* from) { return *from; }
inline void tg_pause(uint) {}
inline void tg_poll_again() { emulator::wait(emulator::kPolling); }
template <int Bytes>
uint4 tg_load_once(const char* from) {
  if ((ulong)from % Bytes != 0) __trap();
  uint4 vector{};
  std::memcpy(&vector, from, Bytes);
  return vector;
}
inline uint4 tg_load_constant(const char* from) { return tg_load_once<16>(from); }
inline bool tg_prefetches() { return true; }
inline void tg_prefetch(const char*, int) {}
inline float2 tg_from_float16_pair(uint bits) { return {tg_from_float16(bits), tg_from_float16(bits >> 16)}; }
