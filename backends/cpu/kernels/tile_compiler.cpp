#include <tickgraph/backends/cpu/kernels/idioms.h>
#include <tickgraph/backends/cpu/kernels/pass_schedule.h>
#include <tickgraph/backends/cpu/kernels/tile_assembler.h>
#include <tickgraph/backends/cpu/kernels/vector_loop.h>
#include <tickgraph/backends/cpu/task.h>
#include <tickgraph/memory/small_float.h>
#include <tickgraph/program/kernel/simplify.h>

namespace tickgraph::cpu {
namespace {

constexpr int64_t kNoOffset = 0;
constexpr bool kNoMask = true;
constexpr float kNoZeroPoint = 0;

int64_t size_of(DataType type) { return static_cast<int64_t>(element_size(type)); }

template <class T>
Place fixed_place(const T& value) {
  return {.grid = {Address::of(&value)}, .element_size = sizeof(T)};
}

/// Bit i is set if input i has one value for all the columns of an instruction that has several.
unsigned broadcast_inputs(const Instruction& instruction, size_t count) {
  unsigned bits = 0;
  for (size_t input = 0; input < count && instruction.columns != kUniform; ++input)
    if (instruction.in[input].column_stride == 0) bits |= 1U << input;
  return bits;
}

/// Turns expressions into instructions. Loads are used where they lie, and results are computed where they
/// are stored, whenever the layout allows.
class TileCompiler {
 public:
  TileCompiler(TileProgram& program, const Kernel& kernel, const Plan& plan, const Routines& routines)
      : program_(program),
        kernel_(kernel),
        plan_(plan),
        routines_(routines),
        assembler_(program, kernel, plan, routines),
        states_(kernel.exprs.size()),
        loads_first_(kernel.stores.size() > 1 && overwrites_a_load()) {
    for (const Expr& expr : kernel.exprs)
      for (const ExprId arg : expr.args)
        if (arg != kNone) ++states_[arg].uses;
    for (const Store& store : kernel.stores) ++states_[store.value].uses;
  }

  void compile() {
    if (program_.tiling.sweeps()) {
      compile_passes();
    } else {
      compile_checks([](ExprId) { return true; });
      compile_stores([](const Store&) { return true; });
    }
    assembler_.finish();
  }

 private:
  struct State {
    Place value;
    /// Where a store wants it.
    Place destination;
    /// Where it waits for a later pass.
    Place kept;
    int uses = 0;
  };

  bool overwrites_a_load() const {
    const auto overlap = [&](BufferId a, BufferId b) {
      const Placement& first = plan_.placements[a];
      const Placement& second = plan_.placements[b];
      return first.slot == second.slot && first.byte_offset < second.byte_offset + bytes_of(b) &&
             second.byte_offset < first.byte_offset + bytes_of(a);
    };
    for (const Store& store : kernel_.stores)
      for (const Expr& expr : kernel_.exprs)
        if (expr.kind == ExprKind::Load && overlap(store.buffer, expr.buffer)) return true;
    return false;
  }

  size_t bytes_of(BufferId id) const {
    const ProgramBuffer& buffer = plan_.program->buffers[id];
    return plan_.sizes(buffer.length) * element_size(buffer.type);
  }

  /// Each pass does the reductions and the stores that wait for no others. The stores of their results
  /// follow.
  void compile_passes() {
    const PassSchedule schedule(kernel_, [&](const Store& store) { return moves_in_row(store); });
    for (int pass = 0; pass < schedule.passes(); ++pass) {
      for (ExprId id = 0; id < std::ssize(kernel_.exprs); ++id) {
        if (schedule.is_worth_keeping(id, pass))
          states_[id].destination = states_[id].kept = assembler_.new_kept(size_of(kernel_.exprs[id].type));
      }
      compile_checks([&](ExprId id) { return schedule.ready(id) == pass; });
      compile_stores([&](const Store& store) {
        return moves_in_row(store) && schedule.ready(store.value, store.offset) == pass;
      });
      std::vector<TileProgram::Total> totals;
      for (ExprId id = 0; id < std::ssize(kernel_.exprs); ++id) {
        const Expr& expr = kernel_.exprs[id];
        if (expr.kind != ExprKind::Reduce || schedule.ready(expr.args[0]) != pass) continue;
        value(id);
        totals.push_back(
            {program_.instructions.size() - 1, scalar::apply(expr.function, expr.type), size_of(expr.type)});
      }
      end_pass(true, std::move(totals));
    }
    compile_stores([&](const Store& store) { return !moves_in_row(store); });
    end_pass(false, {});
  }

