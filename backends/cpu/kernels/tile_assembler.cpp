#include <bit>
#include <cstring>
#include <utility>

#include <tickgraph/backends/cpu/kernels/move_routines.h>
#include <tickgraph/backends/cpu/kernels/tile_assembler.h>
#include <tickgraph/backends/cpu/kernels/vector_loop.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cpu {
namespace {

constexpr int64_t kMostInterleaved = std::tuple_size_v<decltype(MoveRoutines::Sized::interleave)> + 1;
/// Beyond this, values are computed again for each pass.
constexpr size_t kMostKeptBytes = size_t{8} << 20;

/// Calls `visit` on the address of each register that the instruction names, its result first.
template <class Visit>
void for_each_register(Instruction& instruction, const Visit& visit) {
  if (instruction.out.address.base == kScratchBase) visit(instruction.out.address);
  for (StridedTile& grid : instruction.in)
    if (grid.address.base == kScratchBase) visit(grid.address);
}

/// Whether all the runs of a row start at one place, and are so many that it pays to double what was read.
bool repeats_run(const Instruction& read, int64_t columns) {
  constexpr int64_t kLeastRuns = 64;
  for (int64_t column = 0; column < columns; column += read.run_length)
    if (read.column_table[column] != 0) return false;
  return columns >= kLeastRuns * read.run_length;
}

}  // namespace

TileAssembler::TileAssembler(TileProgram& program, const Kernel& kernel, const Plan& plan,
                             const Routines& routines)
    : program_(program),
      plan_(plan),
      routines_(routines),
      counts_(program.tiling.counts()),
      full_spread_((counts_[kByRow] > 1 ? kByRow : kUniform) |
                   (counts_[kByColumn] > 1 ? kByColumn : kUniform)),
      strides_(kernel.extents.size()) {
  program.instructions.reserve(kernel.exprs.size());
  registers_.reserve(kernel.exprs.size());
  // Instructions point at constants, so they must not move. An expression adds two at most.
  program.constants.reserve(2 * kernel.exprs.size());
}

Place TileAssembler::memory(Address start, const Affine& at, int64_t element_size) {
  for (size_t axis = 0; axis < strides_.size(); ++axis)
    strides_[axis] = plan_.sizes(at.strides[axis]) * element_size;
  Place place{.grid = {start + plan_.sizes(at.offset) * element_size}, .element_size = element_size};
  if (program_.has_cursors()) {
    if (program_.slides)
      program_.sliding.push_back({program_.cursors.size(), start, at.offset, element_size});
    program_.cursors.push_back(place.grid.address);
    program_.cursor_strides.insert(program_.cursor_strides.end(), strides_.begin(), strides_.end());
    place.grid.address = {kFirstSlotBase + static_cast<int32_t>(program_.cursors.size()) - 1};
  }
  const auto walk = [&](Spread direction, int64_t& stride, const int64_t*& table) {
    const AxisGroup& group = program_.tiling.group(direction);
    const std::optional<int64_t> step = group.stride(strides_.data());
    stride = step.value_or(0);
    if (!step) table = program_.tables.emplace_back(group.offsets(strides_.data())).data();
    if (step != 0) place.spread |= direction;
  };
  walk(kByRow, place.grid.row_stride, place.row_table);
  walk(kByColumn, place.grid.column_stride, place.column_table);
  return place;
}

void TileAssembler::note_stream(Move direction, const Place& place) {
  TileProgram::Stream& stream = program_.streams[static_cast<size_t>(direction)];
  const bool is_dense =
      place.spread == full_spread_ && place.regular() && (place.spread == kByColumn || is_flat(place));
  if (stream.element_size == 0 && is_dense && program_.has_cursors())
    stream = {static_cast<size_t>(place.grid.address.base - kFirstSlotBase), place.element_size};
}

Place TileAssembler::constant(const void* value, int64_t element_size) {
  int64_t& word = program_.constants.emplace_back();
  std::memcpy(&word, value, element_size);
  return {.grid = {Address::of(&word)}, .element_size = element_size};
}

Place TileAssembler::dense(Address start, Spread spread, int64_t element_size) const {
  Place place{{start}, spread, element_size};
  if ((spread & kByColumn) != 0) place.grid.column_stride = element_size;
  if ((spread & kByRow) != 0) place.grid.row_stride = counts_[spread & kByColumn] * element_size;
  return place;
}

Place TileAssembler::new_register(Spread spread, int64_t element_size, bool lasting) {
  registers_.push_back({round_up<int64_t>(counts_[spread] * element_size, kBufferAlignment), lasting});
  return dense({kScratchBase, std::ssize(registers_) - 1}, spread, element_size);
}

