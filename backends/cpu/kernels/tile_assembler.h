#pragma once

#include <tickgraph/backends/cpu/kernels/tile_program.h>

namespace tickgraph::cpu {

/// Elements that an instruction can name: in a register, in a constant or in a buffer.
struct Place {
  StridedTile grid;
  Spread spread = kUniform;
  int64_t element_size = 0;
  const int64_t* row_table = nullptr;
  const int64_t* column_table = nullptr;

  bool defined() const { return element_size != 0; }
  /// Whether any instruction can use it, and not only a move.
  bool regular() const {
    if (row_table != nullptr || column_table != nullptr) return false;
    return spread == kUniform || (spread == kByRow ? grid.row_stride : grid.column_stride) == element_size;
  }
};

/// Appends instructions to a TileProgram: gives each its cheapest loop shape, and shares out registers.
class TileAssembler {
 public:
  TileAssembler(TileProgram& program, const Kernel& kernel, const Plan& plan, const Routines& routines);

  /// The directions in which a tile has more than one point.
  Spread full_spread() const { return full_spread_; }

  /// `at` from `start`, on elements of the given size.
  Place memory(Address start, const Affine& at, int64_t element_size);
  /// Offers what `memory` gave as one of the program's streams. The first that suits is taken.
  void note_stream(Move direction, const Place& place);
  /// At most once for each of the kernel's expressions.
  Place constant(const void* value, int64_t element_size);
  /// A register that is `lasting` keeps its content from tile to tile.
  Place new_register(Spread spread, int64_t element_size, bool lasting = false);
  /// Room for a whole tile that each tile of a reduction has to itself. Undefined once that takes too much.
  Place new_kept(int64_t element_size);

  /// An instruction over the points of `out`, whose operation the caller sets before adding another.
  Instruction& add(const Place& out, std::initializer_list<Place> inputs);
  /// `to` must be regular for a read, and `from` for a write.
  void move(Move direction, const Place& to, const Place& from);
  void read_indirectly(const Place& to, const Place& from, const Place& offset, const Place& mask);
  /// For an indirect read whose offsets are a sum of two.
  bool can_gather_columns(const Place& from, const Place& offset, const Place& row_start) const;
  void gather_columns(const Place& to, const Place& from, const Place& offset, const Place& row_start);
  /// Whether `positions` can give them as Int32, and not only as Int64.
  bool has_vector_positions(const Place& of) const;
  void positions(const Place& out, const Place& of);
  /// Uses `loop` where a row fills a vector. It may be null.
  Instruction& compute(const Place& out, std::initializer_list<Place> inputs, const VectorLoop* loop,
                       Operation scalar);
  void reduce(ScalarOp function, DataType type, const Place& out, const Place& in);

  /// Gives registers their addresses. Those that are not live together share bytes.
  void finish();

 private:
  struct Register {
    int64_t bytes = 0;
    bool lasting = false;
    size_t last_use = 0;
    int64_t offset = -1;
  };

  Place dense(Address start, Spread spread, int64_t element_size) const;
  bool is_flat(const Place& place) const;
  /// How many runs of adjacent elements a read takes turns between, or 0 if that is not a routine's pattern.
  int64_t interleaved_runs(const Instruction& read) const;
  /// How many columns at a time are adjacent in the table of a move, or 0 if that is not its pattern.
  uint8_t adjacent_run(const Instruction& move, int64_t element_size) const;
  /// It may give the instruction another column table, to suit the operation.
  Operation choose_move(Move direction, Instruction& instruction, int64_t element_size);

  TileProgram& program_;
  const Plan& plan_;
  const Routines& routines_;
  const std::array<int64_t, 4> counts_;
  const Spread full_spread_;
  /// Until `finish`, a register's address has its number for an offset.
  std::vector<Register> registers_;
  std::vector<int64_t> strides_;
};

}  // namespace tickgraph::cpu