  bool moves_in_row(const Store& store) const {
    return std::ranges::any_of(std::span(store.at.strides).last(kernel_.inner_rank),
                               [&](const Dim& stride) { return plan_.sizes(stride) != 0; });
  }

  void end_pass(bool sweeps, std::vector<TileProgram::Total> totals) {
    const size_t begin = program_.passes.empty() ? 0 : program_.passes.back().end;
    if (program_.instructions.size() > begin)
      program_.passes.push_back({program_.instructions.size(), sweeps, std::move(totals)});
    for (size_t id = 0; id < states_.size(); ++id) {
      State& state = states_[id];
      const ExprKind kind = kernel_.exprs[id].kind;
      const bool is_kept = state.kept.defined() && state.value.grid.address == state.kept.grid.address;
      if (kind != ExprKind::Reduce && kind != ExprKind::Constant && !is_kept) state.value = {};
      state.destination = {};
    }
  }

  template <class Wanted>
  void compile_checks(const Wanted& wanted) {
    for (const ExprId id : unused_checks_)
      if (wanted(id)) value(id);
  }

  template <class Wanted>
  void compile_stores(const Wanted& wanted) {
    std::vector<std::pair<const Store*, Place>> targets;
    for (const Store& store : kernel_.stores) {
      if (!wanted(store)) continue;
      const Place target = assembler_.memory(address_of(plan_, store.buffer), store.at,
                                             size_of(kernel_.exprs[store.value].type));
      if (store.offset == kNone) assembler_.note_stream(Move::Write, target);
      if (!loads_first_ && store.offset == kNone && target.regular() && !states_[store.value].kept.defined())
        states_[store.value].destination = target;
      targets.emplace_back(&store, target);
    }
    for (const auto& [store, target] : targets) {
      value(store->value);
      if (store->offset != kNone) value(store->offset);
    }
    for (auto& [store, target] : targets) {
      const Place result = value(store->value);
      if (store->offset != kNone) {
        const Place offset = value(store->offset);
        target.spread |= offset.spread | result.spread;
        assembler_.add(target, {result, offset, fixed_place(kNoMask)}).operation =
            scalar::indirect_move(Move::Write, target.element_size);
      } else if (result.grid.address != target.grid.address || result.spread != target.spread ||
                 !states_[store->value].destination.defined()) {
        assembler_.move(Move::Write, target, result);
      }
    }
  }

  /// A regular place that holds the expression.
  Place value(ExprId id) {
    if (!states_[id].value.defined()) states_[id].value = compute(id);
    return states_[id].value;
  }

  Place compute(ExprId id) {
    const Expr& expr = kernel_.exprs[id];
    switch (expr.kind) {
      case ExprKind::Constant: return constant(expr);
      case ExprKind::Index: return index(id, expr.at);
      case ExprKind::Load: return load(id);
      case ExprKind::Apply: return apply(id);
      case ExprKind::Cast: return cast(id);
      case ExprKind::Check: return call(id, expr, routines_.elements->check_index, scalar::check_index());
      case ExprKind::Reduce: return reduce(id);
    }
    fail(ErrorCode::Internal, "unknown kind of expression");
  }

