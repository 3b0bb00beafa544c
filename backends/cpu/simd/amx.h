#pragma once

#include <cstdint>

/// Intel's Advanced Matrix Extensions: eight registers, each a tile of 16 rows of 64 bytes. They are written
/// in assembly because Highway has no target for them, and GCC's intrinsics do not say what memory they
/// touch.
namespace tickgraph::cpu::amx {

/// The tiles may be used while one of these lives. Afterwards the system need not save them for the thread.
class Tiles {
 public:
  Tiles() {
    static constexpr Configuration kFullTiles;
    asm volatile("ldtilecfg %0" : : "m"(kFullTiles));
  }
  Tiles(const Tiles&) = delete;
  Tiles& operator=(const Tiles&) = delete;
  ~Tiles() { asm volatile("tilerelease"); }

 private:
  struct alignas(64) Configuration {
    uint8_t palette = 1;
    uint8_t reserved[15] = {};
    uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
  };
};

/// Strides count bytes.
template <int kTile>
[[gnu::always_inline]] inline void load(const void* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "n"(kTile) : "memory");
}

/// As `load`, for data that should not push other data out of the first cache.
template <int kTile>
[[gnu::always_inline]] inline void stream(const void* from, int64_t stride) {
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "n"(kTile) : "memory");
}

template <int kTile>
[[gnu::always_inline]] inline void store(void* to, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "n"(kTile) : "memory");
}

template <int kTile>
[[gnu::always_inline]] inline void zero() {
  asm volatile("tilezero %%tmm%c0" : : "n"(kTile));
}

/// Adds rows of unsigned bytes times quads of signed ones to Int32 sums.
template <int kSums, int kRows, int kWeights>
[[gnu::always_inline]] inline void multiply_quads() {
  asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(kSums), "n"(kRows), "n"(kWeights));
}

/// Adds rows of bf16 times pairs of them to Float32 sums.
template <int kSums, int kRows, int kWeights>
[[gnu::always_inline]] inline void multiply_pairs() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(kSums), "n"(kRows), "n"(kWeights));
}

}  // namespace tickgraph::cpu::amx
