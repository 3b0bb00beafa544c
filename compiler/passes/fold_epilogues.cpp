#include <cmath>
#include <unordered_map>

#include <tickgraph/compiler/kernel_builder.h>
#include <tickgraph/compiler/passes/passes.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/program/kernel/merge.h>

namespace tickgraph {
namespace {

/// How many steps a matmul may be moved down, to where its residual is ready.
constexpr size_t kEpilogueWindow = 32;

/// What the steps with an epilogue have in common.
struct EpilogueOwner {
  View& out;
  Epilogue& epilogue;
  const View& weights;
  /// Null unless the operands are 8-bit integers.
  Requantization* requantization = nullptr;
  bool takes_addend = true;
};

std::optional<EpilogueOwner> as_epilogue_owner(const Emitter& emit, Work& work) {
  const auto of_step = [&](auto& step, const View& weights) -> std::optional<EpilogueOwner> {
    if (is_float(emit.type_of(weights))) return EpilogueOwner{step.out, step.epilogue, weights};
    if (element_size(emit.type_of(weights)) != 1) return std::nullopt;
    return EpilogueOwner{step.out, step.epilogue, weights, &step.requantization};
  };
  if (auto* matmul = std::get_if<MatMulStep>(&work)) return of_step(*matmul, matmul->b);
  if (auto* conv = std::get_if<ConvStep>(&work)) {
    return conv->is_planar ? EpilogueOwner{conv->out, conv->epilogue, conv->weights, nullptr, false}
                           : of_step(*conv, conv->weights);
  }
  if (auto* blocks = std::get_if<BlockMatMulStep>(&work))
    return EpilogueOwner{blocks->out, blocks->epilogue, blocks->codes};
  return std::nullopt;
}

/// A kernel's access as a view with the matmul's axes, if it steps evenly along each of them.
View on_axes_of(const View& out, std::span<const CommonAxis> axes, BufferId buffer, const Affine& at) {
  View view{buffer, at.offset, out.shape, Dims(out.rank(), 0)};
  for (const CommonAxis& axis : axes) {
    const Dim stride = at.strides[axis.second.axis] * axis.second.scale;
    if (axis.first.scale.same(1)) view.strides[axis.first.axis] = stride;
    if (!stride.same(view.strides[axis.first.axis] * axis.first.scale)) return {};
  }
  return view;
}

bool can_replace(const Emitter& emit, BufferId buffer, const View& out) {
  const ProgramBuffer& replacement = emit.program().buffers[buffer];
  return replacement.type == emit.type_of(out) && replacement.length.same(product(out.shape));
}

/// A kernel that applies one function to all of a matmul's result and one other operand.
struct EpilogueCandidate {
  ScalarOp function;
  /// One of these is the other operand.
  std::optional<double> number;
  View operand;
  BufferId result;
};

std::optional<EpilogueCandidate> as_epilogue_candidate(const Emitter& emit, const Kernel& kernel,
                                                       const View& out) {
  if (kernel.exprs.size() != 3 || kernel.stores.size() != 1) return std::nullopt;
  const Expr& apply = kernel.exprs.back();
  const Store& store = kernel.stores.front();
  if (apply.kind != ExprKind::Apply || apply.args[1] == kNone || apply.args[0] == apply.args[1] ||
      store.value != 2)
    return std::nullopt;
  const bool is_first = kernel.exprs[apply.args[0]].buffer == out.buffer;
  const Expr& own = kernel.exprs[apply.args[is_first ? 0 : 1]];
  const Expr& other = kernel.exprs[apply.args[is_first ? 1 : 0]];
  // A kernel may update its other operand in place, but a matmul may write its sums before it reads that.
  if (other.buffer == store.buffer) return std::nullopt;
  if (own.buffer != out.buffer || own.args[0] != kNone || other.args[0] != kNone || !same(own.at, store.at) ||
      !can_replace(emit, store.buffer, out) ||
      (!is_first && (apply.function == ScalarOp::Sub || apply.function == ScalarOp::Div))) {
    return std::nullopt;
  }
  const auto axes = align_accesses(out.shape, {out.offset, out.strides}, kernel.extents, own.at);
  if (!axes) return std::nullopt;
  if (other.kind == ExprKind::Constant)
    return EpilogueCandidate{apply.function,
                             is_float(other.type) ? other.real : static_cast<double>(other.integer),
                             {},
                             store.buffer};
  const View operand = other.kind == ExprKind::Load ? on_axes_of(out, *axes, other.buffer, other.at) : View{};
  return operand ? std::optional(EpilogueCandidate{apply.function, std::nullopt, operand, store.buffer})
                 : std::nullopt;
}

/// The other operand as a vector over the channels, if it varies along nothing else.
View per_channel(Emitter& emit, const EpilogueCandidate& candidate, const View& out) {
  const Dims channels{out.shape.back()};
  if (candidate.number)
    return broadcast(emit.constant(converted(Tensor::scalar(*candidate.number), emit.type_of(out))),
                     channels);
  const View& operand = candidate.operand;
  if (!is_uniform(selected(operand, operand.rank() - 1, 0))) return {};
  return {operand.buffer, operand.offset, channels, {operand.strides.back()}};
}

bool fold(Emitter& emit, const EpilogueOwner& owner, const EpilogueCandidate& candidate) {
  Epilogue& epilogue = owner.epilogue;
  const ScalarOp function = candidate.function;
  const bool has_low = std::isfinite(epilogue.low);
  if (std::isfinite(epilogue.high)) return false;
  if (function == ScalarOp::Max || function == ScalarOp::Min) {
    if (!candidate.number || !std::isfinite(*candidate.number) ||
        (has_low && (function == ScalarOp::Max || *candidate.number < epilogue.low)))
      return false;
    (function == ScalarOp::Max ? epilogue.low : epilogue.high) = *candidate.number;
    return true;
  }
  if (has_low) return false;

  const View vector = per_channel(emit, candidate, owner.out);
  const auto is_known = [&](const View& view) {
    return is_fixed(emit.program(), view) && emit.is_cheap_constant(view);
  };
  const bool folds_constants =
      vector && is_known(vector) && (!epilogue.bias || is_known(epilogue.bias)) &&
      vector.shape.front().hint() <= emit.program().buffers[owner.weights.buffer].length.hint();
  const View values = folds_constants ? emit.constant(emit.constant_value(vector)) : View{};
  if (folds_constants && (function == ScalarOp::Add || function == ScalarOp::Sub)) {
    const View added = function == ScalarOp::Add ? values : emit_map(emit, ScalarOp::Neg, values);
    epilogue.bias = epilogue.bias ? emit_map(emit, ScalarOp::Add, epilogue.bias, added) : added;
    return true;
  }
  // Narrower weights could not hold their products with a scale.
  const bool scales_weights =
      emit.is_constant(owner.weights) && element_size(emit.type_of(owner.weights)) >= 4;
  if (folds_constants && function == ScalarOp::Mul && scales_weights && !epilogue.addend) {
    if (!std::ranges::all_of(to_reals(emit.constant_value(values)),
                             [](double factor) { return std::isfinite(factor); }))
      return false;
    epilogue.scale = emit.constant_value(
        epilogue.scale.defined() ? emit_map(emit, ScalarOp::Mul, emit.constant(epilogue.scale), values)
                                 : values);
    if (epilogue.bias) epilogue.bias = emit_map(emit, ScalarOp::Mul, epilogue.bias, values);
    return true;
  }
  if (function != ScalarOp::Add || !candidate.operand) return false;
  if (vector && !epilogue.bias && is_dense(vector)) {
    epilogue.bias = vector;
    return true;
  }
  if (!owner.takes_addend || epilogue.addend || !is_dense(candidate.operand) || !is_dense(owner.out))
    return false;
  epilogue.addend = candidate.operand;
  epilogue.addend.strides = row_major_strides(epilogue.addend.shape);
  return true;
}

/// Folds `y * factors` or `y / factors` into a step of 8-bit operands.
bool fold_factor(Emitter& emit, const EpilogueOwner& owner, ScalarOp function, const View& factors) {
  Epilogue& epilogue = owner.epilogue;
  View& factor = owner.requantization->factor;
  if (!factors || epilogue.addend || !(is_dense(factors) || is_uniform(factors))) return false;
  const bool clamps = std::isfinite(epilogue.low) || std::isfinite(epilogue.high);
  if (function == ScalarOp::Mul && !factor && !epilogue.bias && !clamps) {
    factor = factors;
    return true;
  }
  // What is there already can be scaled only while compiling, and a clamp only by one positive number.
  const auto is_known = [&](const View& view) { return !view || is_fixed(emit.program(), view); };
  if (!factor || !is_known(factors) || !is_known(factor) || !is_known(epilogue.bias) || !is_uniform(factors))
    return false;
  const View one = selected(factors, 0, 0);
  const double number = read_real(emit.constant_value(one), 0);
  if (!std::isnormal(static_cast<float>(number)) || number < 0) return false;
  for (View* vector : {&factor, &epilogue.bias}) {
    if (*vector) *vector = emit_map(emit, function, emit.constant(emit.constant_value(*vector)), one);
  }
  for (double* bound : {&epilogue.low, &epilogue.high})
    *bound = function == ScalarOp::Mul ? *bound * number : *bound / number;
  return true;
}

/// As `fold`, for a step of 8-bit operands.
bool fold_requantizing(Emitter& emit, const EpilogueOwner& owner, const EpilogueCandidate& candidate) {
  Requantization& after = *owner.requantization;
  const bool adds = candidate.function == ScalarOp::Add;
  if (emit.type_of(owner.out) == DataType::Int32) {
    const View bias = adds && !after.sum_bias ? per_channel(emit, candidate, owner.out) : View{};
    if (!bias || !is_dense(bias)) return false;
    after.sum_bias = bias;
    return true;
  }
  if (after.rounds) {
    if (!adds || !candidate.number || after.zero != 0 || std::abs(*candidate.number) > UINT8_MAX ||
        *candidate.number != std::floor(*candidate.number))
      return false;
    after.zero = static_cast<float>(*candidate.number);
    return true;
  }
  if (candidate.function == ScalarOp::Mul || candidate.function == ScalarOp::Div)
    return fold_factor(emit, owner, candidate.function, per_channel(emit, candidate, owner.out));
  return fold(emit, owner, candidate);
}

/// The buffer of a kernel that only casts or rounds all of a step's result, if the step can do that itself.
BufferId converted_result(const Emitter& emit, const Kernel& kernel, const EpilogueOwner& owner) {
  if (owner.requantization == nullptr || kernel.exprs.size() != 2 || kernel.stores.size() != 1) return kNone;
  const View& out = owner.out;
  const Expr& load = kernel.exprs[0];
  const Expr& result = kernel.exprs[1];
  const Store& store = kernel.stores.front();
  if (load.buffer != out.buffer || store.value != 1 || store.offset != kNone || !same(load.at, store.at) ||
      !emit.program().buffers[store.buffer].length.same(product(out.shape)) ||
      emit.program().buffers[store.buffer].type != result.type ||
      !align_accesses(out.shape, {out.offset, out.strides}, kernel.extents, load.at))
    return kNone;
  const bool rounds = owner.requantization->rounds;
  const bool fits = result.kind == ExprKind::Apply
                        ? result.function == ScalarOp::Round && load.type == DataType::Float32 && !rounds
                    : result.kind != ExprKind::Cast ? false
                    : load.type == DataType::Int32
                        ? result.type == DataType::Float32
                        : rounds && (result.type == DataType::Int8 || result.type == DataType::UInt8);
  return fits ? store.buffer : kNone;
}

/// Makes the step do the work of a kernel that computes on its result.
bool absorb(Emitter& emit, const EpilogueOwner& owner, const Kernel& kernel) {
  if (const BufferId buffer = converted_result(emit, kernel, owner); buffer != kNone) {
    if (kernel.exprs.back().kind == ExprKind::Apply) owner.requantization->rounds = true;
    owner.out.buffer = buffer;
    return true;
  }
  const std::optional<EpilogueCandidate> candidate = as_epilogue_candidate(emit, kernel, owner.out);
  if (!candidate || !(owner.requantization != nullptr ? fold_requantizing : fold)(emit, owner, *candidate))
    return false;
  owner.out.buffer = candidate->result;
  return true;
}

/// Where a kernel that only moves a matmul's result puts it, if the matmul can write there itself.
View moved_result(const Emitter& emit, const Kernel& kernel, const Work& work, const UseCounts& uses) {
  const auto* matmul = std::get_if<MatMulStep>(&work);
  const Expr* load = copied_load(kernel);
  if (matmul == nullptr || load == nullptr || matmul->epilogue.addend) return {};
  const View& out = matmul->out;
  const Store& store = kernel.stores.front();
  if (load->args[0] != kNone || load->args[1] != kNone || store.offset != kNone || !store.at.offset.same(0) ||
      uses.writes[store.buffer] != 1 || !can_replace(emit, store.buffer, out))
    return {};
  const auto axes = align_accesses(out.shape, {out.offset, out.strides}, kernel.extents, load->at);
  View moved = axes ? on_axes_of(out, *axes, store.buffer, store.at) : View{};
  if (!moved || !moved.strides.back().same(1) || moved.strides.end()[-2].same(0)) return {};
  return moved;
}

void fold_block(Emitter& emit, std::vector<Step>& steps, const UseCounts& uses) {
  // Where each matmul whose result has just one reader stands, by the buffer of that result.
  std::unordered_map<BufferId, size_t> owners;
  std::vector<bool> dropped(steps.size());
  const auto note = [&](size_t at) {
    const std::optional<EpilogueOwner> owner = as_epilogue_owner(emit, steps[at].work);
    if (owner && uses.reads[owner->out.buffer] == 1) owners[owner->out.buffer] = at;
  };
  const auto can_sink = [&](size_t from, size_t to) {
    const Effects effects = effects_of(emit, steps[from].work);
    for (size_t at = from + 1; at < to; ++at) {
      if (to - from > kEpilogueWindow ||
          (!dropped[at] && conflict(effects, effects_of(emit, steps[at].work))))
        return false;
    }
    return true;
  };
  for (size_t at = 0; at < steps.size(); ++at) {
    note(at);
    const auto* kernel = std::get_if<Kernel>(&steps[at].work);
    for (size_t i = 0; kernel != nullptr && i < kernel->exprs.size(); ++i) {
      const auto found = owners.find(kernel->exprs[i].buffer);
      if (found == owners.end()) continue;
      const size_t from = found->second;
      // No kernel that can be folded is any longer.
      if (kernel->exprs.size() > 3 || !can_sink(from, at)) continue;
      const EpilogueOwner owner = *as_epilogue_owner(emit, steps[from].work);
      if (const View moved = moved_result(emit, *kernel, steps[from].work, uses)) {
        owner.out = moved;
      } else if (!absorb(emit, owner, *kernel)) {
        continue;
      }
      std::ranges::copy(steps[at].nodes, std::back_inserter(steps[from].nodes));
      steps[at] = std::move(steps[from]);
      dropped[from] = true;
      note(at);
      break;
    }
  }
  drop_steps(steps, dropped);
}

}  // namespace

void fold_epilogues(Emitter& emit) {
  const UseCounts uses(emit);
  for (const BlockId block : blocks_inside_out(emit)) fold_block(emit, emit.block(block).steps, uses);
}

}  // namespace tickgraph