  Place result_place(ExprId id, Spread spread) {
    const Place& destination = states_[id].destination;
    if (destination.defined() && destination.spread == spread) return destination;
    return assembler_.new_register(spread, size_of(kernel_.exprs[id].type));
  }

  Place constant(const Expr& expr) {
    const auto hold = [&](auto value) { return assembler_.constant(&value, sizeof(value)); };
    switch (expr.type) {
      case DataType::Float32: return hold(static_cast<float>(expr.real));
      case DataType::Float64: return hold(expr.real);
      case DataType::Int32: return hold(static_cast<int32_t>(expr.integer));
      case DataType::Int8:
      case DataType::UInt8: return hold(static_cast<uint8_t>(expr.integer));
      case DataType::Int16:
      case DataType::UInt16: return hold(static_cast<uint16_t>(expr.integer));
      case DataType::Bool: return hold(expr.integer != 0);
      default: return hold(expr.integer);
    }
  }

  /// An Index, or its Cast to Int32.
  Place index(ExprId id, const Affine& at) {
    Place positions = assembler_.memory({}, at, 1);
    // Positions are one apart where the result's elements are several, which no flat loop could follow.
    positions.element_size = -1;
    const Place out = result_place(id, positions.spread);
    const bool is_direct = type_of(id) == DataType::Int64 || assembler_.has_vector_positions(positions);
    const Place written = is_direct ? out : assembler_.new_register(positions.spread, sizeof(int64_t));
    assembler_.positions(written, positions);
    return is_direct ? out : convert(out, DataType::Int32, written, DataType::Int64);
  }

  Place load(ExprId id) {
    const Expr& expr = kernel_.exprs[id];
    const Place source = assembler_.memory(address_of(plan_, expr.buffer), expr.at, size_of(expr.type));
    if (expr.args[0] == kNone && expr.args[1] == kNone) {
      assembler_.note_stream(Move::Read, source);
      if (source.regular() && !loads_first_) return source;
      const Place out = result_place(id, source.spread);
      assembler_.move(Move::Read, out, source);
      return out;
    }
    const bool reads_table = expr.args[1] == kNone && source.spread == kUniform;
    if (const ExprId byte = reads_table ? match_byte_index(kernel_, kernel_.exprs[expr.args[0]]) : kNone;
        byte != kNone) {
      const Place index = value(byte);
      const Place out = result_place(id, index.spread);
      assembler_.add(out, {index, source}).operation = fused_.look_up_bytes(out.element_size);
      return out;
    }
    if (const Place out = gather_columns(id, source); out.defined()) return out;
    const Place offset = expr.args[0] != kNone ? value(expr.args[0]) : fixed_place(kNoOffset);
    const Place mask = expr.args[1] != kNone ? value(expr.args[1]) : fixed_place(kNoMask);
    const Place out = result_place(id, source.spread | offset.spread | mask.spread);
    assembler_.read_indirectly(out, source, offset, mask);
    return out;
  }

  /// One instruction for a Load whose offsets are the same in each row but for where they start, if that is
  /// so.
  Place gather_columns(ExprId id, const Place& source) {
    const Expr& load = kernel_.exprs[id];
    if (load.args[1] != kNone) return {};
    const Expr& sum = kernel_.exprs[load.args[0]];
    const bool has_starts = applies(sum, ScalarOp::Add) && value(sum.args[0]).spread == kByRow;
    const Place row_start = has_starts ? value(sum.args[0]) : fixed_place(kNoOffset);
    const Place offset = value(has_starts ? sum.args[1] : load.args[0]);
    if (!assembler_.can_gather_columns(source, offset, row_start)) return {};
    const Place out = result_place(id, kByPoint);
    assembler_.gather_columns(out, source, offset, row_start);
    return out;
  }

