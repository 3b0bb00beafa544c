#include <cstring>

#include <tickgraph/backends/cpu/kernels/instruction.h>

namespace tickgraph::cpu::scalar {
namespace {

/// One row of a move: its side in memory, and its other side.
template <Move kDirection, size_t kSize>
struct Sides {
  Sides(const Instruction& instruction, const Tile& tile, int64_t row)
      : memory_grid(kDirection == Move::Read ? instruction.in[0] : instruction.out),
        other_grid(kDirection == Move::Read ? instruction.out : instruction.in[0]),
        memory(memory_grid.address + instruction.row_offset(memory_grid, row)),
        other(tile.row<std::byte>(other_grid, row)) {}

  static void copy(std::byte* in_memory, std::byte* in_other, size_t count = 1) {
    if constexpr (kDirection == Move::Read) {
      std::memmove(in_other, in_memory, count * kSize);
    } else {
      std::memmove(in_memory, in_other, count * kSize);
    }
  }

  const StridedTile& memory_grid;
  const StridedTile& other_grid;
  Address memory;
  std::byte* other;
};

template <Move kDirection, size_t kSize>
void move_points(const Instruction& instruction, const Tile& tile) {
  const int64_t columns = tile.counts[instruction.columns];
  const int64_t* table = instruction.column_table;
  for (int64_t row = 0; row < tile.counts[instruction.rows]; ++row) {
    const Sides<kDirection, kSize> sides(instruction, tile, row);
    auto* memory = sides.memory.template in<std::byte>(tile.bases);
    const int64_t memory_step = sides.memory_grid.column_stride;
    const int64_t step = sides.other_grid.column_stride;
    std::byte* other = sides.other;
    if (table != nullptr) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns; ++i) sides.copy(memory + table[i], other + i * step);
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns; ++i) sides.copy(memory + i * memory_step, other + i * step);
    }
  }
}

template <Move kDirection, size_t kSize>
void move_unmasked(const Instruction& instruction, const Tile& tile, int64_t row,
                   const Sides<kDirection, kSize>& sides) {
  // These are all copied, since a store of bytes might change them for all that the compiler knows.
  const int64_t columns = tile.counts[instruction.columns];
  const int64_t* table = instruction.column_table;
  const int64_t* offset = tile.row<const int64_t>(instruction.in[1], row);
  const int64_t offset_step = instruction.in[1].column_stride;
  const int64_t memory_step = sides.memory_grid.column_stride;
  const int64_t step = sides.other_grid.column_stride;
  auto* memory = sides.memory.template in<std::byte>(tile.bases);
  std::byte* other = sides.other;
  constexpr auto kStep = static_cast<int64_t>(kSize);
  if (step == kStep && offset_step != 0) {
    const auto move_all = [=](const auto column) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < columns; ++i)
        Sides<kDirection, kSize>::copy(displaced(memory, column(i) + offset[i] * kStep), other + i * kStep);
    };
    if (table != nullptr) return move_all([table](int64_t i) { return table[i]; });
    return move_all([memory_step](int64_t i) { return i * memory_step; });
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < columns; ++i, other += step, offset = displaced(offset, offset_step)) {
    const int64_t column = table != nullptr ? table[i] : i * memory_step;
    Sides<kDirection, kSize>::copy(displaced(memory, column + *offset * kStep), other);
  }
}

/// Reads rows of adjacent elements, each with one offset. They may lie anywhere, so it asks for them early.
template <size_t kSize>
void read_whole_rows(const Instruction& instruction, const Tile& tile) {
  constexpr int64_t kRowsAhead = 8;
  const int64_t rows = tile.counts[instruction.rows];
  const size_t bytes = tile.counts[instruction.columns] * kSize;
  const auto* memory = tile.row<const std::byte>(instruction.in[0], 0);
  const auto start = [&](int64_t row) {
    const int64_t offset = *tile.row<const int64_t>(instruction.in[1], row) * static_cast<int64_t>(kSize);
    return displaced(memory, instruction.row_offset(instruction.in[0], row) + offset);
  };
  for (int64_t row = 0; row < rows; ++row) {
    if (row + kRowsAhead < rows) __builtin_prefetch(start(row + kRowsAhead));
    std::memmove(tile.row<std::byte>(instruction.out, row), start(row), bytes);
  }
}

