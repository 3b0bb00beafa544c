#include <tickgraph/backends/cpu/kernels/narrow_integers.h>
#include <tickgraph/backends/cpu/kernels/tile_program.h>
#include <tickgraph/backends/cpu/task.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/checked.h>
#include <tickgraph/base/stop.h>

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
  const Tiling& tiling = program.tiling;
  return text(tiling.pairwise              ? "pairwise sums, "
              : tiling.reduced == kUniform ? "map, "
                                           : "reduction, ",
              program.instructions.size(), program.instructions.size() == 1 ? " operation" : " operations");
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
    unit_tiles_ = tiling.sweeps() ? tiling.group(tiling.reduced).tiles() : 1;
    units_ = tiles / unit_tiles_;
    const double cycles = Machine::kernel_cycles(tiles * tiling.counts()[kByPoint],
                                                 program_.instructions.size() + tiling.depth - 1);
    // On one thread, the fault that is reported is always the same one.
    const int threads = kernel.can_fail() ? 1 : machine.threads_for(cycles);
    shares_units_ = units_ < threads && units_ < unit_tiles_;
    parts_ = threads > 1 ? std::min<int64_t>(shares_units_ ? unit_tiles_ : units_, threads) : 1;
    const size_t table_bytes = (kFirstSlotBase + program_.cursors.size()) * sizeof(uintptr_t);
    part_bytes_ = program_.register_bytes + round_up(table_bytes, kBufferAlignment);
  }

  void run(Context& context) const override {
    Fault fault;
    if (shares_units_) {
      for (int64_t unit = 0; unit < units_; ++unit) share_unit(unit, context, fault);
    } else {
      pool_.for_each(parts_, true, [&](int64_t part, int /*thread*/) {
        TileWorker worker = start(context, part, part, fault);
        const Range units = Range::part(part, parts_, units_);
        for (int64_t unit = units.first; unit < units.end; ++unit) run_unit(unit, worker);
      });
    }
    if (fault.kind != Fault::Kind::None) report(fault, context);
  }
  std::string name() const override { return name_of(program_); }
  size_t scratch_bytes() const override {
    return parts_ * part_bytes_ + (shares_units_ ? 1 : parts_) * kept_bytes();
  }
  bool follow(const Sizes& sizes) override {
    for (const auto& [cursor, start, offset, element_size] : program_.sliding)
      program_.cursors[cursor] = start + sizes(offset) * element_size;
    return program_.slides;
  }

 private:
  /// What one part of the work is done with.
  struct TileWorker {
    const Context& context;
    Tile tile;
    uintptr_t* cursors;
    std::byte* kept;
  };

  size_t kept_bytes() const { return unit_tiles_ * program_.kept_bytes; }
  std::byte* registers(const Context& context, int64_t part) const {
    return context.scratch() + part * part_bytes_;
  }

  TileWorker start(const Context& context, int64_t part, int64_t kept_area, Fault& fault) const {
    auto* bases = reinterpret_cast<uintptr_t*>(registers(context, part) + program_.register_bytes);
    bases[kAbsoluteBase] = 0;
    bases[kScratchBase] = reinterpret_cast<uintptr_t>(registers(context, part));
    return {context,
            {.bases = bases, .fault = &fault},
            bases + kFirstSlotBase,
            registers(context, parts_) + kept_area * kept_bytes()};
  }

  /// A unit is a tile, or all the tiles that one reduction spans.
  void run_unit(int64_t unit, TileWorker& worker) const {
    const Tiling& tiling = program_.tiling;
    if (!tiling.sweeps()) {
      go_to(unit / tiling.columns.tiles(), unit % tiling.columns.tiles(), worker);
      execute(program_.instructions, worker.tile);
    }
    for (size_t pass = 0; pass < program_.passes.size(); ++pass)
      run_pass(pass, unit, {0, program_.passes[pass].sweeps ? unit_tiles_ : 1}, worker);
  }

  /// Gives each thread some of the unit's tiles.
  void share_unit(int64_t unit, const Context& context, Fault& fault) const {
    TileWorker first = start(context, 0, 0, fault);
    for (size_t pass = 0; pass < program_.passes.size(); ++pass) {
      const bool sweeps = program_.passes[pass].sweeps;
      pool_.for_each(sweeps ? parts_ : 1, true, [&](int64_t part, int /*thread*/) {
        if (part == 0)
          return run_pass(pass, unit, sweeps ? Range::part(0, parts_, unit_tiles_) : Range{0, 1}, first);
        TileWorker worker = start(context, part, 0, fault);
        run_pass(pass, unit, Range::part(part, parts_, unit_tiles_), worker);
      });
      for (const TileProgram::Total& total : program_.passes[pass].totals) combine(total, first);
    }
  }

  /// Leaves the whole reduction's results in every part's register.
  void combine(const TileProgram::Total& total, const TileWorker& first) const {
    const Spread across = kByPoint & ~program_.tiling.reduced;
    const auto of_part = [&](int64_t part) {
      return registers(first.context, part) + program_.instructions[total.instruction].out.address.offset;
    };
    const StridedTile whole{Address::of(of_part(0)), 0, total.element_size};
    for (int64_t part = 1; part < parts_; ++part) {
      const StridedTile share{Address::of(of_part(part)), 0, total.element_size};
      total.combine({.columns = across, .out = whole, .in = {whole, share}}, first.tile);
    }
    for (int64_t part = 1; part < parts_; ++part)
      std::copy_n(of_part(0), first.tile.counts[across] * total.element_size, of_part(part));
  }

  void run_pass(size_t pass, int64_t unit, Range tiles, TileWorker& worker) const {
    const size_t begin = pass > 0 ? program_.passes[pass - 1].end : 0;
    for (int64_t index = tiles.first; index < tiles.end; ++index) {
      program_.tiling.reduced == kByRow ? go_to(index, unit, worker) : go_to(unit, index, worker);
      if (program_.kept_bytes > 0)
        worker.cursors[program_.kept_cursor] =
            reinterpret_cast<uintptr_t>(worker.kept + index * program_.kept_bytes);
      worker.tile.continues = index > tiles.first;
      execute(std::span(program_.instructions).subspan(begin, program_.passes[pass].end - begin),
              worker.tile);
    }
  }

  void go_to(int64_t row_tile, int64_t column_tile, TileWorker& worker) const {
    for (size_t cursor = 0; cursor < program_.cursors.size(); ++cursor)
      worker.cursors[cursor] = reinterpret_cast<uintptr_t>(worker.context.at<void>(program_.cursors[cursor]));
    const int64_t rows = advance(program_.tiling.rows, row_tile, worker.cursors);
    const int64_t columns = advance(program_.tiling.columns, column_tile, worker.cursors);
    worker.tile.counts = {1, columns, rows, rows * columns};
    for (size_t side = 0; side < program_.streams.size(); ++side) {
      const auto [cursor, size] = program_.streams[side];
      if (size == 0) continue;
      const int64_t ahead = static_cast<Move>(side) == Move::Read ? rows * columns * size : 0;
      worker.tile.upcoming.next[side] =
          Address{kFirstSlotBase + static_cast<int32_t>(cursor), ahead}.in<std::byte>(worker.tile.bases);
      worker.tile.upcoming.element_sizes[side] = size;
    }
    poll_stop(rows * columns * std::ssize(program_.instructions));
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
  int64_t unit_tiles_ = 1;
  /// Whether the parts divide each unit's tiles, and not the units.
  bool shares_units_ = false;
  int64_t parts_ = 1;
  size_t part_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Task> make_kernel_task(const Kernel& kernel, const Plan& plan, const Machine& machine) {
  TileProgram program = compile_tiles(kernel, plan, machine.routines);
  if (!program.has_cursors()) return std::make_unique<SingleTileTask>(std::move(program));
  return std::make_unique<TiledTask>(std::move(program), kernel, machine);
}

TaskMaker prepare(const Preparation& with, const Kernel& kernel) {
  return [&machine = with.machine, &kernel, narrowed = narrow_integers(kernel)](const Plan& plan) {
    return make_kernel_task(narrowed ? *narrowed : kernel, plan, machine);
  };
}

}  // namespace tickgraph::cpu