  Place cast(ExprId id) {
    const Expr& expr = kernel_.exprs[id];
    if (const Place result = apply_to_halves(id); result.defined()) return result;
    if (const Place result = round_to_bytes(id); result.defined()) return result;
    if (const Expr& from = kernel_.exprs[expr.args[0]];
        from.kind == ExprKind::Index && expr.type == DataType::Int32)
      return index(id, from.at);
    if (const ExprId word = match_unsigned_widening(kernel_, kernel_.exprs[expr.args[0]]);
        word != kNone && expr.type == DataType::Float32) {
      const Place in = value(word);
      return convert(result_place(id, in.spread), expr.type, in, DataType::UInt32);
    }
    const ExprId byte = match_byte_to_float(kernel_, id);
    const ExprId source = byte != kNone ? byte : expr.args[0];
    const Place in = value(source);
    return type_of(source) == expr.type
               ? in
               : convert(result_place(id, in.spread), expr.type, in, type_of(source));
  }

  DataType type_of(ExprId id) const { return kernel_.exprs[id].type; }

  /// Whether `parameter` is one number for each row of an instruction on `x`.
  static bool is_per_row(const Place& parameter, const Place& x) {
    return parameter.spread == kUniform || (parameter.spread == kByRow && x.spread == kByPoint);
  }

  /// Computes `id` by one of the operations that take two numbers for each row, if that is what `a` and `b`
  /// are.
  Place map_by_rows(ExprId id, Operation operation, const Place& x, const Place& a, const Place& b) {
    if (!is_per_row(a, x) || !is_per_row(b, x)) return {};
    const Place out = result_place(id, x.spread);
    assembler_.add(out, {x, a, b}).operation = operation;
    return states_[id].value = out;
  }

  /// Whether it is a Sub that the instruction which uses it may as well do itself.
  bool is_pending_difference(ExprId id) const {
    return is_float_call(id, ScalarOp::Sub) && !states_[id].value.defined() && !states_[id].kept.defined();
  }

  /// One instruction for a Mul that scales bytes, less any zero point, if that is what it does.
  Place dequantize(ExprId id) {
    if (states_[id].value.defined()) return states_[id].value;
    const Expr& product = kernel_.exprs[id];
    const bool has_zero = is_pending_difference(product.args[0]);
    const Expr& centered = kernel_.exprs[product.args[0]];
    const ExprId byte = match_byte_to_float(kernel_, has_zero ? centered.args[0] : product.args[0]);
    if (byte == kNone) return {};
    const Place x = value(byte);
    const Place zero = has_zero ? value(centered.args[1]) : fixed_place(kNoZeroPoint);
    return map_by_rows(id, fused_.center_and_scale(type_of(byte)), x, zero, value(product.args[1]));
  }

  bool dequantizes(ExprId id) { return is_float_call(id, ScalarOp::Mul) && dequantize(id).defined(); }

  /// One instruction for a function of `x - center`, as in softmax and normalisation, if there is one.
  Place apply_to_difference(ExprId id) {
    const Expr& expr = kernel_.exprs[id];
    const Operation operation = expr.function == ScalarOp::Mul   ? fused_.center_and_scale(DataType::Float32)
                                : expr.function == ScalarOp::Sub ? fused_.subtract_twice
                                : expr.function == ScalarOp::Exp ? fused_.shifted_exp
                                                                 : nullptr;
    if (operation == nullptr || !is_pending_difference(expr.args[0])) return {};
    const Place x = value(kernel_.exprs[expr.args[0]].args[0]);
    const Place center = value(kernel_.exprs[expr.args[0]].args[1]);
    return map_by_rows(id, operation, x, center, expr.args[1] != kNone ? value(expr.args[1]) : center);
  }