template <Move kDirection, size_t kSize>
void move_indirectly(const Instruction& instruction, const Tile& tile) {
  constexpr auto kStep = static_cast<int64_t>(kSize);
  const int64_t columns = tile.counts[instruction.columns];
  const StridedTile offsets = instruction.in[1];
  const StridedTile mask = instruction.in[2];
  const bool adjacent = instruction.column_table == nullptr && instruction.in[0].column_stride == kStep &&
                        instruction.out.column_stride == kStep;
  const bool moves_rows = adjacent && offsets.column_stride == 0 && mask.column_stride == 0;
  if (kDirection == Move::Read && moves_rows && mask.row_stride == 0 && tile.at<bool>(mask, 0, 0))
    return read_whole_rows<kSize>(instruction, tile);
  for (int64_t row = 0; row < tile.counts[instruction.rows]; ++row) {
    const Sides<kDirection, kSize> sides(instruction, tile, row);
    const int64_t step = sides.other_grid.column_stride;
    const auto move_run = [&](int64_t column, size_t count) {
      std::byte* other = sides.other + column * step;
      if (!tile.at<bool>(mask, row, column)) return static_cast<void>(std::memset(other, 0, count * kSize));
      const int64_t offset = tile.at<int64_t>(offsets, row, column) * kStep +
                             instruction.column_offset(sides.memory_grid, column);
      sides.copy((sides.memory + offset).template in<std::byte>(tile.bases), other, count);
    };
    if (moves_rows) {
      move_run(0, columns);
    } else if (mask.column_stride == 0 && tile.at<bool>(mask, row, 0)) {
      move_unmasked(instruction, tile, row, sides);
    } else {
      for (int64_t column = 0; column < columns; ++column) move_run(column, 1);
    }
  }
}

void write_positions(const Instruction& instruction, const Tile& tile) {
  const StridedTile in = instruction.in[0];
  const int64_t columns = tile.counts[instruction.columns];
  for (int64_t row = 0; row < tile.counts[instruction.rows]; ++row) {
    const auto first = static_cast<int64_t>(tile.bases[in.address.base] + in.address.offset +
                                            instruction.row_offset(in, row));
    auto* out = tile.row<int64_t>(instruction.out, row);
    for (int64_t column = 0; column < columns; ++column)
      out[column] = first + instruction.column_offset(in, column);
  }
}

/// Calls `choose` with the direction and the size as template arguments.
template <class Choose>
Operation for_move(Move direction, size_t element_size, const Choose& choose) {
  const auto sized = [&]<size_t kSize>() -> Operation {
    return direction == Move::Read ? choose.template operator()<Move::Read, kSize>()
                                   : choose.template operator()<Move::Write, kSize>();
  };
  switch (element_size) {
    case 1: return sized.template operator()<1>();
    case 2: return sized.template operator()<2>();
    case 4: return sized.template operator()<4>();
    default: return sized.template operator()<8>();
  }
}

}  // namespace

Operation positions() { return write_positions; }

Operation move(Move direction, size_t element_size) {
  return for_move(direction, element_size, []<Move kDirection, size_t kSize>() -> Operation {
    return move_points<kDirection, kSize>;
  });
}

Operation indirect_move(Move direction, size_t element_size) {
  return for_move(direction, element_size, []<Move kDirection, size_t kSize>() -> Operation {
    return move_indirectly<kDirection, kSize>;
  });
}

}  // namespace tickgraph::cpu::scalar
