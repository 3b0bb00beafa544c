#include <tickgraph/base/checked.h>
#include <tickgraph/runtime/cpu/task.h>
#include <tickgraph/runtime/cpu/thread_pool.h>
#include <tickgraph/runtime/cpu/tile_program.h>

namespace tickgraph::cpu {
namespace {

[[gnu::cold]] void report(const Fault& fault, Context& context) {
  context.failure = fault.kind == Fault::Kind::BadIndex
                        ? Failure::bad_index(kNone, fault.node, fault.index, fault.size)
                        : Failure::division_by_zero(kNone, fault.node);
}

void execute(std::span<const Instruction> instructions, const Tile& tile) {
  for (const Instruction& instruction : instructions) instruction.operation(instruction, tile);
}

std::string name_of(const TileProgram& program) {
  return text(program.tiling.reduced == kUniform ? "map, " : "reduction, ", program.instructions.size(),
              program.instructions.size() == 1 ? " operation" : " operations");
}

/// A kernel that fits one tile needs no set-up at all.
class SingleTileTask final : public Task {
 public:
  explicit SingleTileTask(TileProgram program)
      : counts_(program.tiling.counts()), program_(std::move(program)) {}

  void run(Context& context) const override {
    Fault fault;
    execute(program_.instructions, {context.bases, counts_, false, &fault});
    if (fault.kind != Fault::Kind::None) report(fault, context);
  }
  std::string name() const override { return name_of(program_); }
  size_t scratch_bytes() const override { return program_.register_bytes; }

 private:
  std::array<int64_t, 4> counts_;
  TileProgram program_;
};

class TiledTask final : public Task {
 public:
  TiledTask(TileProgram program, const Kernel& kernel, const Machine& machine)
      : program_(std::move(program)), pool_(machine.pool), rank_(kernel.extents.size()) {
    const Tiling& tiling = program_.tiling;
    const int64_t tiles = tiling.rows.tiles() * tiling.columns.tiles();
    units_ = tiling.sweeps() ? tiles / tiling.group(tiling.reduced).tiles() : tiles;
    const double cycles =
        Machine::kernel_cycles(tiles * tiling.counts()[kByPoint], program_.instructions.size());
    // On one thread, the fault that is reported is always the same one.
    const int threads = kernel.can_fail() ? 1 : machine.threads_for(cycles);
    parts_ = threads > 1 ? std::min<int64_t>(units_, 2 * threads) : 1;
    const size_t table_bytes = (kFirstSlotBase + program_.cursors.size()) * sizeof(uintptr_t);
    thread_bytes_ = program_.register_bytes + round_up(table_bytes, kBufferAlignment);
  }

  void run(Context& context) const override {
    Fault fault;
    pool_.for_each(parts_, true, [&](int64_t part, int thread) {
      std::byte* registers = context.scratch() + thread * thread_bytes_;
      auto* bases = reinterpret_cast<uintptr_t*>(registers + program_.register_bytes);
      bases[kAbsoluteBase] = 0;
      bases[kScratchBase] = reinterpret_cast<uintptr_t>(registers);
      Tile tile{.bases = bases, .fault = &fault};
      for (int64_t unit = units_ * part / parts_, end = units_ * (part + 1) / parts_; unit < end; ++unit)
        run_unit(unit, context, tile, bases + kFirstSlotBase);
    });
    if (fault.kind != Fault::Kind::None) report(fault, context);
  }
  std::string name() const override { return name_of(program_); }
  size_t scratch_bytes() const override { return thread_bytes_ * (parts_ > 1 ? pool_.threads() : 1); }

 private:
  /// A unit is a tile, or all the tiles that one reduction spans.
  void run_unit(int64_t unit, const Context& context, Tile& tile, uintptr_t* cursors) const {
    const Tiling& tiling = program_.tiling;
    const auto go_to = [&](int64_t row_tile, int64_t column_tile) {
      for (size_t cursor = 0; cursor < program_.cursors.size(); ++cursor)
        cursors[cursor] = reinterpret_cast<uintptr_t>(context.at<void>(program_.cursors[cursor]));
      const int64_t rows = advance(tiling.rows, row_tile, cursors);
      const int64_t columns = advance(tiling.columns, column_tile, cursors);
      tile.counts = {1, columns, rows, rows * columns};
    };
    if (!tiling.sweeps()) {
      go_to(unit / tiling.columns.tiles(), unit % tiling.columns.tiles());
      return execute(program_.instructions, tile);
    }
    size_t begin = 0;
    for (const TileProgram::Pass& pass : program_.passes) {
      const int64_t tiles = pass.sweeps ? tiling.group(tiling.reduced).tiles() : 1;
      for (int64_t index = 0; index < tiles; ++index) {
        tiling.reduced == kByRow ? go_to(index, unit) : go_to(unit, index);
        tile.continues = index > 0;
        execute(std::span(program_.instructions).subspan(begin, pass.end - begin), tile);
      }
      begin = pass.end;
    }
  }

  /// Moves the cursors on to one of the group's tiles, and gives its count of points.
  int64_t advance(const AxisGroup& group, int64_t index, uintptr_t* cursors) const {
    int64_t points = 1;
    for (auto axis = group.axes().rbegin(); axis != group.axes().rend(); ++axis) {
      int64_t first = 0;
      if (axis->tiles > 1) {
        first = index % axis->tiles * axis->chunk;
        index /= axis->tiles;
        for (size_t cursor = 0; cursor < program_.cursors.size(); ++cursor)
          cursors[cursor] += first * program_.cursor_strides[cursor * rank_ + axis->index];
      }
      points *= std::min(axis->chunk, axis->extent - first);
    }
    return points;
  }

  TileProgram program_;
  ThreadPool& pool_;
  size_t rank_;
  int64_t units_ = 1;
  int64_t parts_ = 1;
  size_t thread_bytes_ = 0;
};

}  // namespace

TaskMaker prepare(const Preparation& with, const Kernel& kernel) {
  return [&machine = with.machine, &kernel](const Plan& plan) -> std::unique_ptr<Task> {
    TileProgram program = compile_tiles(kernel, plan, machine.routines);
    if (program.tiling.single()) return std::make_unique<SingleTileTask>(std::move(program));
    return std::make_unique<TiledTask>(std::move(program), kernel, machine);
  };
}

}  // namespace tickgraph::cpu