  /// One instruction for the end of a quantisation: rounding, adding a zero point and saturating.
  Place round_to_bytes(ExprId id) {
    ExprId rounded = kernel_.exprs[id].args[0];
    ExprId zero = kNone;
    if (is_only_call(rounded, ScalarOp::Add)) {
      zero = kernel_.exprs[rounded].args[1];
      rounded = kernel_.exprs[rounded].args[0];
    }
    if (routines_.round_to_bytes(type_of(id), false) == nullptr || !is_only_call(rounded, ScalarOp::Round))
      return {};
    // A sum, as of a quantised residual, is added up on the way.
    const ExprId real = kernel_.exprs[rounded].args[0];
    const auto& terms = kernel_.exprs[real].args;
    const bool adds = is_only_call(real, ScalarOp::Add) && dequantizes(terms[0]) && dequantizes(terms[1]) &&
                      value(terms[0]).spread == value(terms[1]).spread;
    const Place x = value(adds ? terms[0] : real);
    const Place zero_point = zero != kNone ? value(zero) : fixed_place(kNoZeroPoint);
    if (!is_per_row(zero_point, x)) return {};
    const Place out = result_place(id, x.spread);
    assembler_.add(out, {x, zero_point, adds ? value(terms[1]) : x}).operation =
        routines_.round_to_bytes(type_of(id), adds);
    return out;
  }

  /// One instruction for a Cast that rounds a function of 16-bit floats to their own type, if there is one.
  Place apply_to_halves(ExprId id) {
    const DataType type = type_of(id);
    const ExprId call_id = kernel_.exprs[id].args[0];
    const Expr& call = kernel_.exprs[call_id];
    if ((type != DataType::Float16 && type != DataType::BFloat16) || call.kind != ExprKind::Apply ||
        call.type != DataType::Float32 || states_[call_id].uses > 1 ||
        routines_.apply_to_halves(call.function, 0, type) == nullptr)
      return {};
    const SmallFloat encoding(type);
    const auto is_half = [&](ExprId arg) {
      const Expr& operand = kernel_.exprs[arg];
      if (operand.kind == ExprKind::Constant)
        return encoding.decode(encoding.encode(operand.real, false)) == operand.real;
      return operand.kind == ExprKind::Cast && type_of(operand.args[0]) == type;
    };
    const auto half = [&](ExprId arg) {
      const Expr& operand = kernel_.exprs[arg];
      if (operand.kind == ExprKind::Cast) return value(operand.args[0]);
      const auto bits = static_cast<uint16_t>(encoding.encode(operand.real, false));
      return assembler_.constant(&bits, sizeof(bits));
    };
    const bool binary = call.args[1] != kNone;
    if (!is_half(call.args[0]) || (binary && !is_half(call.args[1]))) return {};
    const Place a = half(call.args[0]);
    const Place b = binary ? half(call.args[1]) : a;
    const Place out = result_place(id, a.spread | b.spread);
    Instruction& instruction = assembler_.add(out, {a, b});
    instruction.operation =
        routines_.apply_to_halves(call.function, broadcast_inputs(instruction, binary ? 2 : 1), type);
    return out;
  }

  Place convert(const Place& out, DataType to, const Place& in, DataType from) {
    if (to == DataType::Float16 && !is_float(from)) {
      // A Float32 is exact for every integer that does not overflow a Float16.
      const Place real =
          convert(assembler_.new_register(in.spread, sizeof(float)), DataType::Float32, in, from);
      return convert(out, to, real, DataType::Float32);
    }
    const Operation vector = in.spread != kUniform ? routines_.cast(from, to) : nullptr;
    if (vector != nullptr) {
      assembler_.add(out, {in}).operation = vector;
    } else {
      assembler_.compute(out, {in}, routines_.elements->cast(from, to), scalar::cast(from, to));
    }
    return out;
  }

