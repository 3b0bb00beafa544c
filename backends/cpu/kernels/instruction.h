#pragma once

#include <array>
#include <cstddef>

#include <tickgraph/backends/cpu/address.h>
#include <tickgraph/graph/ops/math/scalar.h>

/// A Kernel runs as a list of instructions, each of which does one thing to a whole tile of points. A tile
/// has rows and columns, and is small enough for its intermediate values to stay in the nearest cache.
namespace tickgraph::cpu {

/// The directions in which a value differs within a tile, as bits. It also selects a count of points.
using Spread = uint8_t;
inline constexpr Spread kUniform = 0;
inline constexpr Spread kByColumn = 1;
inline constexpr Spread kByRow = 2;
inline constexpr Spread kByPoint = 3;

/// A tile's worth of elements. Strides are in bytes, and zero where the value does not vary.
struct StridedTile {
  Address address;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

/// The first bad index or zero divisor that a kernel met.
struct Fault {
  enum class Kind : uint8_t { None, BadIndex, DivisionByZero };
  Kind kind = Kind::None;
  int32_t node = 0;
  int64_t index = 0;
  int64_t size = 0;
};

/// Memory that the kernel will soon need. An operation whose arithmetic takes long asks for it on the way,
/// which the ones that only wait for memory could not gain by.
struct Upcoming {
  static constexpr std::byte kNothing{};

  /// The next tile's input, and this one's output.
  std::array<const std::byte*, 2> next{&kNothing, &kNothing};
  std::array<int64_t, 2> element_sizes{};

  [[gnu::always_inline]] void fetch(int64_t elements) {
    __builtin_prefetch(next[0], 0, 2);
    __builtin_prefetch(next[1], 0, 2);
    next = {displaced(next[0], elements * element_sizes[0]), displaced(next[1], elements * element_sizes[1])};
  }
};

struct Tile {
  const uintptr_t* bases = nullptr;
  /// By Spread: 1, the columns, the rows, and their product.
  std::array<int64_t, 4> counts{};
  /// Reductions go on from what the tiles before this one left in their results.
  bool continues = false;
  Fault* fault = nullptr;
  Upcoming upcoming;

  template <class T>
  T* row(const StridedTile& grid, int64_t row) const {
    return (grid.address + row * grid.row_stride).template in<T>(bases);
  }
  template <class T>
  T& at(const StridedTile& grid, int64_t row, int64_t column) const {
    return *(grid.address + (row * grid.row_stride + column * grid.column_stride)).template in<T>(bases);
  }
};

struct Instruction;
struct VectorLoop;
using Operation = void (*)(const Instruction& instruction, const Tile& tile);

/// Except in moves, `out` has adjacent columns, and each input has adjacent columns or a zero stride.
struct Instruction {
  Operation operation = nullptr;
  /// Which of the tile's counts it takes for its rows and for its columns.
  Spread rows = kUniform;
  Spread columns = kUniform;
  ScalarOp function = ScalarOp::Add;
  /// For `copy_runs` and `repeat_run`.
  uint8_t run_length = 0;
  int32_t node = 0;
  StridedTile out;
  std::array<StridedTile, 3> in;
  /// Byte offsets that stand in for the strides of a move's side in memory, where no one stride will do.
  const int64_t* row_table = nullptr;
  const int64_t* column_table = nullptr;
  /// For `run_vector_loop`.
  const VectorLoop* loop = nullptr;
  Operation fallback = nullptr;

  int64_t row_offset(const StridedTile& memory, int64_t row) const {
    return row_table != nullptr ? row_table[row] : row * memory.row_stride;
  }
  int64_t column_offset(const StridedTile& memory, int64_t column) const {
    return column_table != nullptr ? column_table[column] : column * memory.column_stride;
  }
};

/// Which side of a move the tables describe: `in[0]` for a read, and `out` for a write.
enum class Move : uint8_t { Read, Write };

/// Operations for any type, one element at a time.
namespace scalar {

/// `type` is that of the operands, Select's condition aside. It may also be Int8 or UInt8.
Operation apply(ScalarOp function, DataType type);
Operation cast(DataType from, DataType to);
/// Combines along whichever direction `out` has a zero stride in.
Operation reduce(ScalarOp function, DataType type);
/// Index `in[0]` into an axis of size `in[1]`.
Operation check_index();
/// Gives the addresses of `in[0]` themselves, as Int64.
Operation positions();
Operation move(Move direction, size_t element_size);
/// A move whose side in memory is displaced by `in[1]` elements, and read only where `in[2]` is true.
Operation indirect_move(Move direction, size_t element_size);

}  // namespace scalar
}  // namespace tickgraph::cpu