Place TileAssembler::new_kept(int64_t element_size) {
  const size_t total =
      program_.kept_bytes + round_up<size_t>(counts_[kByPoint] * element_size, kBufferAlignment);
  if (total * program_.tiling.group(program_.tiling.reduced).tiles() > kMostKeptBytes) return {};
  if (program_.kept_bytes == 0) {
    program_.kept_cursor = program_.cursors.size();
    program_.cursors.emplace_back();
    program_.cursor_strides.resize(program_.cursor_strides.size() + strides_.size());
  }
  const Address start{kFirstSlotBase + static_cast<int32_t>(program_.kept_cursor),
                      static_cast<int64_t>(std::exchange(program_.kept_bytes, total))};
  return dense(start, full_spread_, element_size);
}

bool TileAssembler::is_flat(const Place& place) const {
  return place.spread == kUniform || (place.spread == kByPoint && place.regular() &&
                                      place.grid.row_stride == counts_[kByColumn] * place.element_size);
}

Instruction& TileAssembler::add(const Place& out, std::initializer_list<Place> inputs) {
  Instruction& instruction = program_.instructions.emplace_back();
  instruction.out = out.grid;
  instruction.row_table = out.row_table;
  instruction.column_table = out.column_table;
  bool flat = is_flat(out);
  size_t count = 0;
  for (const Place& input : inputs) {
    instruction.in[count++] = input.grid;
    if (input.row_table != nullptr) instruction.row_table = input.row_table;
    if (input.column_table != nullptr) instruction.column_table = input.column_table;
    flat = flat && is_flat(input);
  }

  instruction.columns = out.spread;
  if (out.spread == kByRow) {
    // One value for each row: they are computed side by side, as if they were columns.
    std::swap(instruction.row_table, instruction.column_table);
    std::swap(instruction.out.row_stride, instruction.out.column_stride);
    for (StridedTile& grid : instruction.in) std::swap(grid.row_stride, grid.column_stride);
  } else if (out.spread == kByPoint && (!flat || program_.tiling.columns.ragged())) {
    instruction.rows = kByRow;
    instruction.columns = kByColumn;
  }
  return instruction;
}

void TileAssembler::move(Move direction, const Place& to, const Place& from) {
  Instruction& instruction = add(to, {from});
  instruction.operation = choose_move(direction, instruction, to.element_size);
}

void TileAssembler::read_indirectly(const Place& to, const Place& from, const Place& offset,
                                    const Place& mask) {
  add(to, {from, offset, mask}).operation = scalar::indirect_move(Move::Read, to.element_size);
}

bool TileAssembler::can_gather_columns(const Place& from, const Place& offset, const Place& row_start) const {
  // Planning a shuffle takes about as long as reading this many rows without one.
  constexpr int64_t kLeastRows = 4;
  return (from.spread | row_start.spread) == kByRow && from.row_table == nullptr &&
         offset.spread == kByColumn && counts_[kByRow] >= kLeastRows && from.element_size == sizeof(float);
}

void TileAssembler::gather_columns(const Place& to, const Place& from, const Place& offset,
                                   const Place& row_start) {
  add(to, {from, offset, row_start}).operation = routines_.moves->gather_columns;
}

bool TileAssembler::has_vector_positions(const Place& of) const {
  return (of.spread == kByRow ? of.row_table : of.column_table) == nullptr &&
         counts_[of.spread == kByPoint ? kByColumn : of.spread] >= routines_.lanes;
}

void TileAssembler::positions(const Place& out, const Place& of) {
  const MoveRoutines& moves = *routines_.moves;
  const Operation vector = out.element_size == sizeof(int32_t) ? moves.narrow_positions : moves.positions;
  add(out, {of}).operation = has_vector_positions(of) ? vector : scalar::positions();
}

Instruction& TileAssembler::compute(const Place& out, std::initializer_list<Place> inputs,
                                    const VectorLoop* loop, Operation scalar) {
  Instruction& instruction = add(out, inputs);
  instruction.operation =
      loop != nullptr && counts_[instruction.columns] >= loop->lanes ? run_vector_loop : scalar;
  instruction.loop = loop;
  instruction.fallback = scalar;
  return instruction;
}

int64_t TileAssembler::interleaved_runs(const Instruction& read) const {
  if (read.column_table == nullptr || read.columns != kByColumn) return 0;
  const AxisGroup::Axis& last = program_.tiling.columns.axes().back();
  if (last.tiles > 1 || last.extent > kMostInterleaved) return 0;
  for (int64_t i = 0; i < counts_[kByColumn]; ++i) {
    const int64_t expected = i < last.extent ? i * read.column_table[1]
                                             : read.column_table[i - last.extent] + read.out.column_stride;
    if (read.column_table[i] != expected) return 0;
  }
  return last.extent;
}