  Place reduce(ExprId id) {
    const Expr& expr = kernel_.exprs[id];
    const Tiling& tiling = program_.tiling;
    if (tiling.pairwise) return sum_pairs(id, *tiling.pairwise);
    if (tiling.reduced == kUniform) return value(expr.args[0]);
    const auto result = [&] {
      const Spread spread = assembler_.full_spread() & ~tiling.reduced;
      return tiling.sweeps() ? assembler_.new_register(spread, size_of(expr.type), true)
                             : result_place(id, spread);
    };
    Instruction fused = fused_reduction(expr);
    if (fused.operation != nullptr) {
      const Place out = result();
      fused.out = {out.grid.address, 0, tiling.reduced == kByRow ? out.element_size : 0};
      program_.instructions.push_back(fused);
      return out;
    }
    Place in = value(expr.args[0]);
    if (in.spread != assembler_.full_spread()) {
      const Place expanded = assembler_.new_register(assembler_.full_spread(), in.element_size);
      assembler_.move(Move::Read, expanded, in);
      in = expanded;
    }
    const Place out = result();
    assembler_.reduce(expr.function, expr.type, out, in);
    return out;
  }

  /// An instruction, still without its result, that also computes the terms. It has no operation if none can.
  Instruction fused_reduction(const Expr& reduce) {
    if (const Expr& term = kernel_.exprs[reduce.args[0]];
        reduce.function == ScalarOp::Add && term.kind == ExprKind::Cast && term.type == DataType::Int64 &&
        type_of(term.args[0]) == DataType::Int32) {
      const Place x = value(term.args[0]);
      return {.operation = x.spread == assembler_.full_spread() ? fused_.sum_widened : nullptr,
              .in = {x.grid}};
    }
    if (program_.tiling.reduced != kByColumn) return {};
    const auto is_row = [](const Place& place) { return (place.spread & kByColumn) != 0; };
    if (const std::optional<RowSearch> search = match_row_search(kernel_, plan_.sizes, reduce)) {
      const Place x = value(search->element);
      const Place wanted = value(search->wanted);
      if (!is_row(x) || is_row(wanted)) return {};
      return {.operation = fused_.search_rows(reduce.function, type_of(search->element)),
              .in = {x.grid, wanted.grid, assembler_.memory({}, kernel_.exprs[search->position].at, 1).grid}};
    }
    if (reduce.function != ScalarOp::Add) return {};
    const bool multiplies = is_only_call(reduce.args[0], ScalarOp::Mul);
    if (multiplies ? dequantize(reduce.args[0]).defined() : !is_only_call(reduce.args[0], ScalarOp::Sub))
      return {};
    const Operation operation = multiplies ? fused_.sum_products : fused_.sum_differences;
    const Place a = value(kernel_.exprs[reduce.args[0]].args[0]);
    const Place b = value(kernel_.exprs[reduce.args[0]].args[1]);
    return {.operation = is_row(a) && is_row(b) ? operation : nullptr, .in = {a.grid, b.grid}};
  }

  Place sum_pairs(ExprId id, const Pairwise& pairwise) {
    std::vector<int64_t> walk{program_.tiling.depth};
    const auto vectors = [&](ExprId load) {
      const Expr& expr = kernel_.exprs[load];
      walk.push_back(plan_.sizes(expr.at.strides.back()));
      return assembler_.memory(address_of(plan_, expr.buffer), expr.at, size_of(expr.type)).grid;
    };
    const Place out = result_place(id, kByPoint);
    program_.instructions.push_back({.operation = fused_.sum_pairs(pairwise.term, type_of(id)),
                                     .out = out.grid,
                                     .in = {vectors(pairwise.by_row), vectors(pairwise.by_column)},
                                     .column_table = program_.tables.emplace_back(std::move(walk)).data()});
    return out;
  }

  /// Computes `id` from the arguments of `expr`.
  Place call(ExprId id, const Expr& expr, const VectorLoop* loop, Operation scalar) {
    const Place a = value(expr.args[0]);
    const Place b = expr.args[1] != kNone ? value(expr.args[1]) : a;
    const Place c = expr.args[2] != kNone ? value(expr.args[2]) : a;
    const Place out = result_place(id, a.spread | b.spread | c.spread);
    Instruction& instruction = assembler_.compute(out, {a, b, c}, loop, scalar);
    instruction.function = expr.function;
    instruction.node = expr.node;
    return out;
  }

  /// Whether the expression is this function of Float32 values.
  bool is_float_call(ExprId id, ScalarOp function) const {
    const Expr& expr = kernel_.exprs[id];
    return expr.kind == ExprKind::Apply && expr.function == function &&
           operand_type(expr) == DataType::Float32;
  }
  /// The same, and nothing else uses it.
  bool is_only_call(ExprId id, ScalarOp function) const {
    return is_float_call(id, function) && states_[id].uses == 1;
  }
  DataType operand_type(const Expr& expr) const {
    return kernel_.exprs[expr.args[expr.function == ScalarOp::Select ? 1 : 0]].type;
  }
  bool is_float_comparison(ExprId id) const {
    return is_float_call(id, ScalarOp::Less) || is_float_call(id, ScalarOp::LessEqual) ||
           is_float_call(id, ScalarOp::Equal);
  }
  Spread spread_of_arguments(const Expr& expr) {
    Spread spread = kUniform;
    for (const ExprId arg : expr.args)
      if (arg != kNone) spread |= value(arg).spread;
    return spread;
  }

  Place apply(ExprId id) {
    const Expr& expr = kernel_.exprs[id];
    const DataType type = operand_type(expr);
    const DataType word = type == DataType::Int32 ? DataType::UInt32 : DataType::UInt64;
    if (const ExprId real = match_float_to_unsigned(kernel_, expr); real != kNone) {
      const Place in = value(real);
      return convert(result_place(id, in.spread), word, in, type_of(real));
    }
    if (const std::optional<Expr> division = match_unsigned_division(kernel_, expr))
      return call(id, *division, nullptr, scalar::apply(division->function, DataType::UInt64));
    if (const ExprId shift = match_logical_shift(kernel_, expr); shift != kNone) {
      return call(id, kernel_.exprs[shift], routines_.elements->apply(ScalarOp::ShiftRight, word),
                  scalar::apply(ScalarOp::ShiftRight, word));
    }
    if (is_float(type) && is_clamp(expr)) return clamp(id);
    // The routine for floats only moves bits, and spares packing the condition into bytes.
    if (expr.function == ScalarOp::Select && type == DataType::Int32 && is_float_comparison(expr.args[0]))
      return select(id);
    if (type != DataType::Float32 || is_float_comparison(id) ||
        routines_.apply(expr.function, 0) == nullptr) {
      const VectorLoop* loop = routines_.elements->apply(expr.function, type);
      return call(id, expr, loop != nullptr ? loop : routines_.functions->apply(expr.function, type),
                  scalar::apply(expr.function, type));
    }
    if (expr.function == ScalarOp::Select) return select(id);
    if (const ExprId x = match_gelu(kernel_, expr); x != kNone)
      return map_by_rows(id, fused_.gelu, value(x), fixed_place(kNoZeroPoint), fixed_place(kNoZeroPoint));
    if (expr.function == ScalarOp::Mul) {
      if (const Place result = dequantize(id); result.defined()) return result;
    }
    if (const Place result = apply_to_difference(id); result.defined()) return result;
    if (expr.function == ScalarOp::Add) {
      for (const int side : {0, 1})
        if (is_only_call(expr.args[side], ScalarOp::Mul) && !dequantize(expr.args[side]).defined())
          return multiply_add(id, kernel_.exprs[expr.args[side]], expr.args[1 - side]);
    }
    return vector_call(expr, result_place(id, spread_of_arguments(expr)));
  }

  Place vector_call(const Expr& expr, const Place& out) {
    const Place a = value(expr.args[0]);
    const bool binary = expr.args[1] != kNone;
    Instruction& instruction = assembler_.add(out, {a, binary ? value(expr.args[1]) : a});
    instruction.operation = routines_.apply(expr.function, broadcast_inputs(instruction, binary ? 2 : 1));
    return out;
  }