uint8_t TileAssembler::adjacent_run(const Instruction& move, int64_t element_size) const {
  if (move.column_table == nullptr || move.columns != kByColumn) return 0;
  const AxisGroup::Axis& last = program_.tiling.columns.axes().back();
  const bool is_whole = last.tiles == 1 && last.extent <= UINT8_MAX;
  return is_whole && move.column_table[1] == element_size ? last.extent : 0;
}

Operation TileAssembler::choose_move(Move direction, Instruction& instruction, int64_t element_size) {
  const StridedTile& to = instruction.out;
  const StridedTile& from = instruction.in[0];
  const auto side = static_cast<size_t>(direction);
  const MoveRoutines& moves = *routines_.moves;
  const MoveRoutines::Sized& sized = moves.by_size[std::countr_zero(static_cast<uint64_t>(element_size))];
  const int64_t columns = counts_[instruction.columns];
  if (direction == Move::Read && instruction.column_table != nullptr) {
    if (const int64_t runs = interleaved_runs(instruction)) return sized.interleave[runs - 2];
    if (element_size == sizeof(float) && columns >= routines_.lanes) {
      std::vector<int64_t> table =
          moves.plan_shuffles({instruction.column_table, static_cast<size_t>(columns)});
      if (!table.empty()) {
        instruction.column_table = program_.tables.emplace_back(std::move(table)).data();
        return moves.shuffle;
      }
    }
  }
  if ((direction == Move::Read ? to : from).column_stride == element_size) {
    instruction.run_length = adjacent_run(instruction, element_size);
    if (instruction.run_length > 0) {
      const bool repeats = direction == Move::Read && repeats_run(instruction, columns);
      return repeats ? moves.repeat_run : moves.copy_runs[side];
    }
  }
  if (instruction.column_table != nullptr || columns < 4) return scalar::move(direction, element_size);
  if (to.column_stride == element_size && from.column_stride == element_size) return moves.copy[side];
  if (to.column_stride == element_size && from.column_stride == 0) return sized.fill[side];
  const int64_t skipped = from.column_stride / element_size;
  if (direction == Move::Read && skipped >= 2 && skipped <= kMostInterleaved && columns > routines_.lanes)
    return sized.skip[skipped - 2];
  const StridedTile& across = to.column_stride == element_size ? from : to;
  const StridedTile& along = to.column_stride == element_size ? to : from;
  if (instruction.row_table == nullptr && instruction.rows == kByRow && across.row_stride == element_size &&
      along.column_stride == element_size)
    return sized.transpose;
  return scalar::move(direction, element_size);
}

void TileAssembler::reduce(ScalarOp function, DataType type, const Place& out, const Place& in) {
  const bool down_columns = program_.tiling.reduced == kByRow;
  const Operation vector = type == DataType::Float32 ? routines_.reduce(function, program_.tiling.reduced)
                                                     : routines_.elements->reduce(function, type);
  program_.instructions.push_back({.operation = vector != nullptr ? vector : scalar::reduce(function, type),
                                   .out = {out.grid.address, 0, down_columns ? out.element_size : 0},
                                   .in = {in.grid}});
}

void TileAssembler::finish() {
  std::vector<Instruction>& instructions = program_.instructions;
  for (size_t index = 0; index < instructions.size(); ++index)
    for_each_register(instructions[index], [&](Address& name) { registers_[name.offset].last_use = index; });

  // Each entry is the latest register to have used a range of bytes.
  std::vector<const Register*> ranges;
  for (size_t index = 0; index < instructions.size(); ++index) {
    for_each_register(instructions[index], [&](Address& name) {
      Register& wanted = registers_[name.offset];
      if (wanted.offset < 0) {
        const auto spare = std::ranges::find_if(ranges, [&](const Register* held) {
          return !wanted.lasting && held->bytes == wanted.bytes && held->last_use < index;
        });
        if (spare != ranges.end()) {
          wanted.offset = std::exchange(*spare, &wanted)->offset;
        } else {
          // The gap keeps registers of a power-of-two size off each other's cache sets.
          wanted.offset = static_cast<int64_t>(program_.register_bytes);
          program_.register_bytes += wanted.bytes + kBufferAlignment;
          if (!wanted.lasting) ranges.push_back(&wanted);
        }
      }
      name.offset = wanted.offset;
    });
  }
}

}  // namespace tickgraph::cpu