  /// A Bool expression as 32-bit lanes that are zero where it is false.
  Place condition_lanes(ExprId id) {
    const Expr& expr = kernel_.exprs[id];
    if (is_float_comparison(id))
      return vector_call(expr, assembler_.new_register(spread_of_arguments(expr), sizeof(int32_t)));
    const Place flags = value(id);
    return convert(assembler_.new_register(flags.spread, sizeof(int32_t)), DataType::Int32, flags,
                   DataType::Bool);
  }

  Place select(ExprId id) {
    const Expr& expr = kernel_.exprs[id];
    const Place a = value(expr.args[1]);
    const Place b = value(expr.args[2]);
    const Place condition = condition_lanes(expr.args[0]);
    const Place out = result_place(id, condition.spread | a.spread | b.spread);
    Instruction& instruction = assembler_.add(out, {condition, a, b});
    instruction.operation = routines_.apply(ScalarOp::Select, broadcast_inputs(instruction, 3));
    return out;
  }

  /// Whether it is Min(Max(x, low), high) or Max(Min(x, high), low), with constant bounds in that order.
  bool is_clamp(const Expr& outer) const {
    const bool ends_low = outer.function == ScalarOp::Max;
    if (!ends_low && outer.function != ScalarOp::Min) return false;
    if (!applies(kernel_.exprs[outer.args[0]], ends_low ? ScalarOp::Min : ScalarOp::Max) ||
        states_[outer.args[0]].uses > 1)
      return false;
    const Expr& first = kernel_.exprs[kernel_.exprs[outer.args[0]].args[1]];
    const Expr& second = kernel_.exprs[outer.args[1]];
    return first.kind == ExprKind::Constant && second.kind == ExprKind::Constant &&
           (ends_low ? second.real <= first.real : first.real <= second.real);
  }

  Place clamp(ExprId id) {
    const Expr& outer = kernel_.exprs[id];
    const Expr& inner = kernel_.exprs[outer.args[0]];
    const bool ends_low = outer.function == ScalarOp::Max;
    const Place x = value(inner.args[0]);
    const Place low = value((ends_low ? outer : inner).args[1]);
    const Place high = value((ends_low ? inner : outer).args[1]);
    const Place out = result_place(id, x.spread);
    assembler_.add(out, {x, low, high}).operation =
        outer.type == DataType::Float32 ? routines_.clamp : fused_.clamp_doubles;
    return out;
  }

  Place multiply_add(ExprId id, const Expr& product, ExprId addend) {
    const Place a = value(product.args[0]);
    const Place b = value(product.args[1]);
    const Place c = value(addend);
    const Place out = result_place(id, a.spread | b.spread | c.spread);
    Instruction& instruction = assembler_.add(out, {a, b, c});
    instruction.operation = routines_.multiply_add(broadcast_inputs(instruction, 3));
    return out;
  }

  TileProgram& program_;
  const Kernel& kernel_;
  const std::vector<ExprId> unused_checks_ = unused_checks(kernel_);
  const Plan& plan_;
  const Routines& routines_;
  const FusedRoutines& fused_ = *routines_.elements->fused;
  TileAssembler assembler_;
  std::vector<State> states_;
  /// One store could change what another needs, so loads are copied and stores come last.
  const bool loads_first_;
};

bool has_run_time_offsets_only(const Kernel& kernel) {
  bool has_offset = false;
  bool has_other = std::ranges::any_of(kernel.extents, &Dim::is_run_time);
  for_each_affine(kernel, [&](const Affine& at) {
    has_offset = has_offset || at.offset.is_run_time();
    has_other = has_other || std::ranges::any_of(at.strides, &Dim::is_run_time);
  });
  return has_offset && !has_other;
}

}  // namespace

TileProgram compile_tiles(const Kernel& kernel, const Plan& plan, const Routines& routines) {
  TileProgram program{.tiling = choose_tiling(kernel, plan.sizes),
                      .slides = has_run_time_offsets_only(kernel)};
  TileCompiler(program, kernel, plan, routines).compile();
  return program;
}

}  // namespace tickgraph::cpu
